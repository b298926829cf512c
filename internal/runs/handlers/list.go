package handlers

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
)

// Filter picks some of a tenant's handlers.
type Filter struct {
	// Scopes are what the caller may see.
	Scopes []authz.Scope
	// Namespace is the one to list, or empty for all. Built-in handlers are then listed in the default one.
	Namespace string
	OnlyMCP   bool
	Version   int
	// OnlyHighest leaves out a version that has a higher one.
	OnlyHighest bool
}

type place struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Version   int32  `json:"version"`
}

func placeOf(h Handler) place { return place{h.Namespace, h.Name, int32(h.Version)} }

func (p place) compare(q place) int {
	return cmp.Or(cmp.Compare(p.Namespace, q.Namespace), cmp.Compare(p.Name, q.Name), cmp.Compare(p.Version, q.Version))
}

// List returns a page of handlers by namespace, name and version.
func (s *Service) List(ctx context.Context, tenant string, f Filter, paging op.Paging) (page op.Page[Handler], err error) {
	after := place{Namespace: f.Namespace}
	if err := paging.After(&after); err != nil {
		return page, err
	}
	var scopes []string
	for _, scope := range f.Scopes {
		scopes = append(scopes, scope.Namespace+"/"+scope.Handler)
	}
	rows, _ := s.db.Query(ctx, `
		SELECT `+columns+` FROM handlers h
		WHERE tenant = $1 AND (namespace, name, version) > ($2, $3, $4) AND $5 IN ('', namespace) AND (mcp OR NOT $6)
			AND $7 IN (0, version) AND $8::text[] && ARRAY['/', namespace || '/', '/' || name, namespace || '/' || name]::text[] COLLATE "default"
			AND NOT ($10 AND EXISTS (SELECT FROM handlers WHERE tenant = $1 AND namespace = h.namespace AND name = h.name AND version > h.version))
		ORDER BY namespace, name, version LIMIT $9`,
		tenant, after.Namespace, after.Name, after.Version, f.Namespace, f.OnlyMCP, f.Version, scopes, paging.Fetch(), f.OnlyHighest)
	list, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Handler])
	if err != nil {
		return page, err
	}
	builtIn, err := s.builtInAfter(ctx, tenant, f, after)
	if err != nil {
		return page, err
	}
	list = append(list, builtIn...)
	slices.SortFunc(list, func(a, b Handler) int { return placeOf(a).compare(placeOf(b)) })
	return op.PageOf(paging, list, placeOf)
}

func (s *Service) builtInAfter(ctx context.Context, tenant string, f Filter, after place) ([]Handler, error) {
	if len(s.BuiltIn) == 0 {
		return nil, nil
	}
	namespace := cmp.Or(f.Namespace, op.DefaultNamespace)
	rows, _ := s.db.Query(ctx, `SELECT name FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = ANY($3)`,
		tenant, namespace, slices.Collect(maps.Keys(s.BuiltIn)))
	shadowed, err := pgx.CollectRows(rows, pgx.RowTo[string])
	var list []Handler
	for name := range s.BuiltIn {
		h, _ := s.builtIn(namespace, name)
		visible := slices.ContainsFunc(f.Scopes, func(s authz.Scope) bool {
			return cmp.Or(s.Namespace, namespace) == namespace && cmp.Or(s.Handler, name) == name
		})
		wanted := (h.MCP || !f.OnlyMCP) && cmp.Or(f.Version, h.Version) == h.Version
		if visible && wanted && !slices.Contains(shadowed, name) && placeOf(h).compare(after) > 0 {
			list = append(list, h)
		}
	}
	return list, err
}
