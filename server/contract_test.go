package server_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/platform/version"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

// entry is an operation in the catalog.
type entry struct {
	ID, Group    string
	Idempotency  string
	REST         struct{ Method, Path string }
	MCP          struct{ Exposure, Tool string }
	Capabilities []string
	RunToken     string `json:"run_token"`
}

func committed(t *testing.T, name string, into any) []byte {
	t.Helper()
	text, err := os.ReadFile(Root("contracts", name))
	Check(t, err)
	Check(t, json.Unmarshal(text, into))
	return text
}

func catalog(t *testing.T) []entry {
	var c struct{ Operations []entry }
	committed(t, "public-sdk-surface.json", &c)
	return c.Operations
}

func TestServedContractIsTheCommittedOne(t *testing.T) {
	t.Parallel()
	anyone := New(t).With("")
	files, err := server.ContractFiles()
	Check(t, err)
	for name, fresh := range files {
		if string(committed(t, name, new(any))) != string(fresh) {
			t.Errorf(`contracts/%s is stale: run "make generate"`, name)
		}
	}
	for name, route := range map[string]string{"openapi.json": "/openapi.json", "schemas.json": "/v1/contract/schemas", "public-sdk-surface.json": "/v1/contract/catalog"} {
		var want, served any
		committed(t, name, &want)
		anyone.Do("GET "+route, nil).Want(200).Decode("", &served)
		if !reflect.DeepEqual(served, want) {
			t.Errorf("%s differs from contracts/%s", route, name)
		}
	}
	page := string(anyone.Do("GET /docs", nil).Want(200).Body)
	for _, e := range catalog(t) {
		Contains(t, page, e.ID)
	}
	Equal(t, regexp.MustCompile(`<script|<link|src=`).FindString(page), "")
}

func TestEveryOpenAPIOperationHasACatalogEntryAndNoOtherDoes(t *testing.T) {
	t.Parallel()
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	committed(t, "openapi.json", &document)
	described, listed := map[string]string{}, map[string]string{}
	for path, methods := range document.Paths {
		for method, o := range methods {
			described[o.OperationID] = strings.ToUpper(method) + " " + path
		}
	}
	for _, e := range catalog(t) {
		listed[e.ID] = e.REST.Method + " " + e.REST.Path
	}
	Equal(t, listed["start_run"], "POST /v1/runs")
	Equal(t, listed, described)
}

func TestWhatOnlyAPersonOrAWorkerMayDoIsNeverATool(t *testing.T) {
	t.Parallel()
	for _, e := range catalog(t) {
		if never := e.Group == "keys" || e.Group == "leases" || e.Group == "maintenance" || e.ID == "answer_question"; never && e.MCP.Exposure != "none" {
			t.Errorf("%s is on MCP", e.ID)
		}
	}
}

func TestSystemRoutesDescribeTheServerAndTheCaller(t *testing.T) {
	t.Parallel()
	s := New(t, WithTemporal(t))
	Equal(t, s.With("").Do("GET /health", nil).Want(200).Text("status"), "ok")
	ready := s.With("").Do("GET /ready", nil, "X-Request-Id", "mine").Want(200)
	Equal(t, []string{ready.Text("status"), ready.Text("mcp.protocol_versions.0"), ready.Header.Get("X-Request-Id")}, []string{"ready", "2026-07-28", "mine"})
	degraded := New(t).Do("GET /ready", nil).Want(200)
	Equal(t, []string{degraded.Text("status"), degraded.Text("checks.temporal")}, []string{"degraded", "down"})

	s.With("").Do("GET /v1/info", nil).Refused(401, "unauthenticated")
	Equal(t, s.Do("GET /v1/info", nil).Text("version"), version.Number)
	me := s.As("acme", "reader", "run_read:shop").Do("GET /v1/whoami", nil)
	Equal(t, []string{me.Text("tenant"), me.Text("subject"), me.Raw("grants")}, []string{"acme", "reader", `[{"capability":"run_read","namespace":"shop","handler":"*"}]`})
	missing := s.Do("GET /v1/nothing", nil)
	missing.Refused(404, "not_found")
	Equal(t, missing.Text("request_id"), missing.Header.Get("X-Request-Id"))
}
