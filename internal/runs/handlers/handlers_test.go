package handlers_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

func TestChangedSchemaNeedsANewVersion(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("PUT /v1/handlers/sum", `{"input_schema":{"type":"array","minItems":1}}`).Want(200)
	again := s.Do("PUT /v1/handlers/sum", `{"description":"Adds.","input_schema":{ "minItems":1, "type":"array" }}`).Want(200)
	Equal(t, again.Text("description"), "Adds.")
	s.Do("PUT /v1/handlers/sum", `{"description":"Lost.","input_schema":{"type":"object"}}`).Refused(409, "handler_conflict", "raise its version")
	s.Do("PUT /v1/handlers/sum", `{"version":2,"input_schema":{"type":"object"}}`).Want(200)
	Equal(t, s.Do("GET /v1/handlers/sum", nil).Raw("version"), "2")
	Equal(t, s.Do("GET /v1/handlers/sum?version=1", nil).Text("description"), "Adds.")
	s.Do("GET /v1/handlers/sum?version=3", nil).Refused(404, "not_found", "highest is 2")

	s.Settings.ReplaceHandlers = true
	s.Frontend().Do("PUT /v1/handlers/sum", `{"input_schema":{"type":"string"}}`).Want(200)
	s.Do("POST /v1/runs", Object{"handler": "sum", "handler_version": 1, "input": "text"}).Want(202)
}

func TestBadHandlersAreRefused(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Examples = false })
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer remote.Close()
	for body, cause := range map[string]string{
		`{"input_schema":{"$ref":"` + remote.URL + `/s.json"}}`:                                                 "fetches no schema",
		`{"input_schema":{"$ref":"file://` + Root("contracts", "schemas.json") + `"}}`:                          "fetches no schema",
		`{"output_schema":{"type":"thing"}}`:                                                                    "output_schema.type",
		`{"input_schema":{"pattern":"("}}`:                                                                      "input_schema",
		`{"mcp":true,"input_schema":{"type":"string"}}`:                                                         `"type": "object"`,
		`{"retry":{"initial_seconds":9,"max_seconds":1}}`:                                                       "retry.max_seconds",
		`{"lease_seconds":0}`:                                                                                   "lease_seconds",
		`{"mcp":true,"input_schema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"A"}}}}`: "x-mcp-header",
	} {
		s.Do("PUT /v1/handlers/h", body).Refused(400, "invalid_request", cause)
	}
	s.Do("PUT /v1/handlers/tenure_x", "{}").Refused(400, "invalid_request", "reserved")
	s.Do("PUT /v1/handlers/Upper", "{}").Refused(400, "invalid_request", "handler")
	s.Do("PUT /v1/handlers/h", Object{"input_schema": Object{"title": strings.Repeat("x", 64<<10)}}).Refused(413, "too_large", "input_schema")
	Equal(t, s.Do("GET /v1/handlers", nil).Raw("items"), "[]")
	s.Do("PUT /v1/handlers/h", "{}").Want(200)
}

func TestHandlersAreListedAsTheCallerMaySeeThem(t *testing.T) {
	t.Parallel()
	s := New(t, WithTemporal(t))
	s.Do("PUT /v1/handlers/build", "{}").Want(200)
	s.Do("PUT /v1/handlers/echo", Object{"version": 7}).Want(200)
	s.Do("PUT /v1/handlers/refund?namespace=shop", "{}").Want(200)
	first := s.Do("GET /v1/handlers?limit=3", nil)
	Equal(t, first.Each("items", "name"), []string{"approval", "build", "countdown"})
	Equal(t, s.Do("GET /v1/handlers?cursor="+first.Text("next_cursor"), nil).Each("items", "version"), []string{"7"})
	Equal(t, s.As("other", "x", "*").Do("GET /v1/handlers", nil).Each("items", "name"), []string{"approval", "countdown", "echo"})

	worker := s.As("acme", "worker", "run_work:default:build")
	worker.Do("PUT /v1/handlers/echo", "{}").Refused(403, "forbidden", "run_work")
	Equal(t, worker.Do("GET /v1/handlers", nil).Each("items", "polling"), []string{"false"})
	worker.Do("POST /v1/leases", Object{"handler": "build"}).Want(204)
	Equal(t, worker.Do("GET /v1/handlers", nil).Each("items", "polling"), []string{"true"})
}

func TestOpenRunsOfADeletedHandlerStillFinish(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/old", "{}").Want(200)
	id := s.Start("old", nil)
	Equal(t, s.Do("DELETE /v1/handlers/old", nil).Want(200).Raw("versions"), "[1]")
	s.Do("POST /v1/runs", Object{"handler": "old"}).Refused(404, "not_found")
	s.Do("POST /v1/leases/complete", Object{"lease_token": s.Lease("old").Text("lease_token")}).Want(200)
	s.Ended(id, "succeeded")
	s.Do("DELETE /v1/handlers/echo", nil).Refused(409, "handler_conflict", "built in")
}
