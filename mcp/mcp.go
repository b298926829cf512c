// Package mcp is the MCP frontend: tools from operations and handlers, tasks from runs.
//
// It keeps no session, and every call goes through the registry's pipeline, so it
// decides nothing that REST would decide otherwise. It is part of the tenure
// program, not a Go API for users: that is sdk/go.
package mcp

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/version"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/handlers"
)

// Revision is the current protocol revision.
const Revision = "2026-07-28"

// TasksExtension names the extension by which a run is a task.
const TasksExtension = "io.modelcontextprotocol/tasks"

// LegacyRevisions lists those of the hosts that still send initialize.
func LegacyRevisions() []string { return []string{"2025-11-25", "2025-06-18", "2025-03-26"} }

// Kind is one of the endpoints, and its path.
type Kind string

// The endpoints.
const (
	// Tools offers the handlers of one namespace in every revision. A call gives its run's result.
	Tools Kind = "/mcp/tools"
	// Current offers handlers and operations in Revision. A handler's tool returns a task.
	Current Kind = "/mcp"
	// Legacy offers the same in LegacyRevisions, which have no tasks: a task tool returns its run.
	Legacy Kind = "/mcp/legacy"
)

func (k Kind) revisions() []string {
	switch k {
	case Current:
		return []string{Revision}
	case Legacy:
		return LegacyRevisions()
	}
	return append([]string{Revision}, LegacyRevisions()...)
}

// Config is what an endpoint serves.
type Config struct {
	Kind     Kind
	Registry *op.Registry
	Handlers *handlers.Service
	// Runs carries notifications between instances. Runs themselves are reached through Registry.
	Runs *runs.Service
	// Allow turns on opt-in tools, each by its name, its operation's id, its group or *.
	Allow   []string
	Preview bool
	// Console is whether there is one to link to. PublicURL begins those links, or else the request's host.
	Console   bool
	PublicURL string
	// Count is called for each request that reaches a method.
	Count func(method string, failed bool)
	// Extend adds to the protocol server, for the conformance runner's fixtures.
	Extend func(*sdk.Server)
}

type endpoint struct {
	Config
	tools    []tool
	byName   map[string]tool
	protocol http.Handler
}

const instructions = `Tenure runs functions durably: a run survives crashes and can wait days for a person. ` +
	`Each tool whose name does not begin with "tenure_" starts a run of one function. ` +
	`To follow a run without tasks, call tenure_get_run_v1 with wait_seconds until its ended_at is set. ` +
	`If it lists a question under "waiting", a person must answer it: tell the user. ` +
	`Pass an idempotency_key where a tool takes one, and the same one when you retry.`

const toolsInstructions = `Each tool runs a function durably: it survives crashes and can wait days for a person. ` +
	`If a result says that the run is not finished, do not call the tool again, which would start a second run: ` +
	`call ` + waitTool + ` with its run_id. If it lists questions, a person must answer them: tell the user.`

// New returns an endpoint. It expects the caller in the request's context.
func New(config Config) (http.Handler, error) {
	e := &endpoint{Config: config}
	options := &sdk.ServerOptions{
		Instructions:              toolsInstructions,
		Capabilities:              &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
		SupportedProtocolVersions: e.Kind.revisions(),
		// Lists and resources depend on the caller.
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { c.CacheScope = "private" },
	}
	if e.Kind != Tools {
		options.Instructions, options.Capabilities.Resources = instructions, &sdk.ResourceCapabilities{}
	}
	if e.Kind != Legacy {
		options.Capabilities.AddExtension(TasksExtension, map[string]any{})
	}
	server := sdk.NewServer(&sdk.Implementation{Name: "tenure", Title: "Tenure", Version: version.Number}, options)
	keepAlive := toolsKeepAlive
	if e.Kind != Tools {
		keepAlive = sdk.DefaultStreamKeepAlive
		e.addResources(server)
		if err := e.declareTools(); err != nil {
			return nil, err
		}
	}
	if e.Kind != Legacy {
		if err := addTaskMethods(server); err != nil {
			return nil, err
		}
	}
	server.AddReceivingMiddleware(e.dispatch)
	if e.Extend != nil {
		e.Extend(server)
	}
	e.protocol = sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true, StreamKeepAlive: keepAlive,
		// The frontend has checked Host, Origin and size, in ways that work behind a proxy.
		DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
	})
	return e, nil
}

// dispatch serves tools and tasks. None is registered with the protocol server: they depend on the caller and on Postgres.
func (e *endpoint) dispatch(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		// The SDK started this goroutine, so the HTTP server's recovery would not catch a panic here.
		defer func() {
			if v := recover(); v != nil {
				result, err = nil, rpcError(ctx, e.Registry.Explain(ctx, fmt.Errorf("panic in %s: %v\n%s", method, v, debug.Stack())))
			}
			e.Count(method, err != nil)
			exchangeOf(ctx).answered.Store(true)
		}()
		switch r := request.(type) {
		case *sdk.ListToolsRequest:
			return e.listTools(ctx, r)
		case *sdk.CallToolRequest:
			if toolName.MatchString(r.Params.Name) {
				return e.callTool(ctx, r)
			}
		case *sdk.ServerRequest[*taskParams]:
			return e.serveTask(ctx, method, r)
		case *sdk.SubscriptionsListenRequest:
			if exchangeOf(ctx).listensToTasks() && !hasTasks(r.ClientCapabilities()) {
				return nil, e.tasksRequired()
			}
		case *sdk.ServerRequest[*sdk.InitializeParams]:
			if e.Kind == Tools && r.Params != nil {
				exchangeOf(ctx).setHeader(sessionHeader, newSession(r.Params.Capabilities))
			}
		}
		return next(ctx, method, request)
	}
}

// invoke calls an operation with arguments that are JSON text, or can be made so.
func (e *endpoint) invoke(ctx context.Context, id string, arguments any, key *string) (op.Response, *problem.Problem) {
	body, ok := arguments.([]byte)
	if !ok {
		body = encode(arguments)
	}
	return e.Registry.Invoke(ctx, e.Registry.Operation(id), op.Request{Surface: op.MCP, Body: body, IdempotencyKey: key, Offered: e.offers})
}

func (e *endpoint) offers(operationID string) bool {
	_, on := e.byName[e.Registry.Operation(operationID).ToolName()]
	return on
}

// throttle counts a request that reaches no listed operation as a call of that one.
func (e *endpoint) throttle(ctx context.Context, operationID string) *problem.Problem {
	return e.Registry.Explain(ctx, e.Registry.Throttle(authz.CallerFrom(ctx), operationID))
}

// holdAnswer is op.HoldAnswer for a result that is made of size bytes. Those are in memory once as they are, and twice in the message.
func (e *endpoint) holdAnswer(ctx context.Context, size int, repeatable bool) *problem.Problem {
	return e.Registry.Explain(ctx, op.HoldAnswer(ctx, 3*size, repeatable))
}

// rpcError converts a problem to a JSON-RPC error, for methods whose result cannot carry one.
func rpcError(ctx context.Context, p *problem.Problem) error {
	exchangeOf(ctx).refuse(p)
	code := jsonrpc.CodeInvalidParams
	if p.Status >= http.StatusInternalServerError || p.Retryable {
		code = jsonrpc.CodeInternalError
	}
	return &jsonrpc.Error{Code: int64(code), Message: p.Detail, Data: encode(p)}
}
