// Package system serves the operations about the server itself: health, readiness, contract and identity.
package system

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/version"
)

// Service describes one server.
type Service struct {
	Registry *op.Registry
	// Postgres is the one dependency without which nothing can be served.
	Postgres Check
	Others   map[string]Check
	MCP      MCPSummary
	Preview  bool
}

// Check fails when a dependency does not answer.
type Check func(context.Context) error

// MCPSummary is how MCP is configured, with nothing secret in it.
type MCPSummary struct {
	Enabled          bool     `json:"enabled"`
	ProtocolVersions []string `json:"protocol_versions"`
	Extensions       []string `json:"extensions"`
}

// Health says that the process is alive.
type Health struct {
	Status string `json:"status" enum:"ok"`
}

// Readiness says whether the server can do its work.
type Readiness struct {
	Status string            `json:"status" enum:"ready,degraded,unavailable" doc:"Unavailable, with status 503, when Postgres is down; degraded when anything else is."`
	Checks map[string]string `json:"checks" doc:"For each dependency, ok or down."`
	MCP    MCPSummary        `json:"mcp"`
}

// HTTPStatus lets a load balancer read readiness without the body.
func (r Readiness) HTTPStatus() int {
	if r.Status == "unavailable" {
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

// Info describes what a server offers.
type Info struct {
	Version      string             `json:"version"`
	APIVersion   string             `json:"api_version"`
	Preview      bool               `json:"preview" doc:"Whether preview operations are served."`
	Capabilities []authz.Capability `json:"capabilities" doc:"All that a grant can name."`
	Limits       limits.Limits      `json:"limits"`
	MCP          MCPSummary         `json:"mcp"`
}

// Operations declares the system routes.
func (s *Service) Operations() []*op.Operation {
	documents := sync.OnceValues(func() (contract.Documents, error) { return contract.Build(s.Registry) })
	document := func(id, route, summary string, pick func(contract.Documents) []byte) *op.Operation {
		return op.Define(op.Spec{
			ID: id, Route: route, Summary: summary, Needs: authz.Nothing, Effect: op.Read, MCP: op.Resource,
		}, func(context.Context, *op.Call, op.None) (json.RawMessage, error) {
			d, err := documents()
			return pick(d), err
		})
	}
	return op.Group("system",
		op.Define(op.Spec{
			ID: "get_health", Route: "GET /health", Needs: authz.Nothing, Effect: op.Read,
			Summary: "Tell that the process is alive.",
		}, func(context.Context, *op.Call, op.None) (Health, error) { return Health{"ok"}, nil }),
		op.Define(op.Spec{
			ID: "get_readiness", Route: "GET /ready", Needs: authz.Nothing, Effect: op.Read, MCP: op.Resource,
			Summary: "Tell whether the server and what it depends on are ready.",
		}, s.ready),
		op.Define(op.Spec{
			ID: "get_info", Route: "GET /v1/info", Needs: authz.Credential, Effect: op.Read, MCP: op.Resource,
			Summary: "Give the server's version, capabilities and limits.",
		}, s.info),
		op.Define(op.Spec{
			ID: "whoami", Route: "GET /v1/whoami", Needs: authz.Credential, Effect: op.Read, MCP: op.Tool,
			Summary: "Give the caller's tenant, subject, credential and grants.",
		}, func(_ context.Context, c *op.Call, _ op.None) (authz.Caller, error) { return *c.Caller, nil }),
		document("get_openapi", "GET /openapi.json", "Give the OpenAPI 3.1 document.",
			func(d contract.Documents) []byte { return d.OpenAPI }),
		document("get_catalog", "GET /v1/contract/catalog", "Give the catalog of operations.",
			func(d contract.Documents) []byte { return d.Catalog }),
		document("get_schemas", "GET /v1/contract/schemas", "Give the models as JSON Schema 2020-12.",
			func(d contract.Documents) []byte { return d.Schemas }),
	)
}

func (s *Service) ready(ctx context.Context, _ *op.Call, _ op.None) (Readiness, error) {
	r := Readiness{Status: "ready", Checks: map[string]string{}, MCP: s.MCP}
	probe := func(name string, check Check, statusIfDown string) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		r.Checks[name] = "ok"
		if check(ctx) != nil {
			r.Checks[name], r.Status = "down", statusIfDown
		}
	}
	for name, check := range s.Others {
		probe(name, check, "degraded")
	}
	probe("postgres", s.Postgres, "unavailable")
	return r, nil
}

func (s *Service) info(context.Context, *op.Call, op.None) (Info, error) {
	return Info{
		Version: version.Number, APIVersion: "v1", Preview: s.Preview,
		Capabilities: authz.Capabilities(), Limits: s.Registry.Limits, MCP: s.MCP,
	}, nil
}
