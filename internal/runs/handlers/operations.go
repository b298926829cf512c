package handlers

import (
	"context"
	"slices"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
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

func (s *Service) get(ctx context.Context, c *op.Call, in versionInput) (Handler, error) {
	h, err := s.Find(ctx, s.db, c.Tenant, c.Namespace, in.Handler, in.Version)
	if err != nil {
		return h, err
	}
	return s.withLoad(ctx, c.Tenant, h)
}

func (s *Service) withLoad(ctx context.Context, tenant string, h Handler) (Handler, error) {
	one := []Handler{h}
	err := s.markLoad(ctx, tenant, one)
	return one[0], err
}

func (s *Service) list(ctx context.Context, c *op.Call, in listInput) (op.Page[Handler], error) {
	scopes := slices.Concat(c.Scopes(authz.RunRead), c.Scopes(authz.RunStart), c.Scopes(authz.RunWork))
	page, err := s.List(ctx, c.Tenant, Filter{Scopes: scopes, Namespace: c.Namespace, Version: in.Version}, in.Paging)
	if err != nil {
		return page, err
	}
	return page, s.markLoad(ctx, c.Tenant, page.Items)
}
