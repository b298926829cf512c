//go:build conformance

package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// taskFixtures are the runner's names for taskHandlers, whose own tools end in _v1.
var taskFixtures = []string{"slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input", "test_tool_with_task"}

func taskHandlers() []tenure.Handler {
	options := tenure.Options{MCP: true, Description: "A fixture."}
	// The runner answers with fields of its own choice.
	type anyForm = map[string]any
	failing := func(code string) func(*tenure.Context, any) (any, error) {
		return func(*tenure.Context, any) (any, error) {
			return nil, tenure.Permanent(code, errors.New("this always fails"))
		}
	}
	return []tenure.Handler{
		tenure.NewHandler("slow_compute", options, func(ctx *tenure.Context, in anyForm) (any, error) {
			given, _ := in["seconds"].(json.Number)
			seconds, _ := given.Float64()
			return in, tenure.Sleep(ctx, "compute", time.Duration(seconds*float64(time.Second)))
		}),
		tenure.NewHandler("failing_job", options, failing("job_failed")),
		tenure.NewHandler("protocol_error_job", options, failing("internal")),
		tenure.NewHandler("confirm_delete", options, func(ctx *tenure.Context, _ any) (any, error) {
			return tenure.Ask[anyForm](ctx, "confirm", "Delete it?")
		}),
		tenure.NewHandler("multi_input", options, func(ctx *tenure.Context, _ any) (any, error) {
			return "answered", tenure.AskAll(ctx, tenure.NewQuestion[anyForm]("a", "First?"), tenure.NewQuestion[anyForm]("b", "Second?"))
		}),
		tenure.NewHandler("test_tool_with_task", options, func(_ *tenure.Context, in any) (any, error) { return in, nil }),
	}
}

// callTaskFixture passes a call on to the product under the tool's real name.
func callTaskFixture(ctx context.Context, next mcp.MethodHandler, r *mcp.CallToolRequest) (mcp.Result, error) {
	call := func(name string, arguments any) (mcp.Result, error) {
		text, err := json.Marshal(arguments)
		if err != nil {
			return nil, err
		}
		r.Params.Name, r.Params.Arguments = name, text
		return next(ctx, "tools/call", r)
	}
	_, hasTasks := r.ClientCapabilities().Extensions["io.modelcontextprotocol/tasks"]
	switch name := r.Params.Name; {
	case name == "test_tool_with_task" && r.Params.InputResponses["user_name"] == nil:
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"user_name": form("name", "string")}}, nil
	case name == "test_tool_with_task":
		return call(name+"_v1", r.Params.InputResponses)
	case name != "slow_compute" || hasTasks:
		return call(name+"_v1", r.Params.Arguments)
	}
	// The runner wants one tool that a host without tasks can call too. This is what such a host does.
	started, err := call("tenure_start_run_v1", Object{"handler": "slow_compute", "input": r.Params.Arguments})
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(started)
	if err != nil {
		return nil, err
	}
	id := Response{Body: text}.Raw("structuredContent.id")
	return call("tenure_get_run_v1", Object{"run_id": json.RawMessage(id), "wait_seconds": 20})
}
