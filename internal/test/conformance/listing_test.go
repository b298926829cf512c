//go:build conformance

package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

var portableName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// checkListedTools holds the first page of each endpoint to what the strictest hosts and model APIs take.
func checkListedTools(t *testing.T, c Client) {
	legacy := c.Do("POST /mcp/legacy", Object{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, "Accept", "application/json, text/event-stream")
	for path, page := range map[string]Response{
		"/mcp": c.MCP("tools/list", nil), "/mcp/legacy": legacy.Event(), "/mcp/tools": c.MCPAt("/mcp/tools", PlainHost, "tools/list", nil),
	} {
		var tools []struct {
			Name                      string
			InputSchema, OutputSchema Object
		}
		page.Decode("result.tools", &tools)
		Equal(t, page.Raw("result.nextCursor"), "")
		Contains(t, page.Raw("result.tools"), "go_any_v1", "pydantic_loose_v1", "zod_loose_v1")
		if path != "/mcp/tools" {
			Contains(t, page.Raw("result.tools"), "tenure_start_run_v1", "tenure_query_records_v1")
		}
		t.Logf("%s lists %d tools in %d bytes", path, len(tools), len(page.Body))
		for _, tool := range tools {
			faults := slices.Concat(faultsAtTop(tool.InputSchema), faultsUnder("inputSchema", tool.InputSchema))
			if !portableName.MatchString(tool.Name) {
				faults = append(faults, "its name is not portable")
			}
			if tool.OutputSchema != nil && path != "/mcp" {
				faults = append(faults, "it has an outputSchema")
			}
			for name, property := range members(tool.OutputSchema["properties"]) {
				if members(property) == nil {
					faults = append(faults, "the schema of output "+name+" is no object")
				}
			}
			for _, fault := range faults {
				t.Errorf("%s: %s: %s", path, tool.Name, fault)
			}
		}
	}
}

func members(value any) Object {
	object, _ := value.(Object)
	return object
}

func faultsAtTop(schema Object) (faults []string) {
	if schema["type"] != "object" || schema["properties"] == nil {
		faults = append(faults, "its input is no object with properties")
	}
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "$ref"} {
		if schema[keyword] != nil {
			faults = append(faults, keyword+" is at the top")
		}
	}
	if wait := members(members(schema["properties"])["wait_seconds"]); wait != nil {
		if longest, ok := wait["maximum"].(float64); !ok || longest >= 50 {
			faults = append(faults, "wait_seconds may reach a host's timeout")
		}
	}
	return faults
}

// faultsUnder finds references, without which nothing is recursive, and properties that have no type.
func faultsUnder(at string, value any) (faults []string) {
	items, _ := value.([]any)
	for i, item := range items {
		faults = append(faults, faultsUnder(fmt.Sprint(at, ".", i), item)...)
	}
	for keyword, member := range members(value) {
		switch keyword {
		case "$ref", "$dynamicRef", "$defs":
			faults = append(faults, at+" has "+keyword)
		case "properties":
			for name, property := range members(member) {
				if !typed(property) {
					faults = append(faults, at+"."+name+" has no type")
				}
				faults = append(faults, faultsUnder(at+"."+name, property)...)
			}
		default:
			faults = append(faults, faultsUnder(at+"."+keyword, member)...)
		}
	}
	return faults
}

func typed(schema any) bool {
	branches, _ := members(schema)["anyOf"].([]any)
	return members(schema)["type"] != nil || (len(branches) > 0 && !slices.ContainsFunc(branches, func(branch any) bool { return !typed(branch) }))
}
