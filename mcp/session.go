package mcp

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// A host that sends initialize expects a session. The Tools endpoint stores none: what a later request
// needs is in the session's id or in the request's own, and neither authorizes anything.

const (
	sessionHeader = "Mcp-Session-Id"
	// formsSuffix ends the session id of a host that can elicit.
	formsSuffix = ".form"
)

func newSession(c *sdk.ClientCapabilities) string {
	if hasForms(c) {
		return rand.Text() + formsSuffix
	}
	return rand.Text()
}

func (x *exchange) session() string { return x.request.Header.Get(sessionHeader) }

// callTag marks the run that a session's request starts, so that any instance can find it to cancel it. It is empty outside a session.
func (x *exchange) callTag(requestID jsontext.Value) string {
	if x.session() == "" || requestID == nil {
		return ""
	}
	return "mcp-call:" + hex.EncodeToString(op.Hash([]any{[]byte(x.session()), requestID})[:16])
}

// serveSessionMessage serves a message that refers to an earlier request, which the SDK would drop. It reports whether this is one.
func (e *endpoint) serveSessionMessage(ctx context.Context, x *exchange) bool {
	var p *problem.Problem
	switch m := &x.message; {
	case m.Method == "" && m.ID != nil && (m.Result != nil || m.Error != nil):
		p = e.takeReply(ctx, m)
		e.Count(elicitMethod, p != nil || m.Error != nil)
	case m.Method == "notifications/cancelled" && m.ID == nil:
		p = e.cancelCall(ctx, x.callTag(m.Params.RequestID))
		e.Count(m.Method, p != nil)
	default:
		return false
	}
	if x.message.ID = nil; p != nil { // An error with the reply's id would read as a response to it.
		x.sendProblem(p)
	} else {
		x.WriteHeader(http.StatusAccepted)
	}
	return true
}

// cancelCall cancels the caller's run with that tag. Without run_cancel it does nothing, since a host takes a refusal for a broken session.
func (e *endpoint) cancelCall(ctx context.Context, tag string) *problem.Problem {
	if tag == "" {
		return nil
	}
	if p := e.throttle(ctx, "list_runs"); p != nil {
		return p
	}
	found, p := e.invoke(ctx, "find_own_run", map[string]string{"tag": tag}, nil)
	if p != nil || found.Value == "" {
		return p
	}
	if _, p = e.invoke(ctx, "cancel_run", map[string]any{"run_id": found.Value}, nil); p != nil && p.Status != http.StatusForbidden {
		return p
	}
	return nil
}
