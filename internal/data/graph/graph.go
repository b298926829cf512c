// Package graph keeps typed edges between the records of a collection, and walks them.
//
// An edge may be written before its records, and outlives them. Until both exist it
// dangles: it is counted, and no walk follows it.
package graph

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Service keeps edges.
type Service struct{ *collections.Service }

// Operations declares the graph routes.
func (s *Service) Operations() []*op.Operation {
	return op.Group("graph",
		op.Define(op.Spec{
			ID: "write_edges", Route: "POST /v1/collections/{collection}/edges",
			Needs: authz.RecordsWrite, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Add typed edges between records, or replace their metadata, all or none.",
		}, collections.On(s.Service, s.write)),
		op.Define(op.Spec{
			ID: "delete_edges", Route: "POST /v1/collections/{collection}/edges/delete",
			Needs: authz.RecordsWrite, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Delete edges.",
		}, collections.On(s.Service, s.delete)),
		op.Define(op.Spec{
			ID: "traverse_graph", Route: "POST /v1/collections/{collection}/traverse",
			Needs: authz.RecordsRead, Effect: op.Read, Traced: true, MCP: op.Tool,
			Summary: "Follow edges from some records, breadth first, and give the records reached.",
		}, collections.On(s.Service, s.traverse)),
		op.Define(op.Spec{
			ID: "get_graph", Route: "GET /v1/collections/{collection}/graph",
			Needs: authz.RecordsRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Count a collection's edges by type, and list those that lack a record.",
		}, collections.On(s.Service, s.describe)),
	)
}

// EdgeRef names an edge.
type EdgeRef struct {
	Source string `json:"source" minLength:"1" maxBytes:"512" doc:"A record's id."`
	Type   string `json:"type" minLength:"1" maxBytes:"128"`
	Target string `json:"target" minLength:"1" maxBytes:"512" doc:"A record's id."`
}

// Edge leads from one record to another.
type Edge struct {
	EdgeRef
	Metadata records.Metadata `json:"metadata,omitzero"`
}

const (
	maxMetadataBytes = 4 << 10
	edgeColumns      = `source, type, target, nullif(metadata::text, '{}')`
)

func (e *Edge) fields() []any { return []any{&e.Source, &e.Type, &e.Target, (*[]byte)(&e.Metadata)} }

// Check refuses an edge that cannot be stored. at precedes the names of its fields.
func (e Edge) Check(at string) error {
	if len(e.Metadata) > maxMetadataBytes {
		return problem.TooLarge(at+"metadata", len(e.Metadata), maxMetadataBytes)
	}
	return e.Metadata.Check(at + "metadata")
}

// arguments gives the collection, and then the edges as three arrays.
func arguments(c collections.Collection, count int, edge func(int) EdgeRef) []any {
	sources, types, targets := make([]string, count), make([]string, count), make([]string, count)
	for i := range count {
		e := edge(i)
		sources[i], types[i], targets[i] = e.Source, e.Type, e.Target
	}
	return []any{c.ID, sources, types, targets}
}

// Put stores edges that have passed Check, and counts them. If an edge is given twice, the later one wins.
func Put(ctx context.Context, db postgres.Querier, c collections.Collection, edges []Edge) (int64, error) {
	metadata := make([]string, len(edges))
	for i, e := range edges {
		metadata[i] = e.Metadata.Text()
	}
	written, err := db.Exec(ctx, `
		INSERT INTO edges (collection_id, source, type, target, metadata)
		SELECT DISTINCT ON (source, type, target) $1::bigint, source, type, target, metadata::json
		FROM unnest($2::text[], $3::text[], $4::text[], $5::text[]) WITH ORDINALITY AS given (source, type, target, metadata, place)
		ORDER BY source, type, target, place DESC
		ON CONFLICT (collection_id, source, type, target) DO UPDATE SET metadata = excluded.metadata`,
		append(arguments(c, len(edges), func(i int) EdgeRef { return edges[i].EdgeRef }), metadata)...)
	return written.RowsAffected(), err
}

// After returns the edges that follow one in their order, at most count of them.
func After(ctx context.Context, db postgres.Querier, c collections.Collection, after EdgeRef, count int) ([]Edge, error) {
	return list(ctx, db, c, "true", after, count)
}

func list(ctx context.Context, db postgres.Querier, c collections.Collection, where string, after EdgeRef, count int) ([]Edge, error) {
	rows, _ := db.Query(ctx, `
		SELECT `+edgeColumns+` FROM edges WHERE collection_id = $1 AND (source, type, target) > ($2, $3, $4) AND `+where+`
		ORDER BY source, type, target LIMIT $5`, c.ID, after.Source, after.Type, after.Target, count)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (e Edge, err error) {
		err = row.Scan(e.fields()...)
		return e, err
	})
}

type writeInput struct {
	collections.Ref
	Edges []Edge `json:"edges" is:"batch" minItems:"1"`
}

// WrittenEdges answers a batch of edges.
type WrittenEdges struct {
	Written int64 `json:"written" doc:"How many distinct edges the batch had."`
}

func (s *Service) write(ctx context.Context, _ *op.Call, c collections.Collection, in writeInput) (out WrittenEdges, err error) {
	for i, e := range in.Edges {
		if err := e.Check(fmt.Sprintf("edges[%d].", i)); err != nil {
			return out, err
		}
	}
	out.Written, err = Put(ctx, s.DB, c, in.Edges)
	return out, err
}

type deleteInput struct {
	collections.Ref
	Edges []EdgeRef `json:"edges" is:"batch" minItems:"1"`
}

func (s *Service) delete(ctx context.Context, _ *op.Call, c collections.Collection, in deleteInput) (op.Deletion, error) {
	deleted, err := s.DB.Exec(ctx, `
		DELETE FROM edges WHERE collection_id = $1 AND (source, type, target) IN (SELECT * FROM unnest($2::text[], $3::text[], $4::text[]))`,
		arguments(c, len(in.Edges), func(i int) EdgeRef { return in.Edges[i] })...)
	return op.Deletion{Deleted: deleted.RowsAffected()}, err
}

type describeInput struct {
	collections.Ref
	op.Paging
}

// GraphSummary describes a collection's edges.
type GraphSummary struct { //nolint:revive // The name is a model's in the contract.
	Edges         int64            `json:"edges"`
	EdgeTypes     map[string]int64 `json:"edge_types" doc:"The edges of each type, for the 500 commonest."`
	DanglingEdges int64            `json:"dangling_edges" doc:"How many lack the record at either end."`
	Dangling      op.Page[Edge]    `json:"dangling"`
}

func (s *Service) describe(ctx context.Context, _ *op.Call, c collections.Collection, in describeInput) (g GraphSummary, err error) {
	var after EdgeRef
	if err := in.After(&after); err != nil {
		return g, err
	}
	dangles := fmt.Sprintf(`NOT (EXISTS (SELECT FROM %[1]s WHERE id = source) AND EXISTS (SELECT FROM %[1]s WHERE id = target))`, c.Records())
	err = s.DB.QueryRow(ctx, `
		WITH types AS (SELECT type, count(*), count(*) FILTER (WHERE `+dangles+`) AS dangling FROM edges WHERE collection_id = $1 GROUP BY type)
		SELECT coalesce(sum(count), 0)::bigint, coalesce(sum(dangling), 0)::bigint,
			(SELECT json_object_agg(type, count) FROM (SELECT * FROM types ORDER BY count DESC, type LIMIT 500) commonest)
		FROM types`, c.ID).Scan(&g.Edges, &g.DanglingEdges, &g.EdgeTypes)
	if err != nil || g.DanglingEdges == 0 {
		return g, err
	}
	found, err := list(ctx, s.DB, c, dangles, after, in.Fetch())
	if err == nil {
		g.Dangling, err = op.PageOf(in.Paging, found, func(e Edge) EdgeRef { return e.EdgeRef })
	}
	return g, err
}
