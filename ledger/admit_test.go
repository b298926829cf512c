package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// unaccepted is the table of outcomes, in its order of precedence.
var unaccepted = []struct {
	change          Object
	outcome, reason string
}{
	{Object{"policy_id": "other"}, "rejected", "contract_mismatch"},
	{Object{"context_id": "other"}, "rejected", "contract_mismatch"},
	{Object{"baseline_revision": "v1 "}, "rejected", "contract_mismatch"},
	{Object{"status": "rejected"}, "rejected", "evaluator_rejected"},
	{Object{"status": "incomplete"}, "incomplete", "incomplete_evidence"},
	{Object{"status": "cancelled"}, "cancelled", "evaluator_reported_cancelled"},
	{Object{"status": "pending_or_unknown"}, "pending_or_unknown", "outcome_unknown"},
	{Object{"candidate_cost_units": nil}, "unknown_consumption", "consumption_unknown"},
	{Object{"candidate_latency_ms": nil}, "unknown_consumption", "consumption_unknown"},
	{Object{"baseline_utility": nil}, "incomplete", "utility_unknown"},
	{Object{"candidate_utility": nil}, "incomplete", "utility_unknown"},
	{Object{"baseline_utility": -0.001}, "rejected", "utility_out_of_range"},
	{Object{"candidate_utility": 1e308}, "rejected", "utility_out_of_range"},
	{Object{"evidence_ref": "tuning-set"}, "rejected", "evidence_reused"},
}

func ruled(r Response, outcome, reason string) {
	r.T.Helper()
	r.Want(200)
	Equal(r.T, r.Text("outcome")+" "+r.Text("reason"), outcome+" "+reason)
	Equal(r.T, r.Raw("evaluation") != "null", outcome == "accepted")
}

func TestEachOutcomeHasItsReason(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	for i, row := range unaccepted {
		ruled(p.admit(fmt.Sprint("alone", i), row.change), row.outcome, row.reason)
		// With the faults of all later rows too, and the wrong phase, the first row still wins.
		faults := monitoring
		for _, later := range slices.Backward(unaccepted[i:]) {
			faults = with(faults, later.change)
		}
		ruled(p.admit(fmt.Sprint("first", i), faults), row.outcome, row.reason)
	}
	ruled(p.admit("early", monitoring), "rejected", "wrong_phase")
	ruled(p.admit("sound"), "accepted", "accepted")
	Equal(t, p.read().Raw("outcomes"), `{"accepted":1,"rejected":15,"incomplete":6,"cancelled":2,"pending_or_unknown":2,"unknown_consumption":4}`)
	p.sound(30)
}

func TestEachStateTakesOnlyItsPhase(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p", fixedRule)
	p.promote()
	ruled(p.admit("late"), "rejected", "wrong_phase")
	Equal(t, p.batch(p.series("bad", 3, monitoring, loss)).Each("receipts", "state_after"), []string{"Active", "Active", "Suspended"})
	worse := p.sibling("worse")
	Equal(t, slices.Compact(worse.batch(worse.series("bad", 8, loss)).Each("receipts", "outcome")), []string{"accepted"})
	Equal(t, worse.read().Text("state"), "Rejected")
	for _, ended := range []procedure{p, worse} {
		ruled(ended.admit("again"), "rejected", "wrong_phase")
		ruled(ended.admit("watched", monitoring), "rejected", "wrong_phase")
	}
}

func TestEvidenceCountsOnceForAProcedure(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	// Nothing fetches or interprets a reference: only its bytes are compared.
	shared := Object{"evidence_ref": "s3://bucket/trace"}
	ruled(p.admit("flaky", shared, Object{"status": "incomplete"}), "incomplete", "incomplete_evidence")
	ruled(p.admit("corrected", shared), "accepted", "accepted")
	ruled(p.admit("copy", shared), "rejected", "evidence_reused")
	ruled(p.admit("alias", Object{"evidence_ref": "s3://bucket//trace"}), "accepted", "accepted")
	ruled(p.sibling("other").admit("copy", shared), "accepted", "accepted")
	p.promote()
	ruled(p.admit("watched", shared, monitoring), "rejected", "evidence_reused")
	Equal(t, p.call("verify").Raw("ok"), "true")
}

func TestRefusedSubmissionsStoreNothing(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	outsider := p.by(s.As("acme", "intern", "ledger_read"))
	for field, value := range map[string]any{
		"case_id": " \u00a0", "phase": "qualification", "status": "done", "policy_id": "a\x00b", "context_id": nil,
		"evidence_ref": "", "detail": "", "candidate_cost_units": -1, "candidate_latency_ms": -0.5,
		"baseline_utility": "0.5", "score": 1, "Case_ID": "c",
	} {
		p.admit("c", Object{field: value}).Refused(400, "invalid_request", "submission."+field)
		outsider.admit("c", Object{field: value}).Want(400)
	}
	p.Do(route+"admissions", `{"procedure_id":"p","submission":{"candidate_utility":1e400}}`).Refused(400, "invalid_request", "finite")
	p.Do(route+"admissions", `{"procedure_id":"p","submission":{"candidate_utility":NaN}}`).Refused(400, "invalid_request", "candidate_utility")

	for _, grant := range []string{"*", "procedure_evaluate:*", "procedure_evaluate:shop"} {
		ungranted := s.As("acme", "admin", grant)
		p.by(ungranted).admit("c").Refused(403, "forbidden", "procedure_evaluate")
		procedure{ungranted, "absent", "p"}.admit("c").Want(403)
	}
	impostor := s.As("acme", "Admin", "procedure_evaluate:default")
	procedure{impostor, "absent", "p"}.admit("c").Refused(404, "not_found", "absent")
	p.by(impostor).admit("c").Refused(403, "forbidden", "not the evaluator")
	p.by(impostor).batch(p.series("c", 2)).Refused(403, "forbidden", "not the evaluator")
	p.by(s.With("")).admit("c").Want(401)
	p.sound(0)

	p.admit("c").Want(200)
	p.by(impostor).admit("c").Want(403)
	p.by(impostor).admit("c", loss).Want(403)
}

func TestActorComesFromTheCredentialAlone(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	actor := Object{"actor": Object{"subject_id": "admin", "credential_id": "key_forged"}}
	p.admit("c", actor).Refused(400, "invalid_request", "submission.actor")
	p.call("admissions", actor, Object{"submission": p.submission("c")}).Refused(400, "invalid_request", "actor")
	receipt := p.admit("c").Want(200)
	Equal(t, receipt.Raw("actor"), fmt.Sprintf(`{"subject_id":"admin","credential_id":%s}`, s.Do("GET /v1/whoami", nil).Raw("credential_id")))
	Contains(t, receipt.Raw(""), `{"schema_version":1,"tenant":"acme","namespace":"default","procedure_id":"p","sequence":1,`)
}

func TestReceiptOutlivesKeyAndDecision(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	first := p.admit("c", Object{"candidate_utility": 0.1 + 0.7, "detail": "naïve <run> \"7\""}).Want(200)
	again := Object{"submission": with(p.submission("c"), Object{"candidate_utility": 0.1 + 0.7, "detail": "naïve <run> \"7\""})}

	rotated := s.Do("POST /v1/keys/"+first.Text("actor.credential_id")+"/rotate", nil).Want(201)
	p = p.by(s.Frontend().With(rotated.Text("secret")))
	Equal(t, p.call("admissions", again).Raw(""), first.Raw(""))
	p.promote()
	Equal(t, p.call("admissions", again).Raw(""), first.Raw(""))
	Equal(t, p.call("admissions/read", Object{"case_id": "c"}).Raw(""), first.Raw(""))
	Equal(t, first.Text("state_after"), "Candidate")
	Equal(t, p.call("admissions/read", Object{"case_id": "win0"}).Text("actor.credential_id"), rotated.Text("id"))
	p.call("admissions/read", Object{"case_id": "C"}).Refused(404, "not_found", "no case")
}

func TestCaseIsFixedAcrossPhasesAndOutcomes(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	unknown := Object{"candidate_cost_units": nil}
	first := p.admit("c", unknown).Want(200)
	Equal(t, first.Raw("submission.candidate_cost_units"), "null")

	omitted := p.submission("c", Object{"detail": nil})
	delete(omitted, "candidate_cost_units")
	Equal(t, p.call("admissions", Object{"submission": omitted}).Raw(""), first.Raw(""))
	p.admit("c", Object{"candidate_cost_units": 0}).Refused(409, "case_conflict", "submission: ", "candidate_cost_units")
	p.admit("c", unknown, monitoring).Refused(409, "case_conflict", "phase")
	p.admit("c", unknown, Object{"detail": "second try"}).Refused(409, "case_conflict", "detail")
	p.sound(1)
}

func TestTextLimitsCountBytes(t *testing.T) {
	t.Parallel()
	s := New(t)
	random := rand.New(rand.NewPCG(5, 6))
	noise := func(bytes int) string {
		var b strings.Builder
		for b.Len() < bytes {
			b.WriteRune(0x20000 + random.Int32N(0xA000)) // Four bytes each, which do not compress.
		}
		return b.String()
	}
	id, reference := noise(512), noise(2048)
	s.Do(route+"policies", with(aPolicy, Object{"id": id, "family_size": 1})).Want(200)
	s.Do(route+"contexts", with(aContext, Object{"id": id, "baseline_revision": id})).Want(200)
	bound := Object{"context_id": id, "baseline_revision": id}
	p := procedure{s.Client, id, id}.sibling(id, Object{"context_id": id, "source_refs": []string{noise(2048)}})

	longest := with(bound, Object{"case_id": id, "evidence_ref": reference, "detail": reference})
	for field := range longest {
		p.admit(id, longest, Object{field: longest[field].(string) + "x"}).Refused(400, "invalid_request", field, "limit")
	}
	p.admit(strings.Repeat("é", 256)+"x", bound).Refused(400, "invalid_request", "513 bytes")
	ruled(p.admit(id, longest), "accepted", "accepted")
	ruled(p.admit(strings.Repeat("é", 256), bound, Object{"evidence_ref": reference}), "rejected", "evidence_reused")
	ruled(p.admit("last byte", bound, Object{"evidence_ref": reference[:2044] + "abcd"}), "accepted", "accepted")
	Equal(t, p.call("admissions/read", Object{"case_id": id}).Text("submission.evidence_ref"), reference)
	p.promote(bound)
	Equal(t, s.Do(route+"select", Object{"policy_id": id, "context_id": id}).Text("procedure.id"), id)
}

func TestBatchActsAsItsSubmissionsWould(t *testing.T) {
	t.Parallel()
	single := propose(New(t).Client, "single", Object{"unmeasured": "ignore"})
	batched := single.sibling("batched")
	submissions := slices.Concat(
		single.series("a", 3), single.series("a", 2), single.series("b", 2, Object{"evidence_ref": "shared"}),
		single.series("c", 2, Object{"status": "cancelled"}), single.series("d", 6), single.series("e", 9, monitoring, loss))
	receipts := batched.batch(submissions).Want(200)
	for i, sub := range submissions {
		one := single.call("admissions", Object{"submission": sub}).Want(200)
		for _, field := range []string{"sequence", "submission", "outcome", "reason", "state_after", "evaluation"} {
			Equal(t, receipts.Raw(fmt.Sprint("receipts.", i, ".", field)), one.Raw(field))
		}
	}
	Equal(t, batched.read().Each("decisions", "to"), []string{"Active", "Suspended"})
	Equal(t, batched.read().Raw("lower_improvement_bound"), single.read().Raw("lower_improvement_bound"))
	batched.sound(len(submissions) - 2)
}

func TestBatchIsRefusedWhole(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	p.admit("old").Want(200)
	wins := p.series("c", 9)
	p.batch(append(wins, p.submission("old", loss))).Refused(409, "case_conflict", "submissions[9]")
	p.batch(append(wins, p.submission("c1", loss))).Refused(409, "case_conflict", "submissions[9]")
	p.batch(append(wins, p.submission(""))).Refused(400, "invalid_request", "submissions[9].case_id")
	p.batch(p.series("c", 1001)).Refused(400, "invalid_request", "1000")
	Equal(t, p.read().Text("state"), "Candidate")
	p.sound(1)
	p.batch(wins[:3]).Want(200)
	p.sound(4)
}

func TestBatchStopsAtTheDecision(t *testing.T) {
	t.Parallel()
	p := propose(New(t).Client, "p")
	first := p.batch(p.series("c", 20), untilDecision).Want(200)
	Equal(t, len(first.Each("receipts", "outcome")), 7)
	Equal(t, p.batch(p.series("c", 20), untilDecision).Raw(""), first.Raw(""))
	Equal(t, len(p.batch(p.series("m", 20, monitoring, loss), untilDecision).Each("receipts", "outcome")), 7)
	p.sound(14)
}

func TestAdmissionCommitsWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	p.batch(p.series("c", 6)).Want(200)
	exec(s, `ALTER TABLE ledger_procedures ADD CONSTRAINT no_decision CHECK (state = 'Candidate')`)
	p.admit("deciding").Refused(500, "internal")
	p.sound(6)
	exec(s, `ALTER TABLE ledger_procedures DROP CONSTRAINT no_decision`)
	ruled(p.admit("retried", Object{"evidence_ref": "trace:deciding"}), "accepted", "accepted")
	Equal(t, p.read().Each("decisions", "case_id"), []string{"retried"})
}

func TestAdmissionWaitsForNoOtherProcedure(t *testing.T) {
	t.Parallel()
	s := New(t)
	free := propose(s.Client, "busy").sibling("free")
	tx, err := s.DB.Begin(t.Context())
	Check(t, err)
	_, err = tx.Exec(t.Context(), `SELECT FROM ledger_procedures p, ledger_policies, ledger_contexts WHERE p.id = 'busy' FOR NO KEY UPDATE`)
	Check(t, err)
	defer func() { Check(t, tx.Rollback(t.Context())) }()
	free.promote()
}

func TestFrontendNeverActsOnWhatItRemembersAlone(t *testing.T) {
	t.Parallel()
	s := New(t)
	here := propose(s.Client, "p", Object{"min_trials": 500})
	there := here.by(s.Frontend())
	for i, p := range []procedure{here, here, there, here, there, there, here} {
		first := p.admit(fmt.Sprint(i)).Want(200)
		Equal(t, first.Raw("evaluation.number"), fmt.Sprint(i+1))
		if i == 5 {
			Equal(t, p.admit("5").Raw(""), first.Raw(""))
		}
	}
	ruled(here.admit("copy", Object{"evidence_ref": "trace:2"}), "rejected", "evidence_reused")
	here.admit("2", loss).Refused(409, "case_conflict")
	here.sound(8)
}

func TestToolsAdmitAsTheRoutesDo(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.MCP, s.MCPAllow = true, []string{"ledger"} })
	p := propose(s.Client, "p")
	admit := func(c Client, changes ...Object) Response {
		return c.Tool("tenure_admit_evaluation_v1", Object{"procedure_id": "p", "submission": p.submission("c", changes...)})
	}
	const content = "result.structuredContent"
	Equal(t, admit(s.As("acme", "intern", "procedure_evaluate:default")).Text(content+".code"), "forbidden")
	Equal(t, admit(s.Client, Object{"actor": "admin"}).Text(content+".code"), "invalid_request")
	Equal(t, admit(s.Client).Raw(content), p.admit("c").Raw(""))
	Equal(t, admit(s.Client, loss).Text(content+".code"), "case_conflict")
	p.promote()
	Equal(t, s.Tool("tenure_select_procedure_v1", Object{"policy_id": "p", "context_id": "context"}).Raw(content+".procedure"), p.read().Raw(""))
}
