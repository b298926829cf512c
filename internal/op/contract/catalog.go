package contract

import (
	"cmp"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/version"
)

// catalog classifies every operation: who may call it, whether it may be retried,
// what it is called in each SDK and on MCP, and which tests vouch for it.
func catalog(operations []*op.Operation) object {
	evidence := Evidence()
	entries := make([]object, len(operations))
	for i, o := range operations {
		schemas := object{"request": nil, "response": modelRef(o.Result)}
		if o.Body != nil {
			schemas["request"] = "schemas.json#/$defs/" + requestName(o)
		}
		if o.Plan != nil {
			schemas["dry_run_response"] = modelRef(o.Plan)
		}
		mcp := object{"exposure": cmp.Or(o.MCP, "none")}
		if o.IsTool() {
			mcp = object{
				"exposure": "tool", "tool": o.ToolName(), "default": o.MCP == op.Tool,
				"header_safe": append([]string{}, o.HeaderSafe()...),
			}
		}
		if o.MCP == op.Task {
			mcp["exposure"] = op.Task
		}
		entries[i] = object{
			"id": o.ID, "group": o.Group, "summary": o.Summary, "stability": o.Stability,
			"rest":            restEntry(o),
			"capabilities":    o.Capabilities(),
			"idempotency":     o.Effect,
			"timeout_seconds": o.Timeout.Seconds(),
			"schemas":         schemas,
			"sdk":             object{"python": o.ID, "typescript": o.ID[:1] + pascal(o.ID)[1:]},
			"mcp":             mcp,
			"tests":           append([]string{}, evidence[o.ID]...),
		}
		if o.Also != "" {
			entries[i]["also_needs"] = o.Also
		}
		if o.Token != "" {
			entries[i]["run_token"] = o.Token
		}
		if o.ReplacedBy != "" {
			entries[i]["replaced_by"] = o.ReplacedBy
		}
	}
	return object{"version": version.Number, "operations": entries}
}

func modelRef(s *huma.Schema) any {
	if name, ok := strings.CutPrefix(s.Ref, op.RefPrefix); ok {
		return "schemas.json#/$defs/" + name
	}
	return nil
}
