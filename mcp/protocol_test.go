package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func toolNames(c Client) (names []string) {
	c.T.Helper()
	for params := (Object{}); ; {
		page := c.MCP("tools/list", params).Want(200)
		Equal(c.T, page.Text("result.cacheScope"), "private")
		names = append(names, page.Each("result.tools", "name")...)
		if page.Raw("result.nextCursor") == "" {
			return names
		}
		params["cursor"] = page.Text("result.nextCursor")
	}
}

func TestEndpointsAreOffWithoutTheirFlags(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.MCP, s.MCPLegacy, s.MCPTools = false, false, false })
	s.MCP("server/discover", nil).Want(404)
	s.Do("POST /mcp/legacy", "{}").Want(404)
	s.Do("POST /mcp/tools", "{}").Refused(404, "not_found", "--mcp-tools")
	Equal(t, s.Do("GET /ready", nil).Raw("mcp.enabled"), "false")
}

func TestDiscoveryOffersOneRevisionAndNoSession(t *testing.T) {
	t.Parallel()
	s := New(t)
	found := s.MCP("server/discover", nil).Want(200)
	Equal(t, found.Raw("result.supportedVersions"), `["2026-07-28"]`)
	Equal(t, found.Raw("result.capabilities.extensions"), `{"io.modelcontextprotocol/tasks":{}}`)
	Equal(t, found.Text("result.cacheScope"), "private")
	Equal(t, found.Header.Get("Mcp-Session-Id"), "")
	s.Do("GET /mcp", nil).Want(405)
	s.Do("DELETE /mcp", nil).Want(405)
	s.With("").MCP("server/discover", nil).Want(401)
	rpcFailed(s.Do("POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`), 400, "-32022", "/mcp/legacy")
}

func TestToolsAreListedByConfigurationAndByGrant(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.MCPAllow = nil })
	s.Do("PUT /v1/handlers/refund?namespace=shop", Object{"mcp": true, "version": 2}).Want(200)
	s.Do("PUT /v1/handlers/private", Object{}).Want(200)
	all := toolNames(s.Client)
	for name, listed := range map[string]bool{
		"echo_v1": true, "shop.refund_v2": true, "tenure_start_run_v1": true, "tenure_cancel_run_v1": true, "tenure_get_run_v1": true,
		"private_v1": false, "tenure_raise_execution_event_v1": false, "tenure_answer_question_v1": false, "tenure_create_key_v1": false,
	} {
		if slices.Contains(all, name) != listed {
			t.Errorf("%s: listed is not %v", name, listed)
		}
	}
	rpcFailed(s.Tool("tenure_raise_execution_event_v1", Object{}), 400, "-32602", "unknown tool")
	rpcFailed(s.Tool("default.echo_v1", Object{}), 400, "-32602", "unknown tool")
	Equal(t, toolNames(s.As("acme", "nobody")), []string{"tenure_whoami_v1"})
	Equal(t, toolNames(s.As("acme", "clerk", "run_start:shop:refund")),
		[]string{"shop.refund_v2", "tenure_whoami_v1", "tenure_list_handlers_v1", "tenure_get_handler_v1", "tenure_start_run_v1"})
	Equal(t, slices.Contains(toolNames(s.As("other", "x", "*")), "shop.refund_v2"), false)

	for _, allow := range []string{"runs", "raise_execution_event", "tenure_raise_execution_event_v1"} {
		s.Settings.MCPAllow = []string{allow}
		Equal(t, len(toolNames(s.Frontend())), len(all)+1)
	}
	s.Settings.MCPAllow = []string{"keys"}
	_, err := server.Open(t.Context(), s.Settings, slog.New(slog.DiscardHandler))
	Contains(t, fmt.Sprint(err), `"keys" is neither a tool`)
}

func TestHandlersAreOnOnePageUnlessTheyAreVeryLarge(t *testing.T) {
	t.Parallel()
	s := New(t)
	before := len(toolNames(s.Client))
	for i := range 120 {
		s.Do(fmt.Sprint("PUT /v1/handlers/h", i), Object{"mcp": true}).Want(200)
	}
	for _, page := range []Response{s.MCP("tools/list", nil), s.MCPAt("/mcp/tools", PlainHost, "tools/list", nil)} {
		Contains(t, page.Raw("result.tools"), `"h0_v1"`, `"h99_v1"`)
		Equal(t, page.Raw("result.nextCursor"), "")
	}
	for i := range 70 {
		s.Do(fmt.Sprint("PUT /v1/handlers/big", i), Object{"mcp": true, "input_schema": Object{"type": "object", "title": strings.Repeat("x", 62<<10)}}).Want(200)
	}
	Equal(t, s.MCP("tools/list", nil).Raw("result.nextCursor") != "", true)
	names := toolNames(s.Client)
	slices.Sort(names)
	Equal(t, len(names), before+190)
	Equal(t, len(slices.Compact(names)), before+190)
	rpcFailed(s.MCP("tools/list", Object{"cursor": "nonsense"}), 400, "-32602", "cursor")
}

func TestHeadersMustAgreeWithTheBody(t *testing.T) {
	t.Parallel()
	s := New(t)
	id := s.Start("echo", 1)
	list := func(arguments Object, headers ...string) Response {
		return s.Tool("tenure_list_runs_v1", arguments, headers...)
	}
	shop := Object{"namespace": "shop"}
	for name, response := range map[string]Response{
		"no version":                 list(nil, "Mcp-Protocol-Version", Omit),
		"other version":              list(nil, "Mcp-Protocol-Version", "2025-11-25"),
		"no method":                  list(nil, "Mcp-Method", Omit),
		"other method":               list(nil, "Mcp-Method", "tools/list"),
		"no name":                    list(nil, "Mcp-Name", Omit),
		"other name":                 list(nil, "Mcp-Name", "tenure_whoami_v1"),
		"badly encoded name":         list(nil, "Mcp-Name", "=?base64?!!?="),
		"no namespace":               list(shop, "Mcp-Param-Namespace", Omit),
		"other namespace":            list(shop, "Mcp-Param-Namespace", "default"),
		"badly encoded namespace":    list(shop, "Mcp-Param-Namespace", "=?base64?c2hvcA?="),
		"unencoded namespace":        list(Object{"namespace": "é"}),
		"namespace only in a header": list(Object{}, "Mcp-Param-Namespace", "shop"),
		"namespace for a handler":    s.Tool("echo_v1", Object{}, "Mcp-Param-Namespace", "shop"),
		"namespace for a run":        s.Tool("tenure_get_run_v1", Object{"run_id": id}, "Mcp-Param-Namespace", "shop"),
		"no task":                    s.MCP("tasks/cancel", Object{"taskId": id}, "Mcp-Name", Omit),
		"other task":                 s.MCP("tasks/cancel", Object{"taskId": id}, "Mcp-Name", "run_other"),
	} {
		if response.Status != 400 || response.Raw("error.code") != "-32020" || response.Raw("id") != "1" {
			t.Errorf("%s: %d %s", name, response.Status, response.Body)
		}
	}
	Equal(t, s.Do("GET /v1/runs", nil).Each("items", "status"), []string{"queued"})
	Equal(t, list(shop, "mcp-param-NAMESPACE", "=?base64?c2hvcA==?=").Want(200).Raw("result.structuredContent.items"), "[]")
	s.Tool("echo_v1", Object{"namespace": "a handler's own argument"}, "Mcp-Param-Namespace", Omit).Want(200).Text("result.taskId")

	future := Object{"_meta": Object{"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
	unsupported := s.MCP("tools/list", future, "Mcp-Protocol-Version", "2099-01-01")
	rpcFailed(unsupported, 400, "-32022")
	Equal(t, unsupported.Raw("error.data"), `{"supported":["2026-07-28"],"requested":"2099-01-01"}`)
	list(nil, "Mcp-Param-Other", strings.Repeat("x", 17<<10)).Want(431)
}

func TestBodiesAreHeldToTheRulesOfREST(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.BodyBytes = 4000 })
	send := func(body string) Response { return s.Do("POST /mcp", body, "Mcp-Protocol-Version", "2026-07-28") }
	rpcFailed(send(`{"method":"tools/list","method":"tools/call"}`), 400, "-32700", "duplicate")
	rpcFailed(send(`{} {}`), 400, "-32700")
	rpcFailed(send(``), 400, "-32700")
	rpcFailed(send("{\"a\":\"\xff\"}"), 400, "-32700", "UTF-8")
	rpcFailed(send(`[{}]`), 400, "-32600")
	rpcFailed(send(`{"a":`+strings.Repeat("[", 200)), 400, "-32600", "128")
	rpcFailed(s.Tool("echo_v1", Object{"text": strings.Repeat("x", 4000)}), 413, "-32600", "4000")
	for arguments, location := range map[string]string{`{"run_id":"x","Until":"end"}`: "Until", `{"run_id":1}`: "run_id", `{}`: "run_id"} {
		Equal(t, s.Tool("tenure_get_run_v1", json.RawMessage(arguments)).Text("result.structuredContent.errors.0.location"), location)
	}
	Equal(t, s.Tool("countdown_v1", Object{"steps": "x"}).Text("result.structuredContent.errors.0.location"), "input.steps")
}

func TestPanicInAToolFailsThatCallAlone(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) {
		s.ExtendMCP = func(server *sdk.Server) {
			server.AddTool(&sdk.Tool{Name: "explode", InputSchema: Object{"type": "object"}},
				func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) { panic("a private detail") })
		}
	})
	failed := s.Tool("explode", Object{})
	rpcFailed(failed, 200, "-32603")
	Equal(t, strings.Contains(string(failed.Body), "private"), false)
	Equal(t, s.Tool("tenure_whoami_v1", nil).Text("result.structuredContent.subject"), "admin")
}

func TestResourcesHoldTheContractAndReadiness(t *testing.T) {
	t.Parallel()
	s := New(t)
	listed := s.MCP("resources/list", nil)
	Equal(t, listed.Each("result.resources", "uri"), []string{"tenure://catalog", "tenure://info", "tenure://openapi", "tenure://readiness", "tenure://schemas"})
	Equal(t, listed.Text("result.cacheScope"), "private")
	info := s.MCP("resources/read", Object{"uri": "tenure://info"})
	Equal(t, info.Text("result.contents.0.text"), s.Do("GET /v1/info", nil).Raw(""))
	Equal(t, info.Text("result.cacheScope"), "private")
	Contains(t, s.MCP("resources/read", Object{"uri": "tenure://catalog"}).Text("result.contents.0.text"), "tenure_get_run_v1")
	rpcFailed(s.MCP("resources/read", Object{"uri": "tenure://nothing"}), 400, "-32602")
}

func TestLegacyHostGetsARunFromATaskToolAndKeepsNoSession(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	call := func(c Client, method string, params Object) Response {
		return c.Do("POST /mcp/legacy", Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, "Accept", "application/json, text/event-stream").Event()
	}
	hello := call(s.Client, "initialize", Object{"protocolVersion": "2025-06-18", "capabilities": Object{}, "clientInfo": Object{"name": "t", "version": "1"}})
	Equal(t, hello.Text("result.protocolVersion"), "2025-06-18")
	Equal(t, hello.Header.Get("Mcp-Session-Id"), "")
	other := s.Frontend()
	id := call(other, "tools/call", Object{"name": "echo_v1", "arguments": Object{"a": 1}}).Text("result.structuredContent.id")
	run := call(s.Client, "tools/call", Object{"name": "tenure_get_run_v1", "arguments": Object{"run_id": id, "wait_seconds": 30}})
	Equal(t, run.Raw("result.structuredContent.result"), `{"a":1}`)
	denied := call(s.As("acme", "reader", "run_read"), "tools/call", Object{"name": "echo_v1"})
	Equal(t, denied.Text("result.structuredContent.code"), "forbidden")
}
