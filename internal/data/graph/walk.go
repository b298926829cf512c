package graph

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/filter"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// GraphWalk bounds a walk.
type GraphWalk struct { //nolint:revive // The name is a model's in the contract.
	Depth     int      `json:"depth,omitzero" minimum:"1" maximum:"16" doc:"The most edges from a start, 1 if omitted."`
	EdgeTypes []string `json:"edge_types,omitzero" minItems:"1" maxItems:"100" maxBytes:"128" doc:"All if omitted."`
	Direction string   `json:"direction,omitzero" enum:"out,in,both" doc:"out, from source to target, if omitted."`
	Limit     int      `json:"limit,omitzero" minimum:"1" maximum:"500" doc:"The most records to reach beyond the starts, 50 if omitted."`
}

// maxEdges ends a walk in a dense graph, where many edges lead to few records.
const maxEdges = 5000

// GraphNode is a record that a walk reached.
type GraphNode struct { //nolint:revive // The name is a model's in the contract.
	ID    string   `json:"id"`
	Depth int      `json:"depth" doc:"0 for a start."`
	Via   *EdgeRef `json:"via,omitzero" doc:"The edge that first led here."`
	records.Content
}

// Traversal is the outcome of a walk.
type Traversal struct {
	Nodes     []GraphNode `json:"nodes" doc:"Each once, nearest first."`
	Edges     []Edge      `json:"edges" doc:"Those that were followed."`
	Truncated bool        `json:"truncated" doc:"Whether the limit, or 5,000 edges, ended the walk before its depth."`
}

// Walk goes breadth first from distinct records, and only through records that pass the filter.
func (s *Service) Walk(ctx context.Context, c collections.Collection, starts []string, w GraphWalk, f *filter.RecordFilter) (t Traversal, err error) {
	ids := slices.Clone(starts)
	reached, followed := map[string]GraphNode{}, map[EdgeRef]bool{}
	for _, id := range starts {
		reached[id] = GraphNode{ID: id}
	}
	room, budget := len(starts)+cmp.Or(w.Limit, 50), maxEdges
	for depth, frontier := 1, starts; depth <= cmp.Or(w.Depth, 1) && len(frontier) > 0 && !t.Truncated; depth++ {
		steps, err := s.steps(ctx, c, frontier, w, f, budget+1)
		if err != nil {
			return t, err
		}
		t.Truncated = len(steps) > budget
		steps = steps[:min(len(steps), budget)]
		known := len(ids)
		for _, step := range steps {
			if _, seen := reached[step.to]; !seen && len(ids) == room {
				t.Truncated = true
				continue
			} else if !seen {
				reached[step.to], ids = GraphNode{ID: step.to, Depth: depth, Via: &step.EdgeRef}, append(ids, step.to)
			}
			if !followed[step.EdgeRef] {
				followed[step.EdgeRef], t.Edges = true, append(t.Edges, step.Edge)
			}
		}
		frontier, budget = ids[known:], budget-len(steps)
	}
	found, err := records.Load(ctx, s.DB, c, ids, nil, false)
	for _, id := range ids {
		if record, ok := found[id]; ok {
			node := reached[id]
			node.Content = record.Content
			t.Nodes = append(t.Nodes, node)
		}
	}
	return t, err
}

type step struct {
	Edge
	to string
}

// steps returns the edges that leave the frontier, in its order.
func (s *Service) steps(ctx context.Context, c collections.Collection, frontier []string, w GraphWalk, f *filter.RecordFilter, limit int) ([]step, error) {
	args := postgres.Args{c.ID, frontier, w.EdgeTypes, limit}
	where, err := f.SQL("filter", &args)
	if err != nil {
		return nil, err
	}
	var ways []string
	way := func(from, to string) {
		ways = append(ways, fmt.Sprintf(`(
			SELECT %[3]s, %[2]s FROM edges
			WHERE collection_id = $1 AND %[1]s = here AND ($3::text[] IS NULL OR type = ANY ($3)) AND EXISTS (SELECT FROM %[4]s WHERE id = %[2]s AND %[5]s)
			ORDER BY type, edges.%[2]s LIMIT $4)`, from, to, edgeColumns, c.Records(), where))
	}
	if w.Direction != "in" {
		way("source", "target")
	}
	if w.Direction == "in" || w.Direction == "both" {
		way("target", "source")
	}
	rows, _ := s.DB.Query(ctx, `SELECT e.* FROM unnest($2::text[]) here, LATERAL (`+strings.Join(ways, " UNION ALL ")+`) e LIMIT $4`, args...)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (s step, err error) {
		err = row.Scan(append(s.fields(), &s.to)...)
		return s, err
	})
}

type traverseInput struct {
	collections.Ref
	Start []string `json:"start" minItems:"1" maxItems:"500" maxBytes:"512" doc:"Records' ids."`
	GraphWalk
	Filter *filter.RecordFilter `json:"filter,omitzero" doc:"Reach only records that pass it."`
}

func (in traverseInput) Costly() bool { return in.Filter.Large() }

func (s *Service) traverse(ctx context.Context, _ *op.Call, c collections.Collection, in traverseInput) (Traversal, error) {
	rows, _ := s.DB.Query(ctx, `SELECT id FROM `+c.Records()+` WHERE id = ANY ($1) ORDER BY array_position($1, id)`, in.Start)
	starts, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return Traversal{}, err
	}
	for _, id := range in.Start {
		if !slices.Contains(starts, id) {
			return Traversal{}, problem.NotFound("start: collection %q has no record %q", c.Name, id)
		}
	}
	return s.Walk(ctx, c, starts, in.GraphWalk, in.Filter)
}
