package ledger_test

import (
	"fmt"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func exec(s *Stack, sql string) {
	s.T.Helper()
	_, err := s.DB.Exec(s.T.Context(), sql)
	Check(s.T, err)
}

func TestPostgresRefusesToChangeTheRecord(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	p.admit("c").Want(200)
	for _, sql := range []string{
		`UPDATE ledger_receipts SET outcome = 'rejected'`, `DELETE FROM ledger_receipts`, `TRUNCATE ledger_receipts`,
		`UPDATE ledger_policies SET terms = '{}'`, `UPDATE ledger_contexts SET terms = '{}'`,
		`UPDATE ledger_procedures SET instructions = 'x'`, `DELETE FROM ledger_procedures`,
	} {
		_, err := s.DB.Exec(t.Context(), sql)
		Contains(t, fmt.Sprint(err), "append-only")
	}
	p.sound(1)
}

func TestTamperingIsCaught(t *testing.T) {
	t.Parallel()
	s := New(t)
	exec(s, `ALTER TABLE ledger_receipts DISABLE TRIGGER append_only`)
	edit := func(old, with string) string {
		return fmt.Sprintf(`UPDATE ledger_receipts SET receipt = regexp_replace(receipt::text, '%s', '%s')::json`, old, with)
	}
	for i, c := range []struct {
		sql string
		// If careful is set the digest is updated to match, and only verify may then notice.
		careful, readable bool
		problem           string
	}{
		{edit(`"candidate_cost_units":1`, `"candidate_cost_units":0`), false, false, "changed since it was written"},
		{edit(`"schema_version":1`, `"schema_version":2`), true, false, "schema_version"},
		{edit(`"candidate_utility":1`, `"candidate_utility":0.5`), true, false, "disagrees with its evaluation"},
		{edit(`"outcome":"accepted"`, `"outcome":"rejected"`), true, false, "disagrees with its evaluation"},
		{edit(`"tenant":"acme"`, `"tenant":"globex"`), true, false, "another procedure"},
		{edit(`"case_id":"win2"`, `"case_id":"other"`), true, false, "columns"},
		{`UPDATE ledger_receipts SET outcome = 'rejected'`, false, false, "columns"},
		{`UPDATE ledger_receipts SET improvement = 0`, false, false, "columns"},
		{edit(`"status":"complete"`, `"status":"cancelled"`), true, true, "replay gives cancelled"},
		{edit(`"state_after":"Candidate"`, `"state_after":"Active"`), true, true, "replay gives accepted (accepted) and Candidate"},
		{edit(`"log_evidence":[0-9.]+`, `"log_evidence":9`), true, true, "another evaluation"},
		{edit(`"subject_id":"admin"`, `"subject_id":"intern"`), true, true, "not the evaluator"},
	} {
		p := propose(s.Client, fmt.Sprint(i))
		p.promote()
		p.sound(7)
		p.call("admissions/read", Object{"case_id": "win2"}).Want(200)
		third := fmt.Sprintf(` WHERE sequence = 3 AND procedure = (SELECT number FROM ledger_procedures WHERE id = '%d')`, i)
		exec(s, c.sql+third)
		if c.careful {
			exec(s, `UPDATE ledger_receipts SET digest = sha256(convert_to(receipt::text, 'UTF8'))`+third)
		}
		if !c.readable {
			p.call("admissions/read", Object{"case_id": "win2"}).Refused(500, "ledger_inconsistent", c.problem)
			p.call("admissions/query").Refused(500, "ledger_inconsistent", c.problem)
			p.admit("win2").Refused(500, "ledger_inconsistent", c.problem)
		}
		result := p.call("verify").Want(200)
		Equal(t, result.Raw("ok"), "false")
		Contains(t, result.Text("problems.0"), "receipt 3", c.problem)
	}

	p := propose(s.Client, "deleted")
	p.batch(p.series("c", 3, Object{"status": "cancelled"})).Want(200)
	exec(s, `DELETE FROM ledger_receipts WHERE sequence = 2`)
	Contains(t, p.call("verify").Raw("problems"), "receipt 2 is missing", "differ in outcomes")
}

func TestVerifyChecksEveryStoredStatistic(t *testing.T) {
	t.Parallel()
	s := New(t)
	for change, problem := range map[string]string{
		`state = 'Suspended'`: "state", `outcomes = '{"accepted":9}'`: "outcomes", `decisions = '[]'`: "decisions",
		`qualification_count = 9`: "qualification_count", `monitoring_count = 1`: "monitoring_count", `unmeasured_count = 1`: "unmeasured",
		`budget_violations = 1`: "budget_violations", `failure_streak = 1`: "failure_streak", `held_at_trial = 1`: "held_at_trial",
		`improvement_sum = 'NaN'`: "mean_improvement", `utility_sum = 6`: "mean_candidate_utility",
		`gain[8] = 5`: "log_evidence", `futility[1] = 5`: "futility", `drift[1] = 5`: "drift", `rank = rank + 1`: "rank",
		`lower_bound = lower_bound + 1e-6`: "bound", `lower_bound = lower_bound - 1e-6`: "bound", `lower_bound = NULL`: "bound",
	} {
		for i, rule := range []Object{nil, fixedRule} {
			p := propose(s.Client, fmt.Sprint(i, change), rule)
			p.promote()
			exec(s, `UPDATE ledger_procedures SET `+change+` WHERE id = $id$`+p.id+`$id$`)
			problems := p.call("verify").Each("problems", "")
			Equal(t, len(problems), 1)
			Contains(t, problems[0], problem)
		}
	}
}
