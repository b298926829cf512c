package mcp_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// session is a host that has sent initialize.
type session struct {
	Client
	id string
}

func initialize(c Client, capabilities string) session {
	c.T.Helper()
	hello := session{Client: c}.post(Object{"id": 0, "method": "initialize", "params": Object{
		"protocolVersion": "2025-11-25", "capabilities": json.RawMessage(capabilities), "clientInfo": Object{"name": "t", "version": "1"},
	}}).Want(200)
	Equal(c.T, hello.Text("result.protocolVersion"), "2025-11-25")
	return session{c, hello.Header.Get("Mcp-Session-Id")}
}

func (s session) headers() []string {
	return []string{"Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", "2025-11-25", "Mcp-Session-Id", s.id}
}

func (s session) post(message Object, headers ...string) Response {
	s.T.Helper()
	message["jsonrpc"] = "2.0"
	return s.Do("POST "+tools, message, append(s.headers(), headers...)...).Event()
}

func toolCall(id int, name string, arguments Object) Object {
	return Object{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": Object{"name": name, "arguments": arguments}}
}

// open sends a request, and returns functions that give the next message of its stream and hang up.
func (s session) open(message Object) (next func() Response, hangUp func()) {
	s.T.Helper()
	body, err := json.Marshal(message)
	Check(s.T, err)
	ctx, hangUp := context.WithCancel(s.T.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+tools, bytes.NewReader(body))
	Check(s.T, err)
	headers := append(s.headers(), "Content-Type", "application/json", "Authorization", "Bearer "+s.Key)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	messages := make(chan Response, 1000)
	go func() {
		defer close(messages)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				messages <- Response{T: s.T, Status: response.StatusCode, Body: []byte(data)}
			}
		}
	}()
	return func() Response { return Receive(s.T, messages).Want(200) }, hangUp
}

func (s session) reply(id any, content Object) Response {
	s.T.Helper()
	return s.post(Object{"id": id, "result": accept(content)})
}

func (s session) cancel(id int) {
	s.T.Helper()
	s.post(Object{"method": "notifications/cancelled", "params": Object{"requestId": id}}).Want(202)
}

func (s session) via(c Client) session { return session{c, s.id} }

func TestQuestionComesOnTheCallsStreamAndItsReplyGoesAnywhere(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	serveParent(s)
	host := initialize(s.As("acme", "host", "run_start:default:parent", "run_answer"), FormsHost)
	other := host.via(s.Frontend().With(host.Key))
	next, _ := host.open(toolCall(1, "parent_v1", Object{}))
	asked := next()
	Equal(t, []string{asked.Text("method"), asked.Text("params.message")}, []string{"elicitation/create", "Ship it?"})

	other.reply(asked.Text("id"), Object{"approved": "perhaps"}).Want(202)
	asked = next()
	Contains(t, asked.Text("params.message"), "Ship it?", "not accepted")
	rpcFailed(other.post(Object{"id": asked.Text("id"), "result": Object{}}), 400, "-32600", "result.action")
	other.reply(asked.Text("id"), Object{"approved": true}).Want(202)
	other.reply(asked.Text("id"), Object{"approved": false}).Want(202)
	Equal(t, next().Raw("result.structuredContent"), `{"approved":true}`)
}

func TestHostThatFailsToAskGetsTheLinkInstead(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	host := initialize(s.Client, FormsHost)
	next, _ := host.open(toolCall(1, "approval_v1", Object{"message": "Ship it?"}))
	for range 3 {
		host.post(Object{"id": next().Text("id"), "error": Object{"code": -32603, "message": "no window"}}).Want(202)
	}
	result := next()
	id := result.Text("result.structuredContent.run_id")
	Contains(t, result.Text("result.structuredContent.message"), s.URL+"/ui/runs/"+id+"/questions")
	Equal(t, s.Run(id).Text("waiting.0.key"), "approve")
}

func TestMadeUpIDsGiveNothingThatTheKeyLacks(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	host := initialize(s.As("acme", "host", "run_start", "run_answer", "run_cancel"), FormsHost)
	next, _ := host.open(toolCall(7, "approval_v1", Object{"message": "Ship it?"}))
	asked := next()
	request, id, yes := asked.Text("id"), asked.Text("params._meta.tenure/run-id"), Object{"approved": true}

	starter := s.As("acme", "host", "run_start", "run_read")
	for _, sessionID := range []string{host.id, "made-up.form", ""} {
		rpcFailed(session{starter, sessionID}.reply(request, yes), 403, "-32600", "run_answer")
	}
	rpcFailed(host.via(s.As("acme", "host", "run_answer:default:echo")).reply(request, yes), 403, "-32600", "run_answer")
	host.via(s.With("")).reply(request, yes).Want(401)
	host.via(s.As("other", "host", "*")).reply(request, yes).Want(202)
	host.reply(id+"/x/another question", yes).Want(202)
	host.reply("run_none/x/approve", yes).Want(202)
	rpcFailed(host.reply(7, yes), 400, "-32600", "id")

	host.via(starter).cancel(7)
	host.via(s.As("acme", "stranger", "*")).cancel(7)
	initialize(host.Client, FormsHost).cancel(7)
	host.cancel(8)

	wait := toolCall(1, "tenure_wait_v1", Object{"run_id": id})
	Equal(t, host.via(s.As("acme", "stranger", "run_start", "run_answer")).post(wait).Text("result.structuredContent.code"), "forbidden")
	Equal(t, session{starter, "made-up.form"}.post(wait).Text("result.structuredContent.questions.0.question_id"), "approve")
	repeated := Object{"name": "approval_v1", "requestState": id + "/1", "inputResponses": Object{"approve": accept(yes)}}
	Equal(t, starter.MCPAt(tools, FormsHost, "tools/call", repeated).Text("result.structuredContent.code"), "forbidden")

	run := s.Run(id)
	Equal(t, []string{run.Raw("cancel_requested"), run.Text("waiting.0.key")}, []string{"false", "approve"})
}

func TestOnlyTheHostsOwnCancellationCancelsTheRun(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	host := initialize(s.Client, FormsHost)
	next, hangUp := host.open(toolCall(1, "approval_v1", Object{"message": "Dropped?"}))
	dropped := next()
	hangUp()

	next, _ = host.open(toolCall(2, "approval_v1", Object{"message": "Cancelled?"}))
	id := next().Text("params._meta.tenure/run-id")
	host.via(s.Frontend()).cancel(2)
	Equal(t, next().Text("result.structuredContent.code"), "cancelled")
	s.Ended(id, "cancelled")

	next, _ = host.open(toolCall(3, "tenure_wait_v1", Object{"run_id": dropped.Text("params._meta.tenure/run-id")}))
	again := next()
	Equal(t, []bool{again.Text("params.message") == "Dropped?", again.Text("id") == dropped.Text("id")}, []bool{true, false})
	host.reply(dropped.Text("id"), Object{"approved": true}).Want(202)
	Equal(t, next().Raw("result.structuredContent"), `{"approved":true}`)
}

func TestOpenCallReportsProgressAndOutlivesItsFrontend(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	frontend, err := server.Open(t.Context(), s.Settings, slog.New(slog.DiscardHandler))
	Check(t, err)
	defer frontend.Close()
	serving, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- frontend.Serve(serving, listener) }()

	call := toolCall(1, "countdown_v1", Object{"steps": 10000, "step_ms": 200})
	call["params"].(Object)["_meta"] = Object{"progressToken": "p"}
	next, _ := initialize(s.At("http://"+listener.Addr().String()), PlainHost).open(call)
	var last, progress float64
	message, reports := next(), 0
	for ; message.Raw("method") != ""; message = next() {
		message.Decode("params.progress", &progress)
		Equal(t, []any{message.Text("params.progressToken"), progress > last}, []any{"p", true})
		if last = progress; strings.Contains(message.Text("params.message"), "of 10000") {
			if reports++; reports == 2 {
				stop()
			}
		}
	}
	Equal(t, []any{reports >= 2, message.Raw("result.isError"), message.Text("result.structuredContent.next_tool")}, []any{true, "", "tenure_wait_v1"})
	Check(t, Receive(t, stopped))
	id := message.Text("result.structuredContent.run_id")
	Equal(t, s.Run(id).Raw("ended_at"), "null")
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
}

func TestEveryOlderRevisionGetsAnObjectAsStructuredContent(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	serveAdd(s.Client)
	for _, revision := range []string{"2025-11-25", "2025-06-18", "2025-03-26", Omit} {
		sum := session{Client: s.Client}.post(toolCall(1, "add_v1", Object{"a": 1, "b": 2}), "Mcp-Protocol-Version", revision)
		Equal(t, []string{sum.Text("result.content.0.text"), sum.Raw("result.structuredContent")}, []string{"3", `{"result":3}`})
	}
	batch := s.Do("POST "+tools, []Object{toolCall(1, "add_v1", Object{"a": 1, "b": 2}), toolCall(2, "add_v1", Object{"a": 2, "b": 2})},
		"Accept", "application/json, text/event-stream")
	Contains(t, string(batch.Body), `{"result":3}`, `{"result":4}`)

	host := initialize(s.Client, PlainHost)
	first := host.post(toolCall(1, "echo_v1", Object{}), "Idempotency-Key", "k").Text("result._meta.tenure/run-id")
	Equal(t, host.post(toolCall(2, "echo_v1", Object{}), "Idempotency-Key", "k").Text("result._meta.tenure/run-id"), first)
	Equal(t, host.post(toolCall(1, "echo_v1", Object{})).Text("result._meta.tenure/run-id") == first, false)
}
