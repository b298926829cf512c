package runs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

// forget has Temporal drop a run's workflow, as its retention would.
func forget(s *Stack, id string) {
	s.T.Helper()
	temporal := s.Temporal()
	_, err := temporal.WorkflowService().DeleteWorkflowExecution(s.T.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &common.WorkflowExecution{WorkflowId: id},
	})
	Check(s.T, err)
	Eventually(s.T, "Temporal has dropped the workflow", func() bool {
		_, err := temporal.DescribeWorkflow(s.T.Context(), id, "")
		return err != nil
	})
}

func TestRacingStartsWithOneKeyMakeOneRun(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	frontends := []Client{s.Client, s.Frontend()}
	spellings := []string{`{"handler":"echo","input":{"a":1,"b":2}}`, `{ "input": {"b": 2, "a": 1}, "handler": "echo" }`}
	responses, errs := make([]Response, 16), make([]error, 16)
	var racing sync.WaitGroup
	for i := range responses {
		racing.Go(func() {
			responses[i], errs[i] = frontends[i%2].Try("POST /v1/runs", spellings[i/2%2], "Idempotency-Key", "k")
		})
	}
	racing.Wait()
	id, firsts := responses[0].Text("id"), 0
	for i, r := range responses {
		Check(t, errs[i])
		Equal(t, r.Want(202).Header.Get("Location"), "/v1/runs/"+id)
		Equal(t, r.Raw("admission.replayed") == "true", r.Header.Get("Idempotent-Replayed") == "true")
		if r.Raw("admission.replayed") == "false" {
			firsts++
		}
	}
	Equal(t, firsts, 1)
	s.Do("POST /v1/runs", Object{"handler": "echo", "input": 2}, "Idempotency-Key", "k").Refused(409, "idempotency_conflict")

	s.Ended(id, "succeeded")
	Check(t, s.Temporal().GetWorkflow(t.Context(), id, "").Get(t.Context(), nil))
	forget(s, id)
	replay := s.Do("POST /v1/runs", spellings[0], "Idempotency-Key", "k").Want(202)
	Equal(t, []string{replay.Text("id"), replay.Text("status")}, []string{id, "succeeded"})
	Equal(t, s.Do("GET /v1/runs", nil).Each("items", "id"), []string{id})

	other := s.As("other", "admin", "*")
	Equal(t, other.Do("POST /v1/runs", spellings[0], "Idempotency-Key", "k").Want(202).Raw("admission.replayed"), "false")
	other.Do("GET /v1/runs/"+id, nil).Refused(404, "not_found")
}

func TestRefusedStartDoesNotUseItsKey(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("POST /v1/runs", Object{"handler": "later"}, "Idempotency-Key", "k").Refused(404, "not_found", "later")
	s.Do("POST /v1/runs", Object{"handler": "countdown", "input": Object{"steps": -1}}, "Idempotency-Key", "k").Refused(400, "invalid_request", "input.steps")
	s.Do("POST /v1/runs", Object{"handler": "tenure.experiment"}).Refused(400, "invalid_request", "handler")
	s.Do("POST /v1/runs", Object{"handler": "echo"}, "Idempotency-Key", "k").Want(202)
}

func TestUsersJSONComesBackAsItWasSpelled(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("carry", tenure.Options{}, func(ctx *tenure.Context, in json.RawMessage) ([]json.RawMessage, error) {
		saved, err := tenure.Step(ctx, "save", func(context.Context) (json.RawMessage, error) { return in, nil })
		if err != nil {
			return nil, err
		}
		event, err := tenure.WaitForEvent[json.RawMessage](ctx, "wait", "go")
		return []json.RawMessage{saved, event}, err
	}))
	const value = `{"z":9007199254740993,"a":[10.0,1e400,-0,1E+2],"nul":"\u0000","text":"<🙂&>"}`
	Equal(t, s.Ended(s.Start("echo", value), "succeeded").Raw("result"), value)
	id := s.Start("carry", value)
	s.Reaches(id, "waiting")
	s.Do("POST /v1/runs/"+id+"/events", `{"name":"go","payload":`+value+`}`).Want(202)
	run := s.Ended(id, "succeeded")
	Equal(t, run.Raw("input"), value)
	Equal(t, run.Raw("result"), "["+value+","+value+"]")
	Equal(t, s.Do("GET /v1/runs/"+id+"/checkpoints?key=save", nil).Raw("items.0.value"), value)
}

func TestMalformedRequestsAreRefusedByPlace(t *testing.T) {
	t.Parallel()
	s := New(t)
	for body, place := range map[string]string{
		`{"handler":"echo","inptu":1}`:                  "inptu",
		`{"Handler":"echo"}`:                            "Handler",
		`{"handler":"echo","input":{"a":1,"a":2}}`:      "input",
		`{"handler":"echo"} x`:                          "body",
		"{\"handler\":\"echo\",\"input\":\"\xff\"}":     "input",
		`{"handler":"echo","tags":["a\u0000"]}`:         "tags[0]",
		`{"handler":"echo","timeout_seconds":0}`:        "timeout_seconds",
		`{"handler":"echo","start_at":"tomorrow"}`:      "start_at",
		`{"handler":"echo","handler_version":1e99}`:     "handler_version",
		`{"handler":"countdown","input":{"steps":1e9}}`: "input.steps",
	} {
		s.Do("POST /v1/runs", body).Refused(400, "invalid_request", place)
	}
	s.Do("GET /v1/runs/%00", nil).Refused(400, "invalid_request", "run_id")
	s.Do("GET /v1/runs?cursor=x", nil).Refused(400, "invalid_request", "cursor")
	Equal(t, s.Do("GET /v1/runs", nil).Raw("items"), "[]")
}

func TestEveryLimitHasItsRefusal(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	start := func(input string, headers ...string) Response {
		return s.Do("POST /v1/runs", `{"handler":"echo","input":`+input+`}`, headers...)
	}
	Equal(t, len(s.Ended(start(text(4<<20)).Want(202).Text("id"), "succeeded").Raw("result")), 4<<20)
	start(text(4<<20+1)).Refused(413, "too_large", "input", "4194304")
	start(text(8<<20)).Refused(413, "too_large", "body", "8388608")
	Equal(t, s.Ended(start(nested(127)).Want(202).Text("id"), "succeeded").Raw("result"), nested(127))
	start(nested(128)).Refused(400, "invalid_request", "128")
	start("1", "X-Pad", text(16<<10)).Refused(431, "headers_too_large")
	var lines []string
	for i := range 100 {
		lines = append(lines, fmt.Sprint("X-", i), "1")
	}
	start("1", lines...).Refused(431, "headers_too_large")
	start("1", "Idempotency-Key", strings.Repeat("k", 257)).Refused(400, "invalid_request", "Idempotency-Key")
	s.Do("GET /v1/runs?limit=501", nil).Refused(400, "invalid_request", "limit")

	id := s.Start("approval", Object{"message": "?"})
	s.Do("GET /v1/runs/"+id+"?wait_seconds=61", nil).Refused(400, "invalid_request", "wait_seconds")
	s.Do("POST /v1/runs/"+id+"/events", `{"name":"e","payload":`+text(256<<10)+`}`).Want(202)
	s.Do("POST /v1/runs/"+id+"/events", `{"name":"e","payload":`+text(256<<10+1)+`}`).Refused(413, "too_large", "payload")
	s.Settings.Limits.PendingEvents = 2
	few := s.Frontend()
	few.Do("POST /v1/runs/"+id+"/events", Object{"name": "e"}).Want(202)
	few.Do("POST /v1/runs/"+id+"/events", Object{"name": "e"}).Refused(400, "invalid_request", "2 events")
	Equal(t, s.Do("GET /v1/info", nil).Raw("limits.pending_events"), "1000")
}

func TestCapOnOpenRunsHoldsUnderARaceAndStillReplays(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.MaxOpenRuns = 3 })
	first := s.Do("POST /v1/runs", Object{"handler": "echo"}, "Idempotency-Key", "k").Text("id")
	var racing sync.WaitGroup
	for range 12 {
		racing.Go(func() { _, _ = s.Try("POST /v1/runs", Object{"handler": "echo"}) })
	}
	racing.Wait()
	Equal(t, len(s.Do("GET /v1/runs", nil).Each("items", "id")), 3)
	refused := s.Do("POST /v1/runs?namespace=shop", Object{"handler": "echo"})
	refused.Refused(429, "too_many_open_runs")
	Equal(t, refused.Header.Get("Retry-After"), "1")
	Equal(t, s.Do("POST /v1/runs", Object{"handler": "echo"}, "Idempotency-Key", "k").Want(202).Text("id"), first)
	s.As("other", "x", "*").Start("echo", 1)
	s.Do("POST /v1/runs/"+first+"/cancel", nil).Want(202)
	s.Start("echo", 1)
}

func TestDelayedRunStaysQueuedAndItsTimeoutCountsFromItsStart(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	at := time.Now().Add(1500 * time.Millisecond).Truncate(time.Millisecond).UTC()
	run := s.Do("POST /v1/runs", Object{"handler": "echo", "start_at": at, "timeout_seconds": 60})
	var deadline, began time.Time
	run.Decode("deadline", &deadline)
	Equal(t, deadline, at.Add(time.Minute))
	s.Ended(run.Text("id"), "succeeded")
	s.Do("GET /v1/runs/"+run.Text("id")+"/history", nil).Decode("items.1.at", &began)
	Equal(t, began.Before(at), false)
}

func TestRunEndsOnTheVersionThatItBeganWith(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	version := func(n int) tenure.Handler {
		return tenure.NewHandler("report", tenure.Options{Version: n}, func(ctx *tenure.Context, _ any) (int, error) {
			_, err := tenure.WaitForEvent[any](ctx, "wait", "go")
			return n, err
		})
	}
	s.Serve(version(1))
	old := s.Start("report", nil)
	s.Reaches(old, "waiting")
	s.Serve(version(2))
	for id, want := range map[string]string{old: "1", s.Start("report", nil): "2"} {
		s.Do("POST /v1/runs/"+id+"/events", Object{"name": "go"}).Want(202)
		Equal(t, s.Ended(id, "succeeded").Raw("result"), want)
	}
}

func TestRunsAreListedByFilterAndByGrant(t *testing.T) {
	t.Parallel()
	s := New(t)
	a := s.Do("POST /v1/runs", Object{"handler": "echo", "tags": []string{"x' OR 1=1"}}).Text("id")
	middle := s.Do("POST /v1/runs", Object{"handler": "approval", "input": Object{"message": "?"}})
	b, c := middle.Text("id"), s.Start("echo", 1)
	shop := s.Do("POST /v1/runs?namespace=shop", Object{"handler": "echo"}).Text("id")
	s.Do("POST /v1/runs/"+c+"/cancel", nil).Want(202)
	for query, want := range map[string][]string{
		"": {c, b, a}, "handler=echo": {c, a}, "status=queued": {b, a}, "tag=" + url.QueryEscape("x' OR 1=1"): {a}, "namespace=shop": {shop},
		"created_after=" + middle.Text("created_at"): {c}, "created_before=" + middle.Text("created_at"): {a},
	} {
		Equal(t, s.Do("GET /v1/runs?"+query, nil).Want(200).Each("items", "id"), want)
	}
	first := s.Do("GET /v1/runs?limit=2", nil)
	Equal(t, first.Raw("items.0.input"), "")
	s.Start("echo", "2")
	Equal(t, slices.Concat(first.Each("items", "id"), s.Do("GET /v1/runs?limit=2&cursor="+first.Text("next_cursor"), nil).Each("items", "id")), []string{c, b, a})

	narrow := s.As("acme", "clerk", "run_read:default:approval")
	Equal(t, narrow.Do("GET /v1/runs", nil).Each("items", "id"), []string{b})
	narrow.Do("GET /v1/runs/"+a, nil).Refused(403, "forbidden", "run_read")
	narrow.Do("GET /v1/runs?namespace=shop", nil).Refused(403, "forbidden")
	Equal(t, s.As("other", "x", "*").Do("GET /v1/runs", nil).Raw("items"), "[]")
}
