package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
)

const waitTool = "tenure_wait_v1"

var waitListing = &sdk.Tool{
	Name: waitTool, Title: "Wait for a run",
	Description: "Wait for the result of a tool call that said its run is not finished. It starts nothing, and may be called again.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"run_id":{"type":"string","description":"The run_id that the call gave."}},` +
		`"required":["run_id"],"additionalProperties":false}`),
	Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)},
}

// callAndFollow is tools/call on the Tools endpoint. It starts a run or joins one, and follows it.
func (e *endpoint) callAndFollow(ctx context.Context, r *sdk.CallToolRequest, arguments jsontext.Value, key *string) (sdk.Result, error) {
	c := e.newOpenCall(ctx, r)
	h, isHandler := e.handlerOf(ctx, r.Params.Name)
	var p *problem.Problem
	switch {
	case !isHandler && r.Params.Name != waitTool:
		return nil, unknownTool(r.Params.Name)
	case r.Params.RequestState != "":
		p = c.resume(ctx, r.Params.RequestState, h)
	case len(r.Params.InputResponses) > 0:
		p = e.Registry.Explain(ctx, problem.Invalid("requestState", "must come with inputResponses, as the result before gave it"))
	case !isHandler:
		p = c.join(ctx, arguments)
	default:
		if p = c.startRun(ctx, h, arguments, key); p != nil && p.Code == "not_found" {
			return nil, unknownTool(r.Params.Name)
		}
	}
	if p != nil {
		return refusal(ctx, p), nil
	}
	return c.follow(ctx), nil
}

func (c *openCall) startRun(ctx context.Context, h handlerRef, input jsontext.Value, key *string) *problem.Problem {
	var tags []string
	// A retry under an idempotency key must be the same request, and has another id.
	if tag := c.x.callTag(c.x.message.ID); tag != "" && key == nil {
		tags = []string{tag}
	}
	response, p := c.start(ctx, h, input, key, tags)
	if p == nil {
		c.run.Run = response.Value.(runs.Run)
		c.run.Input, c.run.EndedAt = nil, nil // A replayed run may have a successor, so it is read again.
	}
	return p
}

// join reads the run that the wait tool names.
func (c *openCall) join(ctx context.Context, arguments jsontext.Value) (p *problem.Problem) {
	var members map[string]any
	_ = jsonv2.Unmarshal(arguments, &members) // What is not an object has no run_id.
	for name := range members {
		if name != "run_id" {
			return c.Registry.Explain(ctx, problem.Invalid(problem.Clean(name, 256), "is unknown: this tool takes only run_id"))
		}
	}
	id, _ := members["run_id"].(string)
	if id == "" {
		return c.Registry.Explain(ctx, problem.Invalid("run_id", "is required, and must be a string"))
	}
	c.run, p = c.readRun(ctx, id)
	return p
}

// requestState is RUN/ROUND. It needs no signature, since the caller is authorized for that run again.
func (c *openCall) requestState() string { return fmt.Sprintf("%s/%d", c.run.ID, c.round+1) }

// resume joins the run of an input-required result, and passes on the answers that the repeated call brings.
func (c *openCall) resume(ctx context.Context, state string, h handlerRef) (p *problem.Problem) {
	foreign := problem.Invalid("requestState", "is not from a call of this tool")
	id, round, _ := strings.Cut(state, "/")
	var err error
	if c.round, err = strconv.Atoi(round); err != nil || c.round < 1 {
		return c.Registry.Explain(ctx, foreign)
	}
	if c.run, p = c.readRun(ctx, id); p != nil {
		return p
	}
	if c.tool != waitTool && (c.run.Namespace != h.Namespace || c.run.Handler != h.Name) {
		return c.Registry.Explain(ctx, foreign)
	}
	// The SDK has checked their shape, and would round their numbers.
	var responses map[string]json.RawMessage
	_ = json.Unmarshal(c.x.message.Params.InputResponses, &responses)
	if p = c.answerOpen(ctx, c.run, responses); misfit(p) {
		c.refused, p = p.Detail, nil
	}
	if c.run.EndedAt == nil {
		c.run.Asked, c.run.Mark = nil, ""
	}
	return p
}
