package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/runs/handlers"
)

// tool is an operation that this endpoint offers.
type tool struct {
	*op.Operation
	listing *sdk.Tool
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
		listing, err := e.describe(o, models)
		if err != nil {
			return err
		}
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
	if t.InputSchema, err = contract.SelfContained(e.Registry, contract.ToolArguments(o), models); err != nil {
		return nil, err
	}
	// No output schema for legacy hosts, which validate even an error against it, or for a task, whose output comes from its job.
	if !e.Legacy && o.MCP != op.Task {
		t.OutputSchema, err = contract.SelfContained(e.Registry, o.Result, models)
	}
	return t, err
}

// listTTLMs is short, so that a handler is seen soon after its worker starts.
const listTTLMs = 5000

// listTools gives the operations and the first handlers, and on later pages the other handlers.
func (e *endpoint) listTools(ctx context.Context, r *sdk.ListToolsRequest) (sdk.Result, error) {
	caller := authz.CallerFrom(ctx)
	if err := e.Registry.Throttle(caller, "list_handlers"); err != nil {
		return nil, rpcError(ctx, e.Registry.Explain(ctx, err))
	}
	var paging op.Paging
	if r.Params != nil {
		paging.Cursor = r.Params.Cursor
	}
	page, err := e.Handlers.List(ctx, caller.Tenant, handlers.Filter{Scopes: caller.Scopes(authz.RunStart), OnlyMCP: true}, paging)
	if err != nil {
		return nil, rpcError(ctx, e.Registry.Explain(ctx, err))
	}
	result := &sdk.ListToolsResult{Tools: []*sdk.Tool{}, Cacheable: sdk.Cacheable{TTLMs: listTTLMs, CacheScope: "private"}}
	size := 0
	for _, h := range page.Items {
		result.Tools = append(result.Tools, e.describeHandler(h))
		size += len(h.Description) + len(h.InputSchema) + len(h.OutputSchema)
	}
	if p := e.holdAnswer(ctx, size, true); p != nil {
		return nil, rpcError(ctx, p)
	}
	for _, t := range e.tools {
		if paging.Cursor == "" && t.Offers(caller) {
			result.Tools = append(result.Tools, t.listing)
		}
	}
	if page.NextCursor != nil {
		result.NextCursor = *page.NextCursor
	}
	return result, nil
}

func (e *endpoint) describeHandler(h handlers.Handler) *sdk.Tool {
	t := &sdk.Tool{Name: fmt.Sprintf("%s_v%d", h.Name, h.Version), Description: h.Description, InputSchema: json.RawMessage(`{"type":"object"}`)}
	if h.Namespace != op.DefaultNamespace {
		t.Name = h.Namespace + "." + t.Name
	}
	if h.InputSchema != nil {
		t.InputSchema = h.InputSchema
	}
	switch {
	case e.Legacy:
		t.Description = strings.TrimSpace(t.Description + " This starts a durable run and returns it at once: follow it with tenure_get_run_v1 and wait_seconds.")
	case len(h.OutputSchema) > 0 && h.OutputSchema[0] == '{':
		t.OutputSchema = h.OutputSchema
	}
	return t
}
