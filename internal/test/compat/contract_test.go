package compat

import (
	"bytes"
	"encoding/json"
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

var base = flag.String("base", "", "a `commit` whose contract to compare with, beside the stored ones")

// addedEnumValues lists the values that responses' enums have gained, as "Model.field": {"value"}.
// A program may switch over all the values that it knows, so any that is not listed is a break.
var addedEnumValues = map[string][]string{"Trace.surface": {"console"}}

// contract is the files of contracts/, by name.
type contract map[string][]byte

func readContract(t *testing.T, read func(name string) ([]byte, error)) contract {
	c := contract{}
	for _, name := range []string{"openapi.json", "mcp-tools.json", "public-sdk-surface.json"} {
		var err error
		if c[name], err = read(name); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	return c
}

func current(t *testing.T) contract {
	return readContract(t, func(name string) ([]byte, error) { return os.ReadFile(Root("contracts", name)) })
}

// document is the OpenAPI document with a route added for each MCP tool, so that oasdiff checks both.
// Its enums also get the added values, so that oasdiff does not see those as new.
func (c contract) document(t *testing.T, added map[string][]string) string {
	var document Object
	var mcp struct {
		Tools map[string]struct {
			Input, Output any
			Exposure      string
		}
	}
	Check(t, json.Unmarshal(c["openapi.json"], &document))
	Check(t, json.Unmarshal(bytes.ReplaceAll(c["mcp-tools.json"], []byte("schemas.json#/$defs/"), []byte("#/components/schemas/")), &mcp))
	for name, values := range added {
		model, field, _ := strings.Cut(name, ".")
		schema := document
		for _, member := range []string{"components", "schemas", model, "properties", field} {
			schema, _ = schema[member].(Object)
		}
		if items, ok := schema["items"].(Object); ok {
			schema = items
		}
		for _, value := range values {
			// An older release may lack the field, and a newer one has the value already.
			if enum, ok := schema["enum"].([]any); ok && !slices.Contains(enum, any(value)) {
				schema["enum"] = append(enum, value)
			}
		}
	}
	content := func(schema any) Object { return Object{"application/json": Object{"schema": schema}} }
	for name, tool := range mcp.Tools {
		// A tool may go from opt-in to on by default, and not back, so one that is on has both routes.
		for _, exposure := range map[string][]string{"tool": {"tool", "opt_in_tool"}, "opt_in_tool": {"opt_in_tool"}, "task": {"task"}}[tool.Exposure] {
			document["paths"].(Object)["/mcp/"+exposure+"/"+name] = Object{"post": Object{
				"requestBody": Object{"content": content(tool.Input)},
				"responses":   Object{"200": Object{"description": "", "content": content(tool.Output)}},
			}}
		}
	}
	text, err := json.Marshal(document)
	Check(t, err)
	path := filepath.Join(t.TempDir(), "openapi.json")
	Check(t, os.WriteFile(path, text, 0o600))
	return path
}

type operation struct {
	ID, Idempotency string
	Capabilities    []string
	SDK             map[string]string
}

func (c contract) operations(t *testing.T) []operation {
	var catalog struct{ Operations []operation }
	Check(t, json.Unmarshal(c["public-sdk-surface.json"], &catalog))
	return catalog.Operations
}

// breaks returns what a program written against old could no longer do with next, or "".
func breaks(t *testing.T, old, next contract, added map[string][]string) string {
	oasdiff := Root(".tools", "bin", "oasdiff")
	if _, err := os.Stat(oasdiff); err != nil {
		Equal(t, Run(t, exec.Command("make", "-C", Root(), oasdiff)).Code, 0)
	}
	var found []string
	if result := Run(t, exec.Command(oasdiff, "breaking", "--fail-on", "WARN", old.document(t, added), next.document(t, nil))); result.Code != 0 {
		found = append(found, result.Stdout+result.Stderr)
	}
	now := next.operations(t)
	for _, was := range old.operations(t) {
		kept := func(o operation) bool {
			lost := func(capability string) bool { return !slices.Contains(o.Capabilities, capability) }
			return o.ID == was.ID && o.Idempotency == was.Idempotency && maps.Equal(o.SDK, was.SDK) && !slices.ContainsFunc(was.Capabilities, lost)
		}
		if !slices.ContainsFunc(now, kept) {
			found = append(found, was.ID+" is gone, or has other SDK names, capabilities or idempotency")
		}
	}
	return strings.Join(found, "\n")
}

func TestContractKeepsWhatEachReleasePromised(t *testing.T) {
	olds := map[string]contract{}
	for name, stored := range releases(t) {
		olds[name] = readContract(t, func(name string) ([]byte, error) { return fs.ReadFile(stored, "contracts/"+name) })
	}
	if *base != "" {
		olds[*base] = readContract(t, func(name string) ([]byte, error) {
			return exec.Command("git", "show", *base+":contracts/"+name).Output()
		})
	}
	for name, old := range olds {
		if found := breaks(t, old, current(t), addedEnumValues); found != "" {
			t.Errorf("since %s:\n%s", name, found)
		}
	}
}

func TestContractCheckFindsABreakOnEachSurface(t *testing.T) {
	changed := current(t)
	for name, change := range map[string][2]string{
		"openapi.json":            {`"/v1/whoami"`, `"/v1/me"`},
		"mcp-tools.json":          {`"wait_seconds": {`, `"wait": {`},
		"public-sdk-surface.json": {`"run_cancel"`, `"run_stop"`},
	} {
		changed[name] = bytes.ReplaceAll(changed[name], []byte(change[0]), []byte(change[1]))
	}
	Contains(t, breaks(t, current(t), changed, nil), "/v1/whoami", "tenure_get_run_v1", "cancel_run is gone")
}

func TestNewValueInAResponsesEnumIsABreakUnlessListed(t *testing.T) {
	changed := current(t)
	var document Object
	Check(t, json.Unmarshal(changed["openapi.json"], &document))
	status := document
	for _, member := range []string{"components", "schemas", "Run", "properties", "status"} {
		status = status[member].(Object)
	}
	status["enum"] = append(status["enum"].([]any), "levitating")
	var err error
	changed["openapi.json"], err = json.Marshal(document)
	Check(t, err)

	others := map[string][]string{"Run.status": {"sinking"}, "HistoryEntry.status": {"levitating"}}
	Contains(t, breaks(t, current(t), changed, others), "levitating", "/v1/runs/{run_id}", "tenure_get_run_v1")
	Equal(t, breaks(t, current(t), changed, map[string][]string{"Run.status": {"levitating"}}), "")
}
