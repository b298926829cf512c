package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync/atomic"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// message is the part of a JSON-RPC request that is read before the SDK gets it.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		TaskID    *string        `json:"taskId"`
		Arguments jsontext.Value `json:"arguments"`
		Meta      struct {
			Revision    string `json:"io.modelcontextprotocol/protocolVersion"`
			Traceparent string `json:"traceparent"`
		} `json:"_meta"`
	} `json:"params"`
}

// exchange is one POST and its answer.
type exchange struct {
	http.ResponseWriter
	id jsontext.Value
	// arguments are the tool's arguments. They bypass the SDK, which would parse them three times and refuse a number such as 1e400.
	arguments []byte
	// refusal replaces the SDK's response, unless that has already started.
	refusal         atomic.Pointer[problem.Problem]
	begun, replaced bool
	// answered is set when nothing is left to send but the result.
	answered atomic.Bool
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// envelopeDepth is how deep a tool's arguments or a question's answer may lie in a request.
const envelopeDepth = 4

// ServeHTTP checks what the SDK does not, and passes the request on.
func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ResponseWriter: w}
	ctx := context.WithValue(r.Context(), exchangeKey{}, x)
	body, err := e.Registry.ReadBody(w, r)
	if err != nil {
		x.sendProblem(e.Registry.Explain(ctx, err))
		return
	}
	if err := e.checkSyntax(body); err != nil {
		x.send(http.StatusBadRequest, err)
		return
	}
	// A body of any other shape is a legacy batch, or is invalid and the SDK will refuse it.
	var m message
	if jsonv2.Unmarshal(body, &m) == nil {
		x.id = m.ID
		if err := e.checkHeaders(r.Header, &m); err != nil {
			x.send(http.StatusBadRequest, err)
			return
		}
		if m.Method == "tools/call" && toolName.MatchString(m.Params.Name) && m.Params.Arguments.Kind() == '{' {
			x.arguments, body = m.Params.Arguments, withoutArguments(body)
		}
		if parent := m.Params.Meta.Traceparent; parent != "" && r.Header.Get("Traceparent") == "" {
			ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": parent})
		}
	}
	r = r.WithContext(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	e.protocol.ServeHTTP(x, r)
}

// checkSyntax holds a request to REST's rules: one value, no duplicate key, valid UTF-8, bounded depth and batch.
func (e *endpoint) checkSyntax(body []byte) *jsonrpc.Error {
	limits := e.Registry.Limits
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	for {
		if _, err := decoder.ReadToken(); err != nil {
			return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: problem.Clean("the body is not valid JSON: "+err.Error(), 1024)}
		}
		depth := decoder.StackDepth()
		if depth == 0 {
			break
		}
		if depth > limits.Nesting+envelopeDepth {
			return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: fmt.Sprintf("the body is nested deeper than the limit of %d", limits.Nesting)}
		}
		if kind, length := decoder.StackIndex(1); kind == '[' && (!e.Legacy || length > int64(limits.BatchItems)) {
			return &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "send one request at a time"}
		}
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return &jsonrpc.Error{Code: jsonrpc.CodeParseError, Message: "the body goes on after its JSON value"}
	}
	return nil
}

// withoutArguments returns a request, which is known to have params.arguments, with those emptied.
func withoutArguments(body []byte) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	for decoder.StackDepth() != 2 || decoder.StackPointer() != "/params/arguments" {
		if _, err := decoder.ReadToken(); err != nil {
			return body
		}
	}
	value, _ := decoder.ReadValue()
	end := int(decoder.InputOffset())
	return bytes.Join([][]byte{body[:end-len(value)], body[end:]}, []byte("{}"))
}

// refuse keeps the HTTP status of a problem that a gateway or a client's retry should see.
func (x *exchange) refuse(p *problem.Problem) {
	if p.Status == http.StatusServiceUnavailable || p.Code == op.RateLimited {
		x.refusal.Store(p)
	}
}

func (x *exchange) sendProblem(p *problem.Problem) {
	code := jsonrpc.CodeInvalidRequest
	if p.Retryable {
		code = jsonrpc.CodeInternalError
		x.Header().Set("Retry-After", fmt.Sprint(math.Ceil(p.RetryAfter.Seconds())))
	}
	x.send(p.Status, &jsonrpc.Error{Code: int64(code), Message: p.Detail, Data: encode(p)})
}

func (x *exchange) send(status int, e *jsonrpc.Error) {
	response := map[string]any{"jsonrpc": "2.0", "error": e}
	if x.id != nil {
		response["id"] = x.id
	}
	x.Header().Set("Content-Type", "application/json")
	x.ResponseWriter.WriteHeader(status)
	_, _ = x.ResponseWriter.Write(encode(response))
}

func (x *exchange) WriteHeader(status int) {
	if x.begun {
		return
	}
	x.begun = true
	// Never replace the response to a batch, which has no id: that would drop its other results.
	if p := x.refusal.Load(); p != nil && x.id != nil {
		x.replaced = true
		x.sendProblem(p)
		return
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	if x.WriteHeader(http.StatusOK); x.replaced {
		return len(p), nil
	}
	if err := op.AllowWrite(x.ResponseWriter, len(p)); err != nil {
		return 0, err
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) Flush() {
	// Do not flush the last event, so that it goes in one write with the end of the response.
	if x.WriteHeader(http.StatusOK); !x.answered.Load() || x.id == nil {
		_ = http.NewResponseController(x.ResponseWriter).Flush()
	}
}

// encode is for values that are made of checked JSON and clean text, and so cannot fail.
func encode(v any) []byte {
	text, err := jsonv2.Marshal(v, jsonv2.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return text
}
