package mcp

import (
	"context"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
)

// addResources offers each operation that is a resource as tenure://NAME. None needs a capability, so all callers see the same.
func (e *endpoint) addResources(server *sdk.Server) {
	for _, o := range e.Registry.Operations() {
		if o.MCP != op.Resource {
			continue
		}
		name := strings.TrimPrefix(o.ID, "get_")
		resource := &sdk.Resource{URI: "tenure://" + name, Name: name, Description: contract.Describe(o), MIMEType: "application/json"}
		server.AddResource(resource, func(ctx context.Context, _ *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
			response, p := e.invoke(ctx, o.ID, struct{}{}, nil)
			if p != nil {
				return nil, rpcError(ctx, p)
			}
			text := encode(response.Value)
			if p := e.holdAnswer(ctx, len(text), true); p != nil {
				return nil, rpcError(ctx, p)
			}
			result := &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: resource.URI, MIMEType: resource.MIMEType, Text: string(text)}}}
			if name != "readiness" {
				result.TTLMs = 60_000
			}
			return result, nil
		})
	}
}
