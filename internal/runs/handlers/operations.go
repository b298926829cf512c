package handlers

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Operations declares the handler routes.
func (s *Service) Operations() []*op.Operation {
	users := []authz.Capability{authz.RunStart, authz.RunWork}
	return op.Group("handlers",
		op.Define(op.Spec{
			ID: "register_handler", Route: "PUT /v1/handlers/{handler}",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "Register a version of a handler.",
			Description: "Workers call this as they start. A changed schema needs a new version.",
		}, s.register),
		op.Define(op.Spec{
			ID: "list_handlers", Route: "GET /v1/handlers",
			Needs: authz.RunRead, Or: users, FiltersByGrant: true, Effect: op.Read, MCP: op.Tool,
			Summary: "List the handlers that runs can be started on, with their input schemas and whether a worker is polling.",
		}, s.list),
		op.Define(op.Spec{
			ID: "get_handler", Route: "GET /v1/handlers/{handler}",
			Needs: authz.RunRead, Or: users, Effect: op.Read, MCP: op.Tool,
			Summary: "Give one version of a handler, the highest by default.",
		}, s.get),
		op.Define(op.Spec{
			ID: "delete_handler", Route: "DELETE /v1/handlers/{handler}",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "Delete one version of a handler, or all of them by default.",
			Description: "No new run starts on it. Its open runs can still be leased and finished.",
		}, s.delete),
	)
}

// Named is an input that names a handler.
type Named struct {
	op.Namespaced
	Handler string `json:"handler" is:"name"`
}

// HandlerName is what the caller's grants must cover.
func (n Named) HandlerName() string { return n.Handler }

type registerInput struct {
	Named
	protocol.Registration
}

type versionInput struct {
	Named
	Version int `json:"version,omitzero" minimum:"1" maximum:"2147483647"`
}

type listInput struct {
	op.Namespaced
	op.Paging
	Version int `json:"version,omitzero" minimum:"1" maximum:"2147483647"`
}

// DeletedHandler lists what a deletion removed.
type DeletedHandler struct {
	Name     string `json:"name"`
	Versions []int  `json:"versions" doc:"Empty if there was nothing to delete."`
}

func (s *Service) register(ctx context.Context, c *op.Call, in registerInput) (Handler, error) {
	h := Complete(c.Namespace, in.Handler, in.Registration)
	if err := s.accept(c.Tenant, h); err != nil {
		return h, err
	}
	err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		// The row comes back with its old schemas, and stays locked while they are compared.
		var input, output json.RawMessage
		err := tx.QueryRow(ctx, `
			INSERT INTO handlers (tenant, `+columns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, now(), now())
			ON CONFLICT (tenant, namespace, name, version) DO UPDATE SET
				description = $5, retry = $8, lease_seconds = $9, mcp = $10, workflow = $11, updated_at = now(),
				input_schema = CASE WHEN $12 THEN $6 ELSE handlers.input_schema END,
				output_schema = CASE WHEN $12 THEN $7 ELSE handlers.output_schema END
			RETURNING input_schema, output_schema, created_at, updated_at`,
			c.Tenant, h.Namespace, h.Name, h.Version, h.Description, h.InputSchema, h.OutputSchema, h.Retry, h.LeaseSeconds, h.MCP, h.Workflow, s.Replace,
		).Scan(&input, &output, &h.CreatedAt, &h.UpdatedAt)
		if err != nil {
			return err
		}
		const changed = "handler %q version %d already has another %s schema: raise its version"
		if !bytes.Equal(op.Hash(input), op.Hash(h.InputSchema)) {
			return problem.Conflict("handler_conflict", changed, h.Name, h.Version, "input")
		}
		if !bytes.Equal(op.Hash(output), op.Hash(h.OutputSchema)) {
			return problem.Conflict("handler_conflict", changed, h.Name, h.Version, "output")
		}
		return nil
	})
	if err != nil {
		return h, err
	}
	return s.withPolling(ctx, c.Tenant, h)
}

func (s *Service) accept(tenant string, h Handler) error {
	if strings.HasPrefix(h.Name, "tenure") {
		return problem.Invalid("handler", `names that begin with "tenure" are reserved`)
	}
	if h.Retry.MaxSeconds < h.Retry.InitialSeconds {
		return problem.Invalid("retry.max_seconds", "is below initial_seconds")
	}
	for location, document := range map[string][]byte{"input_schema": h.InputSchema, "output_schema": h.OutputSchema} {
		if document == nil {
			continue
		}
		if err := s.schemas.Accept(location, document); err != nil {
			return err
		}
	}
	if h.MCP && h.InputSchema != nil {
		if err := userschema.AcceptToolInput("input_schema", h.InputSchema); err != nil {
			return err
		}
	}
	return s.Allowed(tenant, h)
}

func (s *Service) get(ctx context.Context, c *op.Call, in versionInput) (Handler, error) {
	h, err := s.Find(ctx, s.db, c.Tenant, c.Namespace, in.Handler, in.Version)
	if err != nil {
		return h, err
	}
	return s.withPolling(ctx, c.Tenant, h)
}

func (s *Service) withPolling(ctx context.Context, tenant string, h Handler) (Handler, error) {
	one := []Handler{h}
	err := s.markPolling(ctx, tenant, one)
	return one[0], err
}

func (s *Service) list(ctx context.Context, c *op.Call, in listInput) (op.Page[Handler], error) {
	scopes := slices.Concat(c.Scopes(authz.RunRead), c.Scopes(authz.RunStart), c.Scopes(authz.RunWork))
	page, err := s.List(ctx, c.Tenant, Filter{Scopes: scopes, Namespace: c.Namespace, Version: in.Version}, in.Paging)
	if err != nil {
		return page, err
	}
	return page, s.markPolling(ctx, c.Tenant, page.Items)
}

func (s *Service) delete(ctx context.Context, c *op.Call, in versionInput) (DeletedHandler, error) {
	rows, _ := s.db.Query(ctx, `
		DELETE FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = $3 AND $4 IN (0, version) RETURNING version`,
		c.Tenant, c.Namespace, in.Handler, in.Version)
	versions, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if _, builtIn := s.BuiltIn[in.Handler]; err == nil && builtIn && len(versions) == 0 {
		err = problem.Conflict("handler_conflict", "handler %q is built in, and goes only with the server's --examples", in.Handler)
	}
	slices.Sort(versions)
	return DeletedHandler{in.Handler, versions}, err
}
