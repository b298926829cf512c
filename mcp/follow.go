package mcp

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/op/toolschema"
	"github.com/tenure/tenure/internal/runs"
)

const (
	// longestCall keeps a call inside the 60 seconds that most hosts allow one. A slow database gets readGrace more.
	longestCall, readGrace = 45 * time.Second, 4 * time.Second
	// taskAfter is how long a host with tasks waits for a result before it gets a task.
	taskAfter = time.Second
	// progressEvery is the longest silence towards a host that asked for progress, and toolsKeepAlive towards any other.
	progressEvery, toolsKeepAlive = 5 * time.Second, 15 * time.Second
	// maxRounds is how many input-required results one call gives. Clients give up after ten.
	maxRounds = 8
	// multiSelectRevision is the first whose forms may have an array.
	multiSelectRevision = "2025-11-25"
)

// openCall is a call on the Tools endpoint that follows a run.
type openCall struct {
	*endpoint
	x    *exchange
	tool string

	// What the host declared.
	revision      string
	client        *sdk.ClientCapabilities
	tasks, forms  bool
	progressToken any

	run runs.Snapshot
	// round counts the call's input-required results so far, and refused says what was wrong with the last answers.
	round    int
	refused  string
	progress float64

	// elicited holds, by input key, what stops the asking of each open question on the call's stream.
	elicited map[string]context.CancelFunc
	// gaveUp is set, and stop called, once a question has had all its tries.
	gaveUp atomic.Bool
	stop   context.CancelFunc
}

func (e *endpoint) newOpenCall(ctx context.Context, r *sdk.CallToolRequest) *openCall {
	x := exchangeOf(ctx)
	c := &openCall{endpoint: e, x: x, tool: r.Params.Name, revision: x.revision(), progressToken: r.Params.GetProgressToken()}
	if c.revision == Revision {
		c.client = r.ClientCapabilities()
		c.tasks, c.forms = hasTasks(c.client), hasForms(c.client)
	} else {
		c.forms = strings.HasSuffix(x.session(), formsSuffix)
	}
	return c
}

// follow waits for the run to end, to need what this call cannot give it, or to outlast the call.
func (c *openCall) follow(ctx context.Context) sdk.Result {
	deadline := c.x.arrived.Add(longestCall)
	ctx, c.stop = context.WithDeadline(ctx, deadline.Add(readGrace))
	defer c.stop()
	defer context.AfterFunc(c.x.request.Context(), c.stop)() // The SDK tells only of a current host that hangs up.
	if c.tasks {
		deadline = time.Now().Add(taskAfter)
	}
	for first := true; c.run.EndedAt == nil; first = false {
		if result := c.ask(ctx); result != nil {
			return result
		}
		wait := time.Until(deadline)
		if !first && wait <= 0 {
			return c.unfinished(ctx)
		}
		if c.progressToken != nil && !c.tasks {
			if wait = min(wait, progressEvery); !first {
				c.reportProgress()
			}
		}
		run, p := c.awaitRun(ctx, c.run.ID, c.run.Mark, wait)
		switch {
		case p == nil:
			c.run = run
		case p.Status < http.StatusTooManyRequests:
			return refusal(ctx, p)
		default: // The run goes on, and an error would invite a second one.
			return c.unfinished(ctx)
		}
	}
	if c.holdAnswer(ctx, len(c.run.Result), true) != nil {
		return c.unfinished(ctx)
	}
	return c.resultOfRun(ctx, c.run.Run)
}

// ask puts the open questions to the host. It returns the result that ends the call, or nil if the call stays open.
func (c *openCall) ask(ctx context.Context) sdk.Result {
	askable := slices.DeleteFunc(slices.Clone(c.run.Asked), func(q runs.TreeQuestion) bool { return !c.canAsk(q) })
	switch {
	case len(c.run.Asked) > 0 && (c.tasks || len(askable) == 0 || c.round >= maxRounds):
		return c.unfinished(ctx)
	case len(askable) > 0 && c.revision == Revision:
		if c.holdAnswer(ctx, sizeOf(c.run), true) != nil {
			return c.unfinished(ctx)
		}
		return c.inputRequired(askable)
	}
	open := map[string]context.CancelFunc{}
	for _, q := range askable {
		key := inputKey(c.run, q)
		if open[key] = c.elicited[key]; open[key] == nil {
			asking, stop := context.WithCancel(ctx)
			open[key] = stop
			c.elicit(asking, c.run.ID, q, 1)
		}
	}
	for key, stop := range c.elicited {
		if open[key] == nil {
			stop()
		}
	}
	c.elicited = open
	return nil
}

func (c *openCall) canAsk(q runs.TreeQuestion) bool {
	return c.forms && !c.gaveUp.Load() && q.Answerable && (c.revision >= multiSelectRevision || !toolschema.HasMultiSelect(q.Schema))
}

// reportProgress sends the run's percentage, raised if need be: the protocol wants each value above the last.
func (c *openCall) reportProgress() {
	params := map[string]any{"progressToken": c.progressToken, "message": statusOf(c.run)}
	c.progress += 0.001
	if c.run.Progress != nil {
		c.progress = max(c.progress, 100*c.run.Progress.Fraction)
		params["total"] = max(100, c.progress)
	}
	params["progress"] = c.progress
	c.x.emit(map[string]any{"method": "notifications/progress", "params": params})
}
