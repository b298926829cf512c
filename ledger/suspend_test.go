package ledger_test

import (
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestWithdrawalIsOnRecordAndStillVerifies(t *testing.T) {
	t.Parallel()
	s := New(t)
	p := propose(s.Client, "p")
	suspend := func(c Client, reason string) Response {
		return c.Do(route+"procedures/suspend", Object{"id": "p", "reason": reason})
	}
	suspend(s.Client, "early").Refused(409, "not_active", "Candidate")
	p.promote()
	p.admit("watched", monitoring).Want(200)
	suspend(s.As("acme", "x", "ledger_read", "procedure_propose"), "mine").Refused(403, "forbidden", "policy_admin")
	suspend(s.Client, " ").Refused(400, "invalid_request", "reason")

	first := suspend(s.As("acme", "grace", "policy_admin"), "It leaks prices.").Want(200)
	Equal(t, []string{first.Text("state"), first.Text("decisions.1.reason"), first.Text("decisions.1.actor.subject_id"), first.Text("decisions.1.note")},
		[]string{"Suspended", "withdrawn", "grace", "It leaks prices."})
	Equal(t, suspend(s.Client, "again").Want(200).Raw(""), first.Raw(""))
	Equal(t, s.Do(route+"select", Object{"policy_id": "p", "context_id": "context"}).Text("type"), "baseline")
	p.sound(8)
	ruled(p.admit("late", monitoring), "rejected", "wrong_phase")
	p.sound(9)

	// The record cannot be changed, and without it the procedure does not verify.
	_, err := s.DB.Exec(t.Context(), `DELETE FROM ledger_withdrawals`)
	Contains(t, err.Error(), "append-only")
	exec(s, `ALTER TABLE ledger_withdrawals DISABLE TRIGGER append_only; DELETE FROM ledger_withdrawals`)
	Equal(t, p.call("verify").Raw("ok"), "false")
}
