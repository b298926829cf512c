package runs

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/userschema"
)

// txn is a transaction on one run and, after it, its successors and descendants. Locks are
// always taken in that order, so two transactions cannot wait for each other.
type txn struct {
	*Service
	tx     pgx.Tx
	checks *userschema.Checks
	writes pgx.Batch
	runs   []*state
	// created counts the runs that the transaction made, and cancelled the descendants that it cancelled.
	created, cancelled int
	// trees holds, by root, the open runs of each tree that the transaction adds to.
	trees map[string]int
	// reserved is a worker's slot that the call took beforehand, and granted are the leases for waiting polls.
	reserved *reservation
	granted  []eagerLease
	// toSend are the runs that have new commands, and toAnnounce those whose watchers should look again.
	toSend, toAnnounce []string
}

// transact runs work in a transaction, once for the call's idempotency key if there is a call.
// It then stores the states that work changed and, after the commit, tells whoever must know.
// If work makes a slow check against a user's schema, the transaction is rolled back and work is run again after the check.
func transact[T any](ctx context.Context, s *Service, c *op.Call, work func(*txn) (T, error)) (T, error) {
	if c == nil {
		c = &op.Call{}
	}
	var t *txn
	var out T
	err := s.schemas.Around(ctx, func(checks *userschema.Checks) (err error) {
		t = &txn{Service: s, checks: checks}
		out, err = attempt(ctx, t, c, work)
		return err
	})
	if err != nil {
		return out, err
	}
	s.watchers.announce(t.toAnnounce)
	for _, id := range t.toSend {
		s.outbox.sendAfter(t.runs[0].Tenant, id, t.sendDelay(id))
	}
	for range t.created {
		s.telemetry.RunBecame(Queued)
	}
	for _, r := range t.runs {
		if r.Status != r.statusBefore {
			s.telemetry.RunBecame(r.Status)
		}
	}
	return out, nil
}

func attempt[T any](ctx context.Context, t *txn, c *op.Call, work func(*txn) (T, error)) (T, error) {
	out, err := op.Once(ctx, t.db, c, func(tx pgx.Tx) (out T, err error) {
		t.tx = tx
		if out, err = work(t); err != nil {
			return out, err
		}
		if err := t.store(ctx); err != nil {
			return out, err
		}
		if err := t.checks.Settled(); err != nil {
			return out, err
		}
		return out, t.tx.SendBatch(ctx, &t.writes).Close()
	})
	if t.deliver(err == nil); err != nil {
		t.reserved.cancel() // A worker's poll must not wait for a slow check.
	}
	return out, err
}

// change is transact for work that has no key and no outcome.
func (s *Service) change(ctx context.Context, work func(*txn) error) error {
	_, err := transact(ctx, s, nil, func(t *txn) (struct{}, error) { return struct{}{}, work(t) })
	return err
}

// lock takes a run's row until the transaction ends.
func (t *txn) lock(ctx context.Context, id string) (*state, error) {
	for _, r := range t.runs {
		if r.ID == id {
			return r, nil
		}
	}
	// NO KEY leaves a child free to add a command for its parent.
	rows, _ := t.tx.Query(ctx, selectRun("FOR NO KEY UPDATE"), id)
	r, err := t.scanRun(rows, id)
	if err == nil {
		t.runs = append(t.runs, r)
	}
	return r, err
}

// store does what follows from the changes to the states, and queues the writes of every one.
// Its advisory locks come after all locks on rows, and always in this order: a tenant's room, limits, trees.
func (t *txn) store(ctx context.Context) error {
	for i := 0; i < len(t.runs); i++ { // A run's successor and the children that it cancels are added.
		if err := t.passOn(ctx, t.runs[i]); err != nil {
			return err
		}
		if err := t.cancelOrphans(ctx, t.runs[i]); err != nil {
			return err
		}
	}
	for _, follow := range []func(context.Context) error{t.fireTriggers, t.moveSlots, t.leaseEagerly} {
		if err := follow(ctx); err != nil {
			return err
		}
	}
	for _, r := range t.runs {
		if err := r.queueWrites(&t.writes); err != nil {
			return err
		}
		if len(r.commands) > 0 && (r.input == nil || !r.heldBack()) {
			t.toSend = append(t.toSend, r.ID)
		}
		moved := r.Status != r.statusBefore
		if r.waitsChanged || (moved && (r.ended() || r.Status == Waiting)) {
			t.toAnnounce = append(t.toAnnounce, r.ID)
		}
		if r.waitsChanged && r.ParentID != nil && len(questions(r.Waits)) > 0 {
			t.toAnnounce = append(t.toAnnounce, r.RootID)
		}
		if r.justEnded() && r.ParentID != nil && r.ContinuedAs == nil {
			t.wakeParent(*r.ParentID, r.ChainID)
		}
	}
	t.confirmTrees()
	return nil
}
