package mcp

import (
	"context"
	"crypto/rand"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
)

// elicitTries is how often one call asks a question before it leaves it to the console.
const elicitTries = 3

// elicit asks a question on the call's stream, and again after each reply that is no answer, until ctx ends.
// A request's id is RUN/NONCE/QUESTION, so that any instance can take its reply.
func (c *openCall) elicit(ctx context.Context, runID string, q runs.TreeQuestion, try int) {
	id, params := q.RunID+"/"+rand.Text()+"/"+q.Key, formOf(q)
	if params.Meta = (sdk.Meta{runInMeta: runID}); try > 1 {
		params.Message += "\n\nThe last answer was not accepted: check each field against its description."
	}
	refused, stop, err := c.Runs.Listen(ctx, authz.CallerFrom(ctx).Tenant, id)
	c.x.emit(map[string]any{"id": id, "method": elicitMethod, "params": params})
	if err != nil {
		return // The next call asks again.
	}
	go func() {
		defer stop()
		select {
		case <-ctx.Done():
		case <-refused:
			if try < elicitTries {
				c.elicit(ctx, runID, q, try+1)
			} else {
				c.gaveUp.Store(true)
				c.stop()
			}
		}
	}()
}

// takeReply answers the question that an elicitation's id names.
//
// After the host's error, or an answer that does not fit, it tells the open call to ask again. That
// is no HTTP error, which the person would not see and which ends a session of the Python SDK.
func (e *endpoint) takeReply(ctx context.Context, m *message) (p *problem.Problem) {
	var id string
	_ = jsonv2.Unmarshal(m.ID, &id) // A number leaves it empty.
	parts := strings.SplitN(id, "/", 3)
	if len(parts) != 3 {
		return e.Registry.Explain(ctx, problem.Invalid("id", "is not that of a request from this server"))
	}
	if m.Error != nil {
		if p = e.throttle(ctx, "answer_question"); p != nil {
			return p
		}
	} else if p = e.answer(ctx, parts[0], parts[2], "result", m.Result); !misfit(p) {
		return p
	}
	e.Runs.Notify(authz.CallerFrom(ctx).Tenant, id)
	return nil
}
