package mcp

import (
	"fmt"
	"math"
	"net"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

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
	if x.message.ID != nil {
		response["id"] = x.message.ID
	}
	x.Header().Set("Content-Type", "application/json")
	x.ResponseWriter.WriteHeader(status)
	_, _ = x.ResponseWriter.Write(encode(response))
}

func (x *exchange) WriteHeader(status int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.begin(status)
}

func (x *exchange) begin(status int) {
	if x.begun {
		return
	}
	x.begun = true
	// Never replace the response to a batch, which has no id: that would drop its other results.
	if p := x.refusal.Load(); p != nil && x.message.ID != nil {
		x.replaced = true
		x.sendProblem(p)
		return
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return 0, net.ErrClosed
	}
	if x.begin(http.StatusOK); x.replaced {
		return len(p), nil
	}
	if err := op.AllowWrite(x.ResponseWriter, len(p)); err != nil {
		return 0, err
	}
	return x.ResponseWriter.Write(p)
}

func (x *exchange) Flush() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	// Do not flush the last event, so that it goes in one write with the end of the response.
	if x.begin(http.StatusOK); !x.answered.Load() || x.message.ID == nil {
		_ = http.NewResponseController(x.ResponseWriter).Flush()
	}
}

// emit sends a request or a notification on the call's own stream. The SDK's stateless handler sends no request.
func (x *exchange) emit(message map[string]any) {
	message["jsonrpc"] = "2.0"
	if _, err := fmt.Fprintf(x, "event: message\ndata: %s\n\n", encode(message)); err == nil {
		x.Flush()
	}
}

func (x *exchange) setHeader(name, value string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.ended {
		x.Header().Set(name, value)
	}
}

// end stops the writes of a call that outlives its request.
func (x *exchange) end() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.ended = true
}
