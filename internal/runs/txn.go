package runs

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
)

// txn is a transaction on one run and, after it, its descendants. Locks are
// always taken in that order, so two transactions cannot wait for each other.
type txn struct {
	*Service
	tx     pgx.Tx
	writes pgx.Batch
	runs   []*state
	// created counts the runs that the transaction made.
	created int
	// toSend are the runs that have new commands, and toAnnounce those whose watchers should look again.
	toSend, toAnnounce []string
}

// transact runs work in a transaction, once for the call's idempotency key if there is a call.
// It then stores the states that work changed and, after the commit, tells whoever must know.
func transact[T any](ctx context.Context, s *Service, c *op.Call, work func(*txn) (T, error)) (T, error) {
	if c == nil {
		c = &op.Call{}
	}
	t := &txn{Service: s}
	out, err := op.Once(ctx, s.db, c, func(tx pgx.Tx) (out T, err error) {
		t.tx = tx
		if out, err = work(t); err != nil {
			return out, err
		}
		if err := t.store(ctx); err != nil {
			return out, err
		}
		return out, tx.SendBatch(ctx, &t.writes).Close()
	})
	if err != nil {
		return out, err
	}
	s.watchers.announce(t.toAnnounce)
	s.sendSoon(t.toSend)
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
	r, err := t.load(ctx, t.tx, id, "FOR NO KEY UPDATE")
	if err == nil {
		t.runs = append(t.runs, r)
	}
	return r, err
}

// store queues the writes of every state.
func (t *txn) store(ctx context.Context) error {
	for i := 0; i < len(t.runs); i++ { // Cancelling a run's children adds them.
		if err := t.cancelOrphans(ctx, t.runs[i]); err != nil {
			return err
		}
	}
	for _, r := range t.runs {
		if err := r.queueWrites(&t.writes); err != nil {
			return err
		}
		if len(r.commands) > 0 {
			t.toSend = append(t.toSend, r.ID)
		}
		moved := r.Status != r.statusBefore
		if r.waitsChanged || (moved && (r.ended() || r.Status == Waiting)) {
			t.toAnnounce = append(t.toAnnounce, r.ID)
		}
		if moved && r.ended() && r.ParentID != nil {
			t.wakeParent(*r.ParentID, r.ID)
		}
	}
	return nil
}
