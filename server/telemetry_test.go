package server_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// spans is an OTLP collector.
type spans struct {
	sync.Mutex
	raw  bytes.Buffer
	byID map[string]span
}

type span struct{ name, trace, parent string }

func (c *spans) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	body, _ := io.ReadAll(io.TeeReader(r.Body, &c.raw))
	var request collector.ExportTraceServiceRequest
	_ = proto.Unmarshal(body, &request)
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.byID[hex.EncodeToString(s.SpanId)] = span{s.Name, hex.EncodeToString(s.TraceId), hex.EncodeToString(s.ParentSpanId)}
			}
		}
	}
}

const pythonWorker = `
from tenure import Worker
worker = Worker()

@worker.handler(mcp=True)
def traced(ctx, text: str):
    ctx.step("MARK-key", lambda: text)
    return ctx.traceparent

worker.run()
`

func TestTraceReachesAPythonHandlerAndNoSecretReachesTelemetry(t *testing.T) {
	t.Parallel()
	received := &spans{byID: map[string]span{}}
	otlp := httptest.NewServer(received)
	defer otlp.Close()
	s := New(t, WithTemporal(t))
	metrics := []string{FreeAddress(t), FreeAddress(t)}
	flags := func(i int) []string {
		return []string{"--log-level", "debug", "--log-json", "--metrics-listen", metrics[i], "--otlp-endpoint", otlp.URL}
	}
	frontend, c := s.ServeProcess(FreeAddress(t), flags(0)...)
	worker := s.WorkerProcess(flags(1)...)
	python := Spawn(t, Python(t, []string{"TENURE_URL=" + c.URL, "TENURE_API_KEY=" + c.Key}, "-c", pythonWorker))
	Eventually(t, "the handler is registered", func() bool { return c.Do("GET /v1/handlers/traced", nil).Status == 200 })

	const trace, gateway = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	task := c.Tool("traced_v1", Object{"text": "MARK-argument"}, "traceparent", "00-"+trace+"-"+gateway+"-01", "Idempotency-Key", "MARK-idempotency")
	inHandler := strings.Split(c.Task(task.Text("result.taskId"), "completed").Text("result.result.structuredContent"), "-")

	asking := c.Do("POST /v1/runs", Object{"handler": "approval", "input": Object{"message": "MARK-input"}, "tags": []string{"MARK-tag"}}).Text("id")
	c.Reaches(asking, "waiting")
	c.Do("POST /v1/runs/"+asking+"/events", Object{"name": "MARK-name", "payload": "MARK-event"}).Want(202)
	c.Elicited(asking, "approve", Object{"approved": "MARK-answer"}).Want(400)
	c.Do("PUT /v1/handlers/manual", Object{"description": "MARK-description"}).Want(200)
	c.Start("manual", `"MARK-input"`)
	lease := c.Lease("manual").Text("lease_token")
	c.Do("POST /v1/leases/checkpoint", Object{"lease_token": lease, "key": "k", "value": "MARK-checkpoint"}).Want(200)
	c.Do("POST /v1/leases/fail", Object{"lease_token": lease, "error": Object{"code": "MARK-code", "message": "MARK-error"}, "retryable": false}).Want(200)
	c.Do("POST /v1/leases/heartbeat", Object{"lease_token": lease}).Want(409)
	made := c.Do("POST /v1/keys", Object{"subject": "MARK-subject", "grants": []Object{}}).Want(201).Text("secret")
	c.With(made).Do("GET /v1/runs?tag=MARK-query", nil).Want(403)
	c.With("MARK-wrong-key").Do("GET /v1/runs", nil).Want(401)
	c.Do("GET /v1/runs/MARK-path", nil).Want(404)
	c.Do("MARK-METHOD /MARK-route", nil).Want(404)
	c.Do("POST /v1/runs", `{"MARK-field": MARK-syntax`).Want(400)
	c.Tool("MARK-tool", nil).Want(400)
	c.MCP("MARK/method", nil).Want(404)
	c.Tool("tenure_list_runs_v1", nil, "Mcp-Param-Namespace", "MARK-header").Want(400)
	c.Do("GET /metrics", nil).Want(404)

	seen := map[string]string{}
	for i, address := range metrics {
		seen["metrics"] += string(c.At("http://"+address).Do("GET /metrics", nil).Want(200).Body)
		process := []*Process{frontend, worker}[i]
		process.Signal(syscall.SIGTERM)
		Equal(t, process.Wait(), 0)
		seen["logs"] += process.Output()
	}
	received.Lock()
	defer received.Unlock()
	seen["spans"], seen["the Python worker's output"] = received.raw.String(), python.Output()
	Contains(t, seen["metrics"], `tenure_operations_total{capability="run_work",code="lease_lost",operation="heartbeat_lease",surface="rest"} 1`,
		`tenure_http_responses_total{route="GET /v1/runs",status="401"} 1`, `tenure_mcp_requests_total{method="tasks/update",outcome="error"} 1`,
		`tenure_run_transitions_total{status="waiting"} 1`)
	Contains(t, seen["logs"], `"operation":"fail_lease"`, `"trace_id":"`+trace)
	for where, text := range seen {
		for _, secret := range []string{"MARK", c.Key, made, strings.Split(lease, ".")[1], strings.Split(s.Settings.DatabaseURL, "@")[0]} {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("%s hold %.300q", where, text[max(0, i-150):])
			}
		}
	}

	Equal(t, inHandler[1], trace)
	var chain []string
	for id := inHandler[2]; id != gateway; id = received.byID[id].parent {
		Equal(t, received.byID[id].trace, trace)
		chain = append(chain, received.byID[id].name)
	}
	Equal(t, chain, []string{"attempt", "start_run", "POST /mcp"})
}
