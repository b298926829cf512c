package mcp_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func TestMain(m *testing.M) { Main(m) }

func rpcFailed(r Response, status int, code string, parts ...string) {
	r.T.Helper()
	Equal(r.T, r.Want(status).Raw("error.code"), code)
	Contains(r.T, r.Text("error.message"), parts...)
}

func TestHandlerToolIsATaskWhoseResultIsTheRuns(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	const input = `{"big":9007199254740993,"ten":10.0,"huge":1e400,"nul":"\u0000","face":"🙂"}`
	created := s.Tool("echo_v1", json.RawMessage(input)).Want(200)
	Equal(t, created.Text("result.resultType"), "task")
	id := created.Text("result.taskId")
	task := s.Frontend().Task(id, "completed")
	Equal(t, task.Text("result.resultType"), "complete")
	Equal(t, task.Raw("result.result.structuredContent"), input)
	Equal(t, task.Text("result.result.content.0.text"), input)
	Equal(t, s.Run(id).Raw("result"), input)

	overREST := s.Start("countdown", Object{"steps": 1})
	Equal(t, s.Task(overREST, "completed").Raw("result.result.structuredContent"), `{"steps":1}`)
}

func TestQuestionsAreElicitationsAndComeBackByUpdate(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	type form struct {
		Name string `json:"name"`
	}
	s.Serve(tenure.NewHandler("three", tenure.Options{MCP: true}, func(ctx *tenure.Context, _ struct{}) ([]any, error) {
		a, b, c := tenure.NewQuestion[form]("a", "First?"), tenure.NewQuestion[form]("b", "Second?"), tenure.NewQuestion[form]("c", "Third?")
		if err := tenure.AskAll(ctx, a, b, c); err != nil {
			return nil, err
		}
		first, err := a.Answer()
		_, second := b.Answer()
		_, third := c.Answer()
		return []any{first.Name, errors.Is(second, tenure.ErrDeclined), errors.Is(third, tenure.ErrDeclined)}, err
	}))
	id := s.Tool("three_v1", Object{}).Text("result.taskId")
	task := s.Task(id, "input_required")
	Equal(t, task.Text("result.inputRequests.b.method"), "elicitation/create")
	Equal(t, task.Text("result.inputRequests.b.params.message"), "Second?")
	Equal(t, task.Text("result.inputRequests.b.params.requestedSchema.properties.name.type"), "string")

	withoutForms := s.MCPAs(TasksHost, "tasks/get", Object{"taskId": id})
	Equal(t, withoutForms.Text("result.status"), "working")
	Contains(t, withoutForms.Text("result.statusMessage"), "a person must answer")

	rpcFailed(s.Elicited(id, "a", Object{"name": 1}), 400, "-32602", "payload.name")
	rpcFailed(s.As("acme", "model", "run_read").Elicited(id, "a", Object{"name": "x"}), 400, "-32602", "run_answer")
	Equal(t, s.As("acme", "person", "run_answer").Elicited(id, "a", Object{"name": "first"}).Want(200).Text("result.resultType"), "complete")
	s.Elicited(id, "a", Object{"name": "too late"}).Want(200)
	s.Elicited(id, "never asked", Object{}).Want(200)
	task = s.Task(id, "input_required")
	Equal(t, task.Raw("result.inputRequests.a"), "")

	s.MCP("tasks/update", Object{"taskId": id, "inputResponses": Object{"b": Object{"action": "decline"}, "c": Object{"action": "cancel"}}}).Want(200)
	Equal(t, s.Task(id, "completed").Raw("result.result.structuredContent"), `["first",true,true]`)
}

func TestEveryEndOfARunIsAnEndOfItsTask(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("fails", tenure.Options{}, func(_ *tenure.Context, code string) (any, error) {
		return nil, tenure.Permanent(code, errors.New("out of stock"))
	}))
	failed := s.Task(s.Start("fails", `"no_stock"`), "completed")
	Equal(t, failed.Raw("result.result.isError"), "true")
	Equal(t, failed.Raw("result.result.structuredContent"), `{"code":"no_stock","message":"out of stock"}`)
	Equal(t, s.Task(s.Start("fails", `"internal"`), "failed").Raw("result.error.code"), "-32603")

	late := s.Do("POST /v1/runs", Object{"handler": "approval", "input": Object{"message": "?"}, "timeout_seconds": 0.2}).Text("id")
	Equal(t, s.Task(late, "completed").Text("result.result.structuredContent.code"), "timeout")

	id := s.Tool("countdown_v1", Object{"steps": 1000, "step_ms": 150}).Text("result.taskId")
	Eventually(t, "the task shows progress", func() bool {
		return strings.Contains(s.Task(id, "working").Text("result.statusMessage"), "of 1000")
	})
	Equal(t, s.MCP("tasks/cancel", Object{"taskId": id}).Want(200).Text("result.resultType"), "complete")
	s.Task(id, "cancelled")
}

func TestUnknownMalformedAndForbiddenTasksAreInvalidParams(t *testing.T) {
	t.Parallel()
	s := New(t)
	id := s.Start("echo", 1)
	for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
		rpcFailed(s.MCP(method, Object{"taskId": "run_none"}), 400, "-32602")
		rpcFailed(s.MCP(method, Object{"taskId": 7}), 400, "-32602")
		rpcFailed(s.MCP(method, Object{}), 400, "-32602")
		rpcFailed(s.MCP(method, Object{"taskId": "\x00"}, "Mcp-Name", "=?base64?AA==?="), 400, "-32602")
		rpcFailed(s.As("other", "x", "*").MCP(method, Object{"taskId": id}), 400, "-32602")
		rpcFailed(s.As("acme", "x", "*:elsewhere").MCP(method, Object{"taskId": id}), 400, "-32602")
		rpcFailed(s.MCPAs(PlainHost, method, Object{"taskId": id}), 400, "-32021")
	}
	Equal(t, s.Run(id).Text("status"), "queued")
}

func TestHostWithoutTasksStartsAndFollowsARunWithTools(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	call := func(name string, arguments Object) Response {
		return s.MCPAs(PlainHost, "tools/call", Object{"name": name, "arguments": arguments})
	}
	refused := call("echo_v1", Object{})
	rpcFailed(refused, 400, "-32021", "tenure_start_run_v1")
	Equal(t, refused.Raw("error.data.requiredCapabilities.extensions"), `{"io.modelcontextprotocol/tasks":{}}`)
	rpcFailed(call("nothing_v1", Object{}), 400, "-32602", "unknown tool")
	Equal(t, s.Do("GET /v1/runs", nil).Raw("items"), "[]")

	id := call("tenure_start_run_v1", Object{"handler": "echo", "input": "hi"}).Text("result.structuredContent.id")
	got := call("tenure_get_run_v1", Object{"run_id": id, "wait_seconds": 30})
	Equal(t, got.Raw("result.structuredContent"), s.Run(id).Raw(""))
	Equal(t, got.Text("result.content.0.text"), s.Run(id).Raw(""))

	s.Do("PUT /v1/handlers/private", Object{}).Want(200)
	hidden := call("tenure_start_run_v1", Object{"handler": "private"})
	Equal(t, hidden.Raw("result.isError"), "true")
	Equal(t, hidden.Text("result.structuredContent.code"), "not_found")
	rpcFailed(s.Tool("private_v1", Object{}), 400, "-32602", "unknown tool")
}

func TestIdempotencyKeyComesByHeaderMetaOrArgument(t *testing.T) {
	t.Parallel()
	s := New(t)
	first := s.Tool("echo_v1", Object{"n": 1}, "Idempotency-Key", "k").Text("result.taskId")
	Equal(t, s.MCP("tools/call", Object{"name": "echo_v1", "arguments": Object{"n": 1}, "_meta": Object{"tenure/idempotency-key": "k"}}).Text("result.taskId"), first)
	Equal(t, s.Tool("echo_v1", Object{"n": 2}, "Idempotency-Key", "k").Text("result.structuredContent.code"), "idempotency_conflict")

	overREST := s.Do("POST /v1/runs", Object{"handler": "echo"}, "Idempotency-Key", "both").Text("id")
	again := s.Tool("tenure_start_run_v1", Object{"handler": "echo", "idempotency_key": "both"})
	Equal(t, again.Text("result.structuredContent.id"), overREST)
	Equal(t, again.Raw("result.structuredContent.admission.replayed"), "true")
	two := s.Tool("tenure_start_run_v1", Object{"handler": "echo", "idempotency_key": "a"}, "Idempotency-Key", "b")
	Equal(t, two.Text("result.structuredContent.errors.0.location"), "idempotency_key")
}
