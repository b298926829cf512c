package contract

import (
	"maps"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/op"
)

const (
	// KeyArgument is the argument by which a tool takes its idempotency key.
	KeyArgument = "idempotency_key"
	// NamespaceHeader is the suffix of the one Mcp-Param header that a gateway may route by.
	NamespaceHeader = "Namespace"
)

// ToolArguments is the input schema of an operation's MCP tool.
func ToolArguments(o *op.Operation) *huma.Schema {
	arguments := *o.Arguments
	arguments.Properties = map[string]*huma.Schema{}
	maps.Copy(arguments.Properties, o.Arguments.Properties)
	if o.Effect == op.Keyed {
		arguments.Properties[KeyArgument] = &huma.Schema{
			Type: huma.TypeString, MinLength: new(1), MaxLength: new(256),
			Description: "Any text that is new for this request. A retry with the same one does the work only once.",
		}
	}
	for _, name := range o.HeaderSafe() {
		mirrored := *arguments.Properties[name]
		mirrored.Extensions = object{"x-mcp-header": NamespaceHeader}
		arguments.Properties[name] = &mirrored
	}
	return &arguments
}

// tools holds the schemas of every MCP tool, by name.
func tools(operations []*op.Operation) object {
	byName := object{}
	for _, o := range operations {
		if o.IsTool() {
			byName[o.ToolName()] = object{"input": ToolArguments(o), "output": o.Result, "exposure": o.MCP}
		}
	}
	return object{"tools": byName}
}
