package ledger_test

import (
	"fmt"
	"maps"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
)

func TestMain(m *testing.M) { Main(m) }

const route = "POST /v1/ledger/"

// with returns a copy of o with the changes.
func with(o Object, changes ...Object) Object {
	o = maps.Clone(o)
	for _, c := range changes {
		maps.Copy(o, c)
	}
	return o
}

// Seven wins promote a procedure under aPolicy, and eight under fixedRule.
var (
	aPolicy = Object{
		"id": "policy", "algorithm": ledger.AnytimeBetting, "evaluator_id": "admin", "evaluation_contract": "exact-match",
		"qualification_trials": 500, "confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0,
		"max_cost_units": 10, "max_latency_ms": 1000, "max_failure_streak": 3,
	}
	fixedRule = Object{"algorithm": ledger.FixedBudget, "qualification_trials": 8}
	aContext  = Object{"id": "context", "task": "triage", "baseline_revision": "v1", "evaluation_contract": "exact-match"}
	aProposal = Object{"id": "p", "policy_id": "policy", "context_id": "context", "instructions": "Be brief.", "source_refs": []string{"tuning-set"}}

	loss       = Object{"baseline_utility": 1, "candidate_utility": 0}
	tie        = Object{"baseline_utility": 1}
	monitoring = Object{"phase": "Monitoring"}
)

// procedure is one procedure, as a client sees it.
type procedure struct {
	Client
	id, policy string
}

// propose registers a procedure under a policy of the same id: aPolicy with the changes.
func propose(c Client, id string, changes ...Object) procedure {
	c.T.Helper()
	c.Do(route+"policies", with(with(aPolicy, changes...), Object{"id": id})).Want(200)
	c.Do(route+"contexts", aContext).Want(200)
	return procedure{c, id, id}.sibling(id)
}

// sibling proposes another procedure under p's policy.
func (p procedure) sibling(id string, changes ...Object) procedure {
	p.T.Helper()
	p.Do(route+"procedures", with(with(aProposal, changes...), Object{"id": id, "policy_id": p.policy})).Want(200)
	return procedure{p.Client, id, p.policy}
}

func (p procedure) by(c Client) procedure { return procedure{c, p.id, p.policy} }

// submission is a win, unless the changes make it something else.
func (p procedure) submission(caseID string, changes ...Object) Object {
	return with(Object{
		"case_id": caseID, "phase": "Qualification", "policy_id": p.policy, "context_id": "context", "baseline_revision": "v1",
		"evidence_ref": "trace:" + caseID, "status": "complete",
		"baseline_utility": 0, "candidate_utility": 1, "candidate_cost_units": 1, "candidate_latency_ms": 1,
	}, changes...)
}

func (p procedure) series(prefix string, n int, changes ...Object) []Object {
	submissions := make([]Object, n)
	for i := range submissions {
		submissions[i] = p.submission(fmt.Sprint(prefix, i), changes...)
	}
	return submissions
}

// call sends the procedure's id and the fields to a route.
func (p procedure) call(path string, fields ...Object) Response {
	p.T.Helper()
	return p.Do(route+path, with(Object{"procedure_id": p.id}, fields...))
}

func (p procedure) admit(caseID string, changes ...Object) Response {
	p.T.Helper()
	return p.call("admissions", Object{"submission": p.submission(caseID, changes...)})
}

func (p procedure) batch(submissions []Object, fields ...Object) Response {
	p.T.Helper()
	return p.call("admissions/batch", append(fields, Object{"submissions": submissions})...)
}

var untilDecision = Object{"stop_at_decision": true}

func (p procedure) promote(changes ...Object) {
	p.T.Helper()
	p.batch(p.series("win", 100, changes...), untilDecision).Want(200)
	Equal(p.T, p.read().Text("state"), "Active")
}

func (p procedure) read() Response {
	p.T.Helper()
	return p.Do(route+"procedures/read", Object{"id": p.id}).Want(200)
}

// sound stops the test unless verify passes, on that many receipts.
func (p procedure) sound(receipts int) {
	p.T.Helper()
	Equal(p.T, p.call("verify").Want(200).Raw(""), fmt.Sprintf(`{"ok":true,"admissions":%d,"problems":[]}`, receipts))
}
