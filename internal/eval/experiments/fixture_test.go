package experiments_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
	tenure "github.com/tenure/tenure/sdk/go"
)

func TestMain(m *testing.M) { Main(m) }

const route = "POST /v1/ledger/"

// lab is an installation with procedure "p", which seven wins promote.
type lab struct {
	*Stack
	t *testing.T
}

func newLab(s *Stack, policy Object) lab {
	terms := Object{
		"id": "policy", "algorithm": ledger.AnytimeBetting, "evaluator_id": "admin", "evaluation_contract": "score",
		"qualification_trials": 500, "confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0,
		"max_cost_units": 10, "max_latency_ms": 600_000, "max_failure_streak": 3,
	}
	maps.Copy(terms, policy)
	s.Do(route+"policies", terms).Want(200)
	s.Do(route+"contexts", Object{"id": "context", "task": "triage", "baseline_revision": "v1", "evaluation_contract": "score"}).Want(200)
	l := lab{s, s.T.(*testing.T)}
	l.propose("p")
	return l
}

func (l lab) propose(id string) {
	l.Do(route+"procedures", Object{"id": id, "policy_id": "policy", "context_id": "context", "instructions": "Be brief.", "source_refs": []string{"none"}}).Want(200)
}

// ordered returns n case ids in the order in which they will be admitted.
func ordered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	ledger.SortCases("context", ids, func(id string) string { return id })
	return ids
}

// casesOf returns a case for each letter, W for a win, L for a loss and T for a tie, to be admitted
// in that order and listed in the reverse. A case's input is the utility of each arm.
func casesOf(prefix, letters string) []Object {
	var cases []Object
	for i, id := range slices.Backward(ordered(prefix, len(letters))) {
		utilities := map[byte][2]int{'W': {0, 1}, 'L': {1, 0}, 'T': {1, 1}}[letters[i]]
		cases = append(cases, Object{"id": id, "input": Object{"baseline": utilities[0], "candidate": utilities[1]}})
	}
	return cases
}

type trial struct {
	CaseID           string                     `json:"case_id"`
	Input            map[string]json.RawMessage `json:"input"`
	Arm              string                     `json:"arm"`
	BaselineRevision string                     `json:"baseline_revision"`
	Instructions     *string                    `json:"instructions"`
}

func (t trial) score() Object {
	return Object{"utility": t.Input[t.Arm], "cost_units": 1, "latency_ms": 5}
}

// serve runs handler "agent", which scores a case as its input says once before has returned.
func (l lab) serve(before func(*tenure.Context, trial) error) {
	l.ServeWith(tenure.Worker{Concurrency: 32}, tenure.NewHandler("agent", tenure.Options{}, func(ctx *tenure.Context, in trial) (Object, error) {
		if before != nil {
			return in.score(), before(ctx, in)
		}
		return in.score(), nil
	}))
}

func request(cases []Object, fields ...Object) Object {
	body := Object{"procedure_id": "p", "handler": "agent", "cases": cases}
	for _, f := range fields {
		maps.Copy(body, f)
	}
	return body
}

func (l lab) start(cases []Object, fields ...Object) string {
	l.t.Helper()
	return l.Do(route+"experiments", request(cases, fields...)).Want(202).Text("id")
}

// finish waits for an experiment, and returns its procedure's state and the cases used, saved and skipped.
func (l lab) finish(id string) string {
	l.t.Helper()
	run := l.Ended(id, "succeeded")
	return fmt.Sprint(run.Text("result.procedure.state"), " ", run.Raw("result.cases_used"), " ", run.Raw("result.cases_saved"), " ", run.Raw("result.cases_skipped"))
}

func (l lab) receipts(procedure string) Response {
	l.t.Helper()
	return l.Do(route+"admissions/query", Object{"procedure_id": procedure, "limit": 500}).Want(200)
}

func (l lab) children(id, filter string) []string {
	l.t.Helper()
	return l.Do("GET /v1/runs?limit=500&parent_id="+id+filter, nil).Want(200).Each("items", "id")
}

// matchesDirectAdmission submits the cases to another procedure in order, and compares the receipts.
func (l lab) matchesDirectAdmission(cases []Object) {
	l.t.Helper()
	l.propose("direct")
	var submissions []Object
	for _, c := range slices.Backward(cases) {
		utilities := c["input"].(Object)
		submissions = append(submissions, Object{
			"case_id": c["id"], "phase": "Qualification", "policy_id": "policy", "context_id": "context", "baseline_revision": "v1",
			"evidence_ref": fmt.Sprint("case:", c["id"]), "status": "complete", "candidate_cost_units": 1, "candidate_latency_ms": 5,
			"baseline_utility": utilities["baseline"], "candidate_utility": utilities["candidate"],
		})
	}
	l.Do(route+"admissions/batch", Object{"procedure_id": "direct", "submissions": submissions, "stop_at_decision": true}).Want(200)
	got, want := l.receipts("p"), l.receipts("direct")
	for _, field := range []string{
		"actor", "outcome", "state_after", "evaluation",
		"submission.case_id", "submission.evidence_ref", "submission.candidate_cost_units", "submission.candidate_latency_ms",
	} {
		Equal(l.t, got.Each("items", field), want.Each("items", field))
	}
	Equal(l.t, l.Do(route+"verify", Object{"procedure_id": "p"}).Raw("ok"), "true")
}
