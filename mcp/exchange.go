package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// message is the part of a JSON-RPC message that is read before the SDK gets it.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name           string         `json:"name"`
		TaskID         *string        `json:"taskId"`
		Arguments      jsontext.Value `json:"arguments"`
		InputResponses jsontext.Value `json:"inputResponses"`
		RequestID      jsontext.Value `json:"requestId"`
		Notifications  jsontext.Value `json:"notifications"`
		Meta           struct {
			Revision    string `json:"io.modelcontextprotocol/protocolVersion"`
			Traceparent string `json:"traceparent"`
		} `json:"_meta"`
	} `json:"params"`
	Result jsontext.Value `json:"result"`
	Error  jsontext.Value `json:"error"`
}

// exchange is one POST and its answer.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	arrived time.Time
	// message is empty for a batch.
	message message
	// namespace is the one that the Tools endpoint was asked for.
	namespace string
	// arguments are the tool's arguments. They bypass the SDK, which would parse them three times and refuse a number such as 1e400.
	arguments []byte
	// refusal replaces the SDK's response, unless that has already started.
	refusal atomic.Pointer[problem.Problem]
	// answered is set when nothing is left to send but the result.
	answered atomic.Bool

	// mu orders the SDK's writes and those of emit.
	mu                     sync.Mutex
	begun, replaced, ended bool
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// envelopeDepth is how deep a tool's arguments or a question's answer may lie in a request.
const envelopeDepth = 4

// ServeHTTP checks what the SDK does not, and passes the request on.
func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{ResponseWriter: w, request: r, arrived: time.Now()}
	defer x.end()
	ctx := context.WithValue(r.Context(), exchangeKey{}, x)
	body, err := e.Registry.ReadBody(w, r)
	if err == nil && e.Kind == Tools {
		x.namespace, err = namespaceOf(r)
	}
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
		x.message = m
		if e.Kind == Tools && e.serveSessionMessage(ctx, x) {
			return
		}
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

func namespaceOf(r *http.Request) (string, error) {
	switch given := r.URL.Query()["namespace"]; {
	case len(given) == 0:
		return op.DefaultNamespace, nil
	case len(given) > 1 || !authz.IsName(given[0]):
		return "", problem.Invalid("namespace", "must be given once in the URL, and match %s", authz.NamePattern)
	default:
		return given[0], nil
	}
}

// revision is empty for a host of 2025-03-26, which has no such header.
func (x *exchange) revision() string { return x.request.Header.Get("Mcp-Protocol-Version") }

func (x *exchange) listensToTasks() bool {
	var filter struct {
		TaskIDs []jsontext.Value `json:"taskIds"`
	}
	return jsonv2.Unmarshal(x.message.Params.Notifications, &filter) == nil && filter.TaskIDs != nil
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
		if kind, length := decoder.StackIndex(1); kind == '[' && (e.Kind == Current || length > int64(limits.BatchItems)) {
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

// encode is for values that are made of checked JSON and clean text, and so cannot fail.
func encode(v any) []byte {
	text, err := jsonv2.Marshal(v, jsonv2.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return text
}
