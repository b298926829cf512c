package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/admin/keys"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func overMCP(c Client, method string, params Object, want string) work {
	return func(context.Context, int) error {
		response, err := c.TryMCP(FullHost, method, params)
		if err == nil && !bytes.Contains(response.Body, []byte(want)) {
			err = fmt.Errorf("%s: %s", method, response.Body)
		}
		return err
	}
}

// The baseline is a tool of the bare SDK that reads the key, the run's scope and the run, as Tenure does.
func BenchmarkMCPReadingARun(b *testing.B) {
	const clients = 16
	s := New(b)
	id, credentials := s.Start("echo", Object{"text": "a small input"}), keys.New(s.DB)
	server := mcp.NewServer(&mcp.Implementation{Name: "bare"}, nil)
	server.AddTool(&mcp.Tool{Name: "get", InputSchema: Object{"type": "object"}}, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var in struct {
			ID string `json:"run_id"`
		}
		var run json.RawMessage
		caller, err := credentials.Authenticate(ctx, strings.TrimPrefix(r.Extra.Header.Get("Authorization"), "Bearer "))
		if err = errors.Join(err, json.Unmarshal(r.Params.Arguments, &in)); err != nil {
			return nil, err
		}
		err = errors.Join(
			s.DB.QueryRow(ctx, `SELECT namespace, handler, job FROM runs WHERE id = $1 AND tenant = $2`, in.ID, caller.Tenant).Scan(new(string), new(string), new(string)),
			s.DB.QueryRow(ctx, `
				SELECT row_to_json(r) FROM (SELECT id, namespace, handler, handler_version, parent_id, status, error, attempt, progress, waits, cancel_requested,
					tags, start_at, deadline, created_at, updated_at, ended_at, operation, request_hash, input, result FROM runs WHERE id = $1) r`, in.ID).Scan((*[]byte)(&run)))
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(run)}}, StructuredContent: run}, err
	})
	bare := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer bare.Close()
	baseline := overMCP(s.At(bare.URL), "tools/call", Object{"name": "get", "arguments": Object{"run_id": id}}, "queued")
	b.Run("tool", func(b *testing.B) {
		compare(b, clients, overMCP(s.Client, "tools/call", Object{"name": "tenure_get_run_v1", "arguments": Object{"run_id": id}}, "queued"), baseline)
	})
	b.Run("task", func(b *testing.B) {
		compare(b, clients, overMCP(s.Client, "tasks/get", Object{"taskId": id}, "queued"), baseline)
	})
}

// A tenant with 500 handlers beside one with 10, for a caller who may do everything and one who may only start runs.
func BenchmarkMCPListingTools(b *testing.B) {
	s := New(b)
	for tenant, count := range map[string]int{"many": 500, "few": 10} {
		c := s.As(tenant, "worker", "run_work")
		for i := range count {
			c.Do(fmt.Sprint("PUT /v1/handlers/h", i), Object{"mcp": true, "description": "Refund an order once a person approves.", "input_schema": Object{
				"type": "object", "properties": Object{"order_id": Object{"type": "string"}, "amount": Object{"type": "number"}},
			}}).Want(200)
		}
	}
	for _, grant := range []string{"*", "run_start"} {
		b.Run("grant="+grant, func(b *testing.B) {
			compare(b, 4, overMCP(s.As("many", "x", grant), "tools/list", nil, "h499_v1"), overMCP(s.As("few", "x", grant), "tools/list", nil, "h9_v1"))
		})
	}
}
