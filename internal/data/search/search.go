// Package search ranks the records of a collection by BM25, by vector, or by both.
//
// A filter applies before the limit, so a search returns as many records as were
// asked for whenever that many match. A higher score is always better.
package search

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/filter"
	"github.com/tenure/tenure/internal/data/providers"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Service searches collections.
type Service struct{ *collections.Service }

// Operations declares the search route.
func (s *Service) Operations() []*op.Operation {
	return op.Group("retrieval", op.Define(op.Spec{
		ID: "search_records", Route: "POST /v1/collections/{collection}/search", Timeout: providers.CallTimeout,
		Needs: authz.RecordsRead, Effect: op.Read, Traced: true, MCP: op.Tool,
		Summary: "Find the records of a collection that best match a query, best first.",
	}, collections.OnCached(s.Service, s.search)))
}

// The modes.
const (
	Lexical = "lexical"
	Vector  = "vector"
	Hybrid  = "hybrid"
)

// Question is what to look for.
type Question struct {
	Query  string    `json:"query,omitzero" is:"nonblank" maxBytes:"8192" doc:"Plain words. A record need not have them all."`
	Vector []float32 `json:"vector,omitzero" maxItems:"4096" doc:"If omitted, the collection's embedding of the query."`
}

// Method is how to look.
type Method struct {
	Mode   string               `json:"mode,omitzero" enum:"lexical,vector,hybrid" doc:"If omitted, all that the request and the collection allow."`
	Filter *filter.RecordFilter `json:"filter,omitzero"`
	Exact  bool                 `json:"exact,omitzero" doc:"Compare every vector, instead of using the approximate index."`
}

// Costly reports whether the search has a large filter.
func (m Method) Costly() bool { return m.Filter.Large() }

// ModeFor returns the mode of a search, or why it cannot be made. at precedes the names of the question's fields.
func (m Method) ModeFor(c collections.Collection, at string, q Question) (string, error) {
	words, vector := q.Query != "", q.Vector != nil || (q.Query != "" && c.Embedding != nil)
	if q.Vector != nil {
		if err := c.CheckVector(at+"vector", q.Vector); err != nil {
			return "", err
		}
	}
	switch {
	case !words && (!vector || m.Mode == Lexical || m.Mode == Hybrid):
		return "", problem.Invalid(at+"query", "is required")
	case !vector && (m.Mode == Vector || m.Mode == Hybrid):
		return "", problem.Invalid(at+"vector", "is required in mode %s, as collection %q has no embedding", m.Mode, c.Name)
	case m.Mode != "":
		return m.Mode, nil
	case words && vector:
		return Hybrid, nil
	case words:
		return Lexical, nil
	}
	return Vector, nil
}

// Ranked is a record's place in a search.
type Ranked struct {
	ID string
	// Document is the record's own id unless it is a chunk.
	Document string
	Score    float64
	// content is set if it came with the ranking.
	content *records.Content
}

const rankedColumns = `id, coalesce(document_id, id)`

func best(ranked []Ranked, limit int) []Ranked {
	slices.SortFunc(ranked, func(a, b Ranked) int { return cmp.Or(cmp.Compare(b.Score, a.Score), strings.Compare(a.ID, b.ID)) })
	return ranked[:min(len(ranked), limit)]
}

// searcher is one search.
type searcher struct {
	*Service
	Method
	c collections.Collection
	// contents asks for the records with their ranks, and vectors for their vectors too.
	contents, vectors bool
}

// Rank returns the best records.
func (s *Service) Rank(ctx context.Context, c collections.Collection, q Question, m Method, limit int) ([]Ranked, error) {
	return searcher{Service: s, Method: m, c: c}.rank(ctx, q, limit)
}

func (s searcher) rank(ctx context.Context, q Question, limit int) ([]Ranked, error) {
	mode, err := s.ModeFor(s.c, "", q)
	if err == nil {
		err = s.Filter.Check("filter")
	}
	switch {
	case err != nil:
		return nil, err
	case mode == Lexical:
		return s.byWords(ctx, q.Query, limit)
	case q.Vector == nil:
		vectors, err := s.Embed(ctx, s.c, []string{q.Query})
		if err != nil {
			return nil, err
		}
		q.Vector = vectors[0]
	}
	if mode == Vector {
		return s.byVector(ctx, q.Vector, limit)
	}
	s.contents = false // Most of the candidates will not be returned.
	depth := max(limit, 100)
	words, err := s.byWords(ctx, q.Query, depth)
	if err != nil {
		return nil, err
	}
	near, err := s.byVector(ctx, q.Vector, depth)
	return best(fuse(words, near), limit), err
}

// fuse is reciprocal rank fusion, which needs no common scale for the scores.
func fuse(rankings ...[]Ranked) (fused []Ranked) {
	const damping = 60
	place := map[string]int{}
	for _, ranking := range rankings {
		for i, r := range ranking {
			if _, seen := place[r.ID]; !seen {
				place[r.ID], fused = len(fused), append(fused, Ranked{ID: r.ID, Document: r.Document})
			}
			fused[place[r.ID]].Score += 1 / float64(damping+i+1)
		}
	}
	return fused
}

// ranking runs a ranking query, given its SQL from the score onwards. It applies the settings, which
// are name and value pairs, in the same round trip. A filtered query is planned for each call, since
// its values decide which index helps. Any other uses a cached plan.
func (s searcher) ranking(ctx context.Context, settings []string, rest string, args postgres.Args) (ranked []Ranked, err error) {
	plans := "force_generic_plan"
	if s.Filter != nil {
		plans = "force_custom_plan"
	}
	var calls []string
	var values postgres.Args
	for pair := range slices.Chunk(append(settings, "jit", "off", "plan_cache_mode", plans), 2) {
		calls = append(calls, "set_config('"+pair[0]+"', "+values.Add(pair[1])+", true)")
	}
	var batch pgx.Batch
	batch.Queue("SELECT "+strings.Join(calls, ", "), values...)
	columns := rankedColumns
	if s.contents {
		columns = records.Columns(s.vectors)
	}
	batch.Queue("SELECT "+columns+", "+rest, args...).Query(func(rows pgx.Rows) (err error) {
		ranked, err = pgx.CollectRows(rows, s.scanRanked)
		return err
	})
	err = s.DB.SendBatch(ctx, &batch).Close()
	return ranked, err
}

func (s searcher) scanRanked(row pgx.CollectableRow) (r Ranked, err error) {
	if !s.contents {
		err = row.Scan(&r.ID, &r.Document, &r.Score)
		return r, err
	}
	record, err := records.Scan(row, &r.Score)
	r.ID, r.content = record.ID, &record.Content
	return r, err
}

// SearchHit is a record that a search found.
type SearchHit struct { //nolint:revive // The name is a model's in the contract.
	ID    string  `json:"id"`
	Score float32 `json:"score" doc:"Higher is better. Comparable only inside one answer."`
	records.Content
}

// Find returns the best records with their contents.
func (s *Service) Find(ctx context.Context, c collections.Collection, q Question, m Method, limit int, vectors bool) (hits []SearchHit, err error) {
	// A hundred records cannot be too large together, and come with the ranking to save a round trip.
	ranked, err := searcher{s, m, c, limit <= 100, vectors}.rank(ctx, q, limit)
	if err != nil {
		return nil, err
	}
	var unread []string
	for _, r := range ranked {
		if r.content == nil {
			unread = append(unread, r.ID)
		}
	}
	// The filter applies again, for a record that has changed since it was ranked.
	found, err := records.Load(ctx, s.DB, c, unread, m.Filter, vectors)
	for _, r := range ranked {
		if record, ok := found[r.ID]; ok || r.content != nil {
			hits = append(hits, SearchHit{r.ID, float32(r.Score), *cmp.Or(r.content, &record.Content)})
		}
	}
	return hits, err
}

type searchInput struct {
	collections.Ref
	Question
	Method
	Limit int `json:"limit,omitzero" minimum:"1" maximum:"500" doc:"10 if omitted."`
	records.Including
}

// SearchHits answers a search, best first.
type SearchHits struct { //nolint:revive // The name is a model's in the contract.
	Items []SearchHit `json:"items"`
}

func (s *Service) search(ctx context.Context, _ *op.Call, c collections.Collection, in searchInput) (SearchHits, error) {
	hits, err := s.Find(ctx, c, in.Question, in.Method, cmp.Or(in.Limit, 10), in.IncludeVectors)
	return SearchHits{hits}, err
}
