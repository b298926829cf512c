package canonical_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func (s store) states() []string {
	s.T.Helper()
	return s.call("outbox/query", nil).Want(200).Each("items", "state")
}

func TestOnlyTheHolderOfALeaseCanEndIt(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	ids := s.publish(5, "k", "k")
	refuse := func(lease Object) {
		t.Helper()
		before := s.call("outbox/query", nil).Raw("")
		for _, path := range []string{"outbox/renew", "outbox/ack", "outbox/nack"} {
			s.call(path, lease).Refused(409, "lease_lost")
		}
		Equal(t, s.call("outbox/query", nil).Raw(""), before)
	}
	stale := held(s.lease(60))
	refuse(with(stale, "lease_token", "wrong"))
	refuse(with(stale, "id", ids[1]))
	Equal(t, s.lease(60).Raw("items"), "[]")

	s.call("outbox/renew", with(stale, "lease_seconds", 0.1)).Want(200)
	Eventually(t, "the lease runs out", func() bool { return s.states()[0] == "pending" })
	refuse(stale)
	second := s.lease(60)
	Equal(t, []string{second.Text("items.0.id"), second.Raw("items.0.attempts"), second.Text("items.0.last_error")}, []string{ids[0], "2", "the lease ran out"})
	refuse(stale)

	acked := s.call("outbox/ack", held(second)).Want(200)
	third := s.lease(60)
	Equal(t, s.call("outbox/ack", held(second)).Want(200).Raw(""), acked.Raw(""))
	s.call("outbox/nack", held(second)).Refused(409, "lease_lost")
	Equal(t, s.states(), []string{"delivered", "leased"})

	nacked := s.call("outbox/nack", held(third)).Want(200)
	Equal(t, s.call("outbox/nack", with(held(third), "delay_seconds", 0)).Want(200).Raw(""), nacked.Raw(""))
	s.call("outbox/ack", held(third)).Refused(409, "lease_lost")
	var leased, due time.Time
	third.Decode("items.0.due_at", &leased)
	nacked.Decode("due_at", &due)
	Equal(t, due.Sub(leased.Add(-time.Minute)) >= 5*time.Second, true)
}

func TestNackedEventReturnsUntilItIsDeadAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	ids := s.publish(2, "k", "k", "k")
	next := func(want int) Object {
		t.Helper()
		lease := s.lease(60)
		Equal(t, lease.Each("items", "id"), []string{ids[want]})
		return held(lease)
	}
	for _, state := range []string{"pending", "dead"} {
		Equal(t, s.call("outbox/nack", with(next(0), "delay_seconds", 0, "error", "no route")).Want(200).Text("state"), state)
	}
	Equal(t, s.call("outbox/query", Object{"state": "dead", "topic": "t"}).Each("items", "last_error"), []string{"no route"})
	Equal(t, s.call("outbox/query", Object{"state": "dead", "topic": "u"}).Raw("items"), "[]")
	s.call("outbox/replay", Object{"id": ids[1]}).Refused(409, "event_open", "pending")

	// A replayed event waits for the lease that holds its key, and then goes before later events.
	second := next(1)
	for range 2 {
		Equal(t, s.call("outbox/replay", Object{"id": ids[0]}, "Idempotency-Key", "once").Want(200).Raw("attempts"), "0")
	}
	Equal(t, s.lease(60).Raw("items"), "[]")
	s.call("outbox/nack", with(second, "delay_seconds", 3600)).Want(200)
	s.call("outbox/ack", next(0)).Want(200)
	Equal(t, s.lease(60).Raw("items"), "[]")
	s.call("outbox/replay", Object{"id": ids[0]}).Want(200)
	next(0)
	Equal(t, all[struct{ State string }](s, "outbox/query", Object{"limit": 1}), []struct{ State string }{{"leased"}, {"pending"}, {"pending"}})
}

func TestLastLeaseThatRunsOutKillsTheEvent(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	ids := s.publish(1, "k", "k")
	s.lease(0.1)
	Equal(t, s.call("outbox/lease", Object{"topic": "t", "wait_seconds": 60}).Each("items", "id"), ids[1:])
	Equal(t, s.states(), []string{"dead", "leased"})
}

func TestWaitingLeaseGetsTheNextEvent(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	answers := make(chan Response)
	go func() {
		r, _ := s.try("outbox/lease", Object{"topic": "t", "wait_seconds": 60, "limit": 2})
		answers <- r
	}()
	Equal(t, s.call("outbox/lease", Object{"topic": "t", "wait_seconds": 0.3}).Want(200).Raw("items"), "[]")
	ids := s.publish(1, "a", "a", "b", "c")
	Equal(t, Receive(t, answers).Want(200).Each("items", "id"), []string{ids[0], ids[2]})
}

func TestEndingALeaseReadsNoBacklog(t *testing.T) {
	t.Parallel()
	const backlog = 2000
	stack := New(t)
	s := store{stack.Client, "default"}
	for range backlog / 100 {
		s.publish(1, slices.Repeat([]string{"k"}, 100)...)
	}
	for range 10 {
		s.call("outbox/ack", held(s.lease(60))).Want(200)
	}
	// A session reports what it has read as it ends.
	_, err := stack.DB.Exec(t.Context(), `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	Check(t, err)
	stack.DB.Reset()
	var updated, read int
	Check(t, stack.DB.QueryRow(t.Context(), `SELECT n_tup_upd, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'canonical_outbox'`).Scan(&updated, &read))
	if updated != 30 || read > 2*backlog { // Each insert reads its lane's head.
		t.Fatalf("%d rows were updated and %d read", updated, read)
	}
}
