package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
)

// toolName is the form of every tool: a namespace if it is not the default, a name and a version.
var toolName = regexp.MustCompile(`^(?:([a-z][a-z0-9_-]{0,47})\.)?([a-z][a-z0-9_-]{0,63})_v([1-9][0-9]{0,9})$`)

func (e *endpoint) callTool(ctx context.Context, r *sdk.CallToolRequest) (sdk.Result, error) {
	arguments := exchangeOf(ctx).arguments
	if arguments == nil {
		arguments = r.Params.Arguments
	}
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	key, err := requestKey(r)
	if err != nil {
		return refusal(ctx, e.Registry.Explain(ctx, err)), nil
	}
	t, ok := e.byName[r.Params.Name]
	if !ok {
		return e.callHandler(ctx, r, arguments, key)
	}
	if t.MCP == op.Task && !e.Legacy && !hasTasks(r.ClientCapabilities()) {
		return nil, tasksRequired()
	}
	if t.Effect == op.Keyed {
		if arguments, key, err = takeKey(arguments, key); err != nil {
			return refusal(ctx, e.Registry.Explain(ctx, err)), nil
		}
	}
	response, p := e.invoke(ctx, t.ID, arguments, key)
	return e.outcome(ctx, r, t.ID, response, p, t.MCP == op.Task), nil
}

func (e *endpoint) callHandler(ctx context.Context, r *sdk.CallToolRequest, input jsontext.Value, key *string) (sdk.Result, error) {
	parts := toolName.FindStringSubmatch(r.Params.Name)
	namespace, name := cmp.Or(parts[1], op.DefaultNamespace), parts[2]
	version, err := strconv.ParseInt(parts[3], 10, 32)
	unknown := &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q: tools/list gives those that are on", r.Params.Name)}
	// Each tool has exactly one name, so a gateway's rule on that name cannot be bypassed with an alias.
	if err != nil || parts[1] == op.DefaultNamespace || strings.HasPrefix(name, "tenure") {
		return nil, unknown
	}
	if !e.Legacy && !hasTasks(r.ClientCapabilities()) {
		if _, p := e.invoke(ctx, "get_handler", map[string]any{"namespace": namespace, "handler": name, "version": version}, nil); p != nil && p.Code == "not_found" {
			return nil, unknown
		}
		return nil, tasksRequired()
	}
	response, p := e.invoke(ctx, "start_run", map[string]any{"namespace": namespace, "handler": name, "handler_version": version, "input": input}, key)
	if p != nil && p.Code == "not_found" {
		return nil, unknown
	}
	return e.outcome(ctx, r, "start_run", response, p, true), nil
}

func (e *endpoint) outcome(ctx context.Context, r *sdk.CallToolRequest, id string, response op.Response, p *problem.Problem, asTask bool) sdk.Result {
	if p != nil {
		return refusal(ctx, p)
	}
	if run, ok := response.Value.(runs.Run); ok && asTask && !e.Legacy {
		t := taskOf(run.RunSummary, r.ClientCapabilities())
		t.ResultType = "task"
		return t
	}
	value := encode(response.Value)
	if p := e.holdAnswer(ctx, len(value), e.Registry.Operation(id).Repeatable(response)); p != nil {
		return refusal(ctx, p)
	}
	return resultOf(value, false)
}

// toolResult is sdk.CallToolResult for one JSON value. That type encodes its content three times over.
type toolResult struct {
	acknowledgement
	Content           []textContent   `json:"content"`
	StructuredContent json.RawMessage `json:"structuredContent"`
	IsError           bool            `json:"isError,omitempty"`
}

type textContent struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

func resultOf(value []byte, isError bool) *toolResult {
	return &toolResult{acknowledgement{ResultType: "complete"}, []textContent{{"text", string(value)}}, value, isError}
}

// refusal is a tool result and not a protocol error, so that the model sees it and can correct its call.
func refusal(ctx context.Context, p *problem.Problem) sdk.Result {
	exchangeOf(ctx).refuse(p)
	return resultOf(encode(p), true)
}

const keyInMeta = "tenure/idempotency-key"

// requestKey returns the idempotency key that comes beside a call's arguments, or nil.
func requestKey(r *sdk.CallToolRequest) (*string, error) {
	key, err := op.IdempotencyKey(r.Extra.Header)
	given, ok := r.Params.Meta[keyInMeta]
	if err != nil || !ok {
		return key, err
	}
	return oneKey("_meta."+keyInMeta, given, key)
}

// takeKey removes the idempotency key from the arguments.
func takeKey(arguments []byte, other *string) ([]byte, *string, error) {
	var members map[string]jsontext.Value
	if jsonv2.Unmarshal(arguments, &members) != nil || members[contract.KeyArgument] == nil {
		return arguments, other, nil
	}
	var given any
	if err := jsonv2.Unmarshal(members[contract.KeyArgument], &given); err != nil {
		return nil, nil, problem.Invalid(contract.KeyArgument, "must be a string")
	}
	delete(members, contract.KeyArgument)
	key, err := oneKey(contract.KeyArgument, given, other)
	return encode(members), key, err
}

func oneKey(location string, given any, other *string) (*string, error) {
	key, ok := given.(string)
	switch {
	case given == nil:
		return other, nil
	case !ok:
		return nil, problem.Invalid(location, "must be a string")
	case other != nil && *other != key:
		return nil, problem.Invalid(location, "differs from the other idempotency key of this request: send one")
	}
	return &key, nil
}
