package testkit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
)

// What an MCP host declares that it can do.
const (
	FullHost  = `{"elicitation":{"form":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	TasksHost = `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`
	FormsHost = `{"elicitation":{"form":{}}}`
	PlainHost = `{}`
)

// TryMCP sends /mcp one request with the headers that the protocol wants, which
// headers may replace. The response's body is the JSON-RPC answer, out of its event.
func (c Client) TryMCP(capabilities, method string, params Object, headers ...string) (Response, error) {
	return c.TryMCPAt("/mcp", capabilities, method, params, headers...)
}

// TryMCPAt is TryMCP for the endpoint at a path.
func (c Client) TryMCPAt(path, capabilities, method string, params Object, headers ...string) (Response, error) {
	meta := Object{"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": json.RawMessage(capabilities)}
	own, _ := params["_meta"].(Object)
	maps.Copy(meta, own)
	whole := Object{}
	maps.Copy(whole, params)
	whole["_meta"] = meta

	standard := []string{"Accept", "application/json, text/event-stream", "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method}
	for _, field := range []string{"name", "uri", "taskId"} {
		if name, ok := params[field]; ok {
			standard = append(standard, "Mcp-Name", fmt.Sprint(name))
		}
	}
	if arguments, _ := params["arguments"].(Object); arguments["namespace"] != nil {
		standard = append(standard, "Mcp-Param-Namespace", fmt.Sprint(arguments["namespace"]))
	}
	response, err := c.Try("POST "+path, Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": whole}, append(standard, headers...)...)
	return response.Event(), err
}

// Event returns the response with the data of its last server-sent event as the body, if it has one.
func (r Response) Event() Response {
	if i := bytes.LastIndex(r.Body, []byte("\ndata: ")); i >= 0 {
		r.Body = r.Body[i+len("\ndata: "):]
	}
	return r
}

// MCP is TryMCP for a host with tasks and elicitation, and stops the test if no answer comes.
func (c Client) MCP(method string, params Object, headers ...string) Response {
	c.T.Helper()
	return c.MCPAs(FullHost, method, params, headers...)
}

// MCPAs is MCP for a host with other capabilities.
func (c Client) MCPAs(capabilities, method string, params Object, headers ...string) Response {
	c.T.Helper()
	return c.MCPAt("/mcp", capabilities, method, params, headers...)
}

// MCPAt is MCPAs for the endpoint at a path.
func (c Client) MCPAt(path, capabilities, method string, params Object, headers ...string) Response {
	c.T.Helper()
	response, err := c.TryMCPAt(path, capabilities, method, params, headers...)
	Check(c.T, err)
	return response
}

// Tool calls a tool. What it returned is at "result.structuredContent", and a task's id at "result.taskId".
func (c Client) Tool(name string, arguments any, headers ...string) Response {
	c.T.Helper()
	return c.MCP("tools/call", Object{"name": name, "arguments": arguments}, headers...)
}

// Task waits until a task has that status.
func (c Client) Task(id, status string) (task Response) {
	c.T.Helper()
	Eventually(c.T, "the task is "+status, func() bool {
		task = c.MCP("tasks/get", Object{"taskId": id}).Want(200)
		now := task.Text("result.status")
		if now != status && now != "working" && now != "input_required" {
			c.T.Fatalf("the task ended before it was %s: %.2000s", status, task.Body)
		}
		return now == status
	})
	return task
}

// Elicited answers a task's question as a host does for a person.
func (c Client) Elicited(id, question string, content Object) Response {
	c.T.Helper()
	return c.MCP("tasks/update", Object{"taskId": id, "inputResponses": Object{question: Object{"action": "accept", "content": content}}})
}
