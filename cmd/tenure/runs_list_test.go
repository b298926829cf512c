package main_test

import (
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestRunsAreRetriedAndCancelledByIDsOrByFilters(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	var failed []string
	for range 3 {
		failed = append(failed, s.Start("manual", nil))
		l := s.LeaseWithJournal("manual")
		l.Append(Object{"kind": "step", "key": "load", "value": "loaded"}).Want(200)
		l.Call("fail", Object{"error": Object{"type": "KeyError", "message": "'customer'"}, "retryable": false}).Want(200)
	}
	Contains(t, s.CLI("runs", "steps", failed[0]).Stdout, "load", `"loaded"`, "KeyError: 'customer'")
	queued := func() []string { return s.Do("GET /v1/runs?status=queued", nil).Each("items", "retry_of") }
	Contains(t, s.CLI("runs", "retry").Stderr, "either the ids")
	Contains(t, s.CLI("runs", "retry", failed[0]).Stdout, "retry of", failed[0])
	Equal(t, strings.Fields(s.CLI("runs", "retry", "--status", "failed", "--dry-run").Stdout), []string{failed[2], failed[1]})
	for range 2 {
		Equal(t, s.CLI("runs", "retry", "--status", "failed").Code, 0)
		Equal(t, queued(), []string{failed[1], failed[2], failed[0]})
	}
	some := s.CLI("runs", "cancel", "run_absent", s.Start("manual", nil))
	Equal(t, some.Code, 1)
	Contains(t, some.Stdout, "refused", "cancelled")
	Equal(t, strings.Count(s.CLI("runs", "cancel", "--handler", "manual").Stdout, "cancelled"), 3)
	Equal(t, queued(), []string{})
}

func TestLedgerListsAndSuspends(t *testing.T) {
	u := newLedgerUser(t)
	u.load(0, resultRows("win", 20, "0,1,0,1"))
	Contains(t, u.ledger(0, "list"), "triage-v2", "Active, served")
	Contains(t, u.ledger(1, "suspend", "triage-v2"), "reason")
	u.ledger(0, "suspend", "triage-v2", "--reason", "It leaks prices.")
	Contains(t, u.ledger(0, "show", "triage-v2"), "withdrawn by dev: It leaks prices.")
	Contains(t, u.ledger(0, "list", "--state", "Suspended"), "triage-v2")
	u.ledger(0, "verify", "triage-v2")
}
