package mcp

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/op/toolschema"
	"github.com/tenure/tenure/internal/runs/handlers"
)

// tool is an operation that this endpoint offers.
type tool struct {
	*op.Operation
	// listing is written when it is first asked for, because writing them all is most of a server's start.
	listing func() (*sdk.Tool, error)
}

func (e *endpoint) declareTools() error {
	e.byName = map[string]tool{}
	unused := slices.Clone(e.Allow)
	models := e.Registry.Models()
	for _, o := range e.Registry.Operations() {
		names := func(name string) bool { return name == "*" || name == o.ToolName() || name == o.ID || name == o.Group }
		if !o.IsTool() {
			continue
		}
		unused = slices.DeleteFunc(unused, names)
		if (o.MCP != op.Tool && !slices.ContainsFunc(e.Allow, names)) || (o.Stability == op.Preview && !e.Preview) {
			continue
		}
		listing := sync.OnceValues(func() (*sdk.Tool, error) { return e.describe(o, models) })
		e.byName[o.ToolName()] = tool{o, listing}
		e.tools = append(e.tools, tool{o, listing})
	}
	if len(unused) > 0 {
		return fmt.Errorf("--mcp-allow: %q is neither a tool nor a group of tools: /v1/contract/catalog lists them", unused[0])
	}
	return nil
}

func (e *endpoint) describe(o *op.Operation, models map[string]*huma.Schema) (t *sdk.Tool, err error) {
	t = &sdk.Tool{
		Name: o.ToolName(), Title: strings.ToUpper(o.ID[:1]) + strings.ReplaceAll(o.ID[1:], "_", " "), Description: contract.Describe(o),
		Annotations: &sdk.ToolAnnotations{
			ReadOnlyHint: o.Effect == op.Read, IdempotentHint: o.Effect == op.Read || o.Effect == op.Idempotent,
			// Any write may replace or remove something, except in the ledger, which only grows.
			DestructiveHint: new(o.Effect != op.Read && o.Group != "ledger"),
			OpenWorldHint:   new(o.Status == http.StatusAccepted || o.Needs == authz.ProviderRun),
		},
	}
	arguments := contract.ToolArguments(o)
	if wait := arguments.Properties[waitArgument]; wait != nil {
		shorter := *wait
		shorter.Maximum, arguments.Properties[waitArgument] = new(longestCall.Seconds()), &shorter
	}
	input, err := contract.SelfContained(e.Registry, arguments, models)
	if err != nil {
		return nil, err
	}
	t.InputSchema = toolschema.Input(input)
	// No output schema for legacy hosts, which validate even an error against it, or for a task, whose output comes from its job.
	if e.Kind == Current && o.MCP != op.Task {
		t.OutputSchema, err = contract.SelfContained(e.Registry, o.Result, models)
	}
	return t, err
}

// listTTLMs is short, so that a handler is seen soon after its worker starts.
const listTTLMs = 5000

// Some hosts read only the first page, so a page ends only at one of these sizes. Its handlers are read in batches.
const (
	pageHandlers, pageBytes = 1000, 4 << 20
	handlerBatch            = 100
)

// listTools gives the operations and the first handlers, and on later pages the other handlers.
func (e *endpoint) listTools(ctx context.Context, r *sdk.ListToolsRequest) (sdk.Result, error) {
	if p := e.throttle(ctx, "list_handlers"); p != nil {
		return nil, rpcError(ctx, p)
	}
	var cursor string
	if r.Params != nil {
		cursor = r.Params.Cursor
	}
	result := &sdk.ListToolsResult{Tools: []*sdk.Tool{}, Cacheable: sdk.Cacheable{TTLMs: listTTLMs, CacheScope: "private"}}
	if err := e.listHandlers(ctx, result, cursor); err != nil {
		return nil, rpcError(ctx, e.Registry.Explain(ctx, err))
	}
	if cursor != "" {
		return result, nil
	}
	caller := authz.CallerFrom(ctx)
	for _, t := range e.tools {
		if !t.Offers(caller) {
			continue
		}
		listing, err := t.listing()
		if err != nil {
			return nil, rpcError(ctx, e.Registry.Explain(ctx, err))
		}
		result.Tools = append(result.Tools, listing)
	}
	if e.Kind == Tools && e.Registry.Operation("await_run").Offers(caller) {
		result.Tools = append(result.Tools, waitListing)
	}
	return result, nil
}

func (e *endpoint) listHandlers(ctx context.Context, result *sdk.ListToolsResult, cursor string) error {
	caller := authz.CallerFrom(ctx)
	filter := handlers.Filter{Scopes: caller.Scopes(authz.RunStart), Namespace: exchangeOf(ctx).namespace, OnlyMCP: true, OnlyHighest: e.Kind == Tools}
	size := 0
	for result.NextCursor = cursor; len(result.Tools) < pageHandlers && size < pageBytes; {
		batch, err := e.Handlers.List(ctx, caller.Tenant, filter, op.Paging{Limit: handlerBatch, Cursor: result.NextCursor})
		if err != nil {
			return err
		}
		for _, h := range batch.Items {
			t, bytes := e.describeHandler(h)
			result.Tools, size = append(result.Tools, t), size+bytes
		}
		if batch.NextCursor == nil {
			result.NextCursor = ""
			break
		}
		result.NextCursor = *batch.NextCursor
	}
	if p := e.holdAnswer(ctx, size, true); p != nil {
		return p
	}
	return nil
}

func (e *endpoint) describeHandler(h handlers.Handler) (_ *sdk.Tool, size int) {
	input := toolschema.Input(h.InputSchema)
	t := &sdk.Tool{Name: fmt.Sprintf("%s_v%d", h.Name, h.Version), Description: h.Description, InputSchema: input}
	if h.Namespace != op.DefaultNamespace && e.Kind != Tools {
		t.Name = h.Namespace + "." + t.Name
	}
	switch {
	case e.Kind == Legacy:
		t.Description = strings.TrimSpace(t.Description + " This starts a durable run and returns it at once: follow it with tenure_get_run_v1 and wait_seconds.")
	case e.Kind == Current && len(h.OutputSchema) > 0 && h.OutputSchema[0] == '{':
		t.OutputSchema, size = toolschema.Output(h.OutputSchema), len(h.OutputSchema)
	}
	return t, size + len(t.Description) + len(input)
}
