// Package relevance measures searches against judgements of what they should find.
//
// Every query counts in the means, also one that finds nothing.
package relevance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/search"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/jobs"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Service evaluates searches.
type Service struct {
	Search *search.Service
	Runs   *runs.Service
}

// Operations declares the evaluation route.
func (s *Service) Operations() []*op.Operation {
	return op.Group("retrieval", op.Define(op.Spec{
		ID: "evaluate_retrieval", Route: "POST /v1/collections/{collection}/evaluate", Status: http.StatusAccepted,
		Needs: authz.RecordsRead, Effect: op.Keyed, MCP: op.Task,
		Summary:     "Measure one or two search settings against relevance judgements.",
		Description: "The run's result is {k, unknown_ids, settings: [{name, ndcg, recall, mrr, queries: [{id, ndcg, recall, mrr}]}]}.",
	}, collections.On(s.Search.Service, s.start)))
}

// Jobs returns the handler of evaluations.
func (s *Service) Jobs(r *op.Registry) []tenure.Handler {
	return []tenure.Handler{jobs.Handle(r, job, s.run)}
}

// JudgedQuery is a query and what it should find.
type JudgedQuery struct {
	ID string `json:"id" minLength:"1" maxBytes:"256"`
	search.Question
	Judgements map[string]int `json:"judgements" maxProperties:"10000" doc:"Grades by id. Above 0 is relevant, and higher is more so."`
}

// SearchSetting is one way to search.
type SearchSetting struct {
	Name string `json:"name,omitzero" maxBytes:"256" doc:"For the result; the mode if omitted."`
	search.Method
}

// Evaluation is what to measure.
type Evaluation struct {
	Queries  []JudgedQuery   `json:"queries" is:"batch" minItems:"1"`
	Settings []SearchSetting `json:"settings,omitzero" minItems:"1" maxItems:"2" doc:"The default search if omitted."`
	K        int             `json:"k,omitzero" minimum:"1" maximum:"500" doc:"How many results count, 10 if omitted."`
	Judged   string          `json:"judged,omitzero" enum:"documents,records" doc:"What the judgements name. With documents, the default, a chunk stands for its document, once."`
}

func (e Evaluation) settings() []SearchSetting {
	if e.Settings == nil {
		return []SearchSetting{{}}
	}
	return e.Settings
}

func (e Evaluation) check(c collections.Collection) error {
	for i, setting := range e.Settings {
		if err := setting.Filter.Check(fmt.Sprintf("settings[%d].filter", i)); err != nil {
			return err
		}
	}
	first := map[string]int{}
	for i, q := range e.Queries {
		at := fmt.Sprintf("queries[%d].", i)
		if j, twice := first[q.ID]; twice {
			return problem.Invalid(at+"id", "%q is also the id of queries[%d]", q.ID, j)
		}
		first[q.ID] = i
		if !slices.ContainsFunc(slices.Collect(maps.Values(q.Judgements)), func(grade int) bool { return grade > 0 }) {
			return problem.Invalid(at+"judgements", "has no grade above 0, so the query cannot be scored: leave it out")
		}
		for _, setting := range e.settings() {
			if _, err := setting.ModeFor(c, at, q.Question); err != nil {
				return err
			}
		}
	}
	return nil
}

type evaluateInput struct {
	collections.Ref
	Evaluation
}

type order struct {
	collections.Target
	Evaluation
}

var job = jobs.Kind[order]{Name: "tenure.evaluate_retrieval", Needs: authz.RecordsRead}

func (s *Service) start(ctx context.Context, call *op.Call, c collections.Collection, in evaluateInput) (runs.Run, error) {
	return s.Runs.StartJob(ctx, call, func(pgx.Tx) (runs.Job, error) { return job.Job(order{c.Target(), in.Evaluation}), in.check(c) })
}

type report struct {
	K int `json:"k"`
	// UnknownIDs counts the judged ids that the collection lacks, which no search can find.
	UnknownIDs int             `json:"unknown_ids"`
	Settings   []settingReport `json:"settings"`
}

type settingReport struct {
	Name string `json:"name"`
	metrics
	Queries []queryReport `json:"queries"`
}

type queryReport struct {
	ID string `json:"id"`
	metrics
}

const queriesAStep = 25

func (s *Service) run(ctx *tenure.Context, origin runs.Origin, o order) (out report, err error) {
	c, err := o.Find(ctx, s.Search.DB, origin.Tenant, origin.Namespace)
	if err != nil {
		return out, err
	}
	o.K = cmp.Or(o.K, 10)
	out.K = o.K
	count := float64(len(o.Queries))
	for i, setting := range o.settings() {
		mode, _ := setting.ModeFor(c, "", o.Queries[0].Question)
		r := settingReport{Name: cmp.Or(setting.Name, mode)}
		for queries := range slices.Chunk(o.Queries, queriesAStep) {
			scored, err := tenure.Step(ctx, fmt.Sprintf("setting-%d-from-%d", i, len(r.Queries)), func(ctx context.Context) ([]queryReport, error) {
				return s.score(ctx, c, o.Evaluation, setting.Method, queries)
			})
			if err != nil {
				return out, c.Explain(err)
			}
			r.Queries = append(r.Queries, scored...)
			tenure.Progress(ctx, (float64(i)+float64(len(r.Queries))/count)/float64(len(o.settings())),
				fmt.Sprintf("%s: %d of %d queries", r.Name, len(r.Queries), len(o.Queries)))
		}
		for _, q := range r.Queries {
			r.metrics = metrics{r.NDCG + q.NDCG, r.Recall + q.Recall, r.MRR + q.MRR}
		}
		r.metrics = metrics{r.NDCG / count, r.Recall / count, r.MRR / count}
		out.Settings = append(out.Settings, r)
	}
	out.UnknownIDs, err = s.unknown(ctx, c, o.Evaluation)
	return out, c.Explain(err)
}

func (s *Service) score(ctx context.Context, c collections.Collection, e Evaluation, m search.Method, queries []JudgedQuery) (scored []queryReport, _ error) {
	const deepest = 5000
	for _, q := range queries {
		var ranking []string
		// Many chunks may be of one document, so k documents can take a deeper search.
		for depth, more := e.K, true; more; depth *= 4 {
			ranked, err := s.Search.Rank(ctx, c, q.Question, m, min(depth, deepest))
			if err != nil {
				return nil, err
			}
			ranking = nil
			seen := map[string]bool{}
			for _, r := range ranked {
				if e.Judged != "records" {
					r.ID = r.Document
				}
				if !seen[r.ID] {
					seen[r.ID], ranking = true, append(ranking, r.ID)
				}
			}
			more = len(ranking) < e.K && len(ranked) == depth
		}
		scored = append(scored, queryReport{q.ID, measure(ranking, q.Judgements, e.K)})
	}
	return scored, nil
}

func (s *Service) unknown(ctx context.Context, c collections.Collection, e Evaluation) (count int, err error) {
	var ids []string
	for _, q := range e.Queries {
		ids = slices.AppendSeq(ids, maps.Keys(q.Judgements))
	}
	err = s.Search.DB.QueryRow(ctx, fmt.Sprintf(`
		SELECT count(DISTINCT judged) FROM unnest($1::text[]) judged
		WHERE NOT EXISTS (SELECT FROM %[1]s WHERE id = judged AND ($2 OR document_id IS NULL))
			AND NOT EXISTS (SELECT FROM %[1]s WHERE document_id = judged AND NOT $2)`, c.Records()), ids, e.Judged == "records").Scan(&count)
	return count, err
}
