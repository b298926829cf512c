package runs

import (
	"context"
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// txn is a transaction on one run and, after it, its descendants. Locks are
// always taken in that order, so two transactions cannot wait for each other.
type txn struct {
	*Service
	tx     pgx.Tx
	writes pgx.Batch
	runs   []*state
}

// transact runs work in a transaction, once for the call's idempotency key if there is a call.
// It then stores the states that work changed and, after the commit, tells whoever must know.
func transact[T any](ctx context.Context, s *Service, c *op.Call, work func(*txn) (T, error)) (T, error) {
	if c == nil {
		c = &op.Call{}
	}
	t := &txn{Service: s}
	var toSend, toAnnounce []string
	out, err := op.Once(ctx, s.db, c, func(tx pgx.Tx) (out T, err error) {
		t.tx = tx
		if out, err = work(t); err != nil {
			return out, err
		}
		if toSend, toAnnounce, err = t.store(ctx); err != nil {
			return out, err
		}
		return out, tx.SendBatch(ctx, &t.writes).Close()
	})
	if err == nil {
		s.watchers.announce(toAnnounce)
		s.sendSoon(toSend)
		for _, r := range t.runs {
			if r.status != r.statusBefore {
				s.telemetry.RunBecame(r.status)
			}
		}
	}
	return out, err
}

// change is transact for work that has no key and no outcome.
func (s *Service) change(ctx context.Context, work func(*txn) error) error {
	_, err := transact(ctx, s, nil, func(t *txn) (struct{}, error) { return struct{}{}, work(t) })
	return err
}

func noSuchRun(id string) error { return problem.NotFound("there is no run %q", id) }

// lock takes a run's row until the transaction ends.
func (t *txn) lock(ctx context.Context, id string) (*state, error) {
	for _, r := range t.runs {
		if r.id == id {
			return r, nil
		}
	}
	// NO KEY leaves a child free to add a command for its parent.
	r, err := load(ctx, t.tx, id, "FOR NO KEY UPDATE")
	if err == nil {
		t.runs = append(t.runs, r)
	}
	return r, err
}

func load(ctx context.Context, db postgres.Querier, id, locking string) (*state, error) {
	r := &state{id: id}
	// The clock is read outside the subquery, and so after any wait for the lock.
	err := db.QueryRow(ctx, `
		SELECT clock_timestamp(), r.* FROM (
			SELECT tenant, namespace, handler, handler_version, job, parent_id, depth, subject, credential, traceparent,
				task_queue, workflow_type, retry, lease_seconds, deadline, status, error, waits, attempt, failures,
				cancel_requested, fence, lease_hash, lease_expires_at, not_before, ended_at, entries, checkpoints
			FROM runs WHERE id = $1 `+locking+`) r`, id).Scan(
		&r.now, &r.tenant, &r.namespace, &r.handler, &r.version, &r.job, &r.parentID, &r.depth, &r.actor.SubjectID, &r.actor.CredentialID, &r.traceparent,
		&r.queue, &r.workflow, &r.retry, &r.leaseSeconds, &r.deadline, &r.status, &r.failure, &r.waits, &r.attempt, &r.failures,
		&r.cancelRequested, &r.fence, &r.leaseHash, &r.leaseExpiry, &r.notBefore, &r.endedAt, &r.entries, &r.checkpoints)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, noSuchRun(id)
	}
	r.statusBefore = r.status
	return r, err
}

// store queues the writes of every state, and returns the runs that have commands and those that watchers care about.
func (t *txn) store(ctx context.Context) (toSend, toAnnounce []string, err error) {
	for i := 0; i < len(t.runs); i++ { // Ending a run adds its children.
		if r := t.runs[i]; r.ended() && r.status != r.statusBefore && r.mayHaveChildren() {
			if err := t.cancelChildren(ctx, r); err != nil {
				return nil, nil, err
			}
		}
	}
	for _, r := range t.runs {
		if err := t.write(r); err != nil {
			return nil, nil, err
		}
		for _, kind := range r.commands {
			t.writes.Queue(`INSERT INTO run_commands (run_id, kind) VALUES ($1, $2)`, r.id, kind)
		}
		if len(r.commands) > 0 {
			toSend = append(toSend, r.id)
		}
		if r.status == r.statusBefore || (!r.ended() && r.status != Waiting) {
			continue
		}
		toAnnounce = append(toAnnounce, r.id)
		if r.ended() && r.parentID != nil {
			t.writes.Queue(wakeParentSQL, *r.parentID, r.id)
			toSend = append(toSend, *r.parentID)
		}
	}
	return toSend, toAnnounce, nil
}

func (t *txn) write(r *state) error {
	if r.changed {
		waits, err := jsonv2.Marshal(r.waits)
		if err != nil {
			return err
		}
		t.writes.Queue(`
			UPDATE runs SET status = $2, error = $3, waits = $4, attempt = $5, failures = $6, cancel_requested = $7, fence = $8,
				lease_hash = $9, lease_expires_at = $10, not_before = $11, ended_at = $12, entries = $13, checkpoints = $14,
				result = coalesce($15, result), updated_at = CASE WHEN entries = $13 THEN updated_at ELSE $16 END,
				lease_relayed_at = CASE WHEN lease_hash = $9 THEN lease_relayed_at ELSE $16 END
			WHERE id = $1`,
			r.id, r.status, r.failure, waits, r.attempt, r.failures, r.cancelRequested, r.fence,
			r.leaseHash, r.leaseExpiry, r.notBefore, r.endedAt, r.entries, r.checkpoints, r.result, r.now)
	}
	for _, e := range r.newEntries {
		t.writes.Queue(`INSERT INTO run_history (run_id, seq, at, entry) VALUES ($1, $2, $3, $4)`, r.id, e.Seq, e.At, e.stored())
	}
	for _, o := range r.outcomes {
		value, err := jsonv2.Marshal(o.value)
		if err != nil {
			return err
		}
		t.writes.Queue(`INSERT INTO run_checkpoints (run_id, key, seq, value, size, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
			r.id, o.key, o.seq, value, len(value), r.now)
	}
	return nil
}

// wakeIfMoved is for a change that the workflow did not ask for and so cannot know of.
func (r *state) wakeIfMoved() {
	if r.status != r.statusBefore {
		r.commands = append(r.commands, wake)
	}
}
