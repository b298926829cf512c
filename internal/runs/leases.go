package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// Grant is the answer to a worker that has taken a run's activity.
type Grant struct {
	// Lease is nil if there is no work after all. The activity then ends with Next.
	Lease  *protocol.Lease
	Next   workflows.Next
	Origin Origin
}

// Taker is the worker that has taken a run's activity.
type Taker struct {
	Name string
	// Journal is set for a worker that uses all of the journal protocol.
	Journal bool
	// InProcess is set for "tenure worker", which reads the journal but writes only what release 0.1.0 can read.
	InProcess bool
	// TaskToken is kept for the frontend that will end the activity.
	TaskToken []byte
}

// Grant leases a run under the activity's number, which must be higher than any before it.
func (s *Service) Grant(ctx context.Context, work workflows.Work, taker Taker) (Grant, error) {
	return transact(ctx, s, nil, func(t *txn) (g Grant, err error) {
		r, err := t.lock(ctx, work.RunID)
		if err != nil {
			return g, err
		}
		r.catchUp()
		stale := work.Number <= r.Fence
		r.raiseFence(work.Number)
		if g.Next = r.next(); stale || !g.Next.Ready {
			return g, nil
		}
		if r.Journaled && !taker.Journal {
			r.offerLater()
			return Grant{Next: r.next()}, nil
		}
		if !r.Journaled && r.Checkpoints > 0 { // Release 0.1.0 does not keep journal_seq.
			if err := t.tx.QueryRow(ctx, `SELECT coalesce(max(seq), 0) FROM run_checkpoints WHERE run_id = $1`, r.ID).Scan(&r.JournalSeq); err != nil {
				return g, err
			}
		}
		// The token names its run, so that a step needs no lookup before its one statement.
		secret := r.ID + "." + token.New("lease")
		r.grant(token.Hash(secret), taker.Name, taker.Journal)
		t.writes.Queue(`INSERT INTO run_leases (token_hash, run_id, task_token) VALUES ($1, $2, $3)`, r.LeaseHash, r.ID, taker.TaskToken)
		l := &protocol.Lease{
			Token: secret, RunID: r.ID, Namespace: r.Namespace, Handler: r.Handler, HandlerVersion: r.HandlerVersion,
			Attempt: r.Attempt, LeaseSeconds: r.LeaseSeconds, Checkpoints: map[string]json.RawMessage{},
			Traceparent: s.telemetry.Lease(r.Traceparent, r.ID, r.Attempt),
		}
		t.writes.Queue(`SELECT input FROM runs WHERE id = $1`, r.ID).QueryRow(func(row pgx.Row) error { return row.Scan((*[]byte)(&l.Input)) })
		if taker.Journal || taker.InProcess {
			l.Journal = &protocol.JournalHead{Seq: r.JournalSeq, OpenWaits: keysOf(r.Waits), UndoDeclared: r.UndoDeclared, Undoing: r.undoing()}
		} else if r.Checkpoints > 0 {
			t.sendCheckpoints(r, l)
		}
		g.Lease, g.Origin = l, Origin{r.Tenant, r.Namespace, r.actor(), r.ID, r.Traceparent}
		return g, nil
	})
}

// sentAlongBytes is how much of a run's checkpoints comes with a lease, the smallest first.
const sentAlongBytes = 1 << 20

// sendCheckpoints reads them in the round trip of the transaction's writes.
// A run is ready only once an earlier transaction has ended its waits, so no checkpoint is among those.
func (t *txn) sendCheckpoints(r *state, l *protocol.Lease) {
	t.writes.Queue(`
			SELECT key, CASE WHEN sum(size) OVER (ORDER BY size, key) <= $2 THEN value END FROM run_checkpoints WHERE run_id = $1`,
		r.ID, sentAlongBytes,
	).Query(func(rows pgx.Rows) error {
		var key string
		var value []byte
		_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
			if value == nil {
				l.LargeCheckpoints = append(l.LargeCheckpoints, key)
			} else {
				l.Checkpoints[key] = bytes.Clone(value)
			}
			return nil
		})
		return err
	})
}

// held is a lease token as the database knows it.
type held struct {
	runID string
	hash  []byte
}

func parse(ref protocol.Ref) held {
	runID, _, _ := strings.Cut(ref.Token, ".")
	return held{runID, token.Hash(ref.Token)}
}

func (r *state) heldBy(l held) bool {
	return bytes.Equal(r.LeaseHash, l.hash) && r.Now.Before(*r.LeaseExpiresAt)
}

func leaseLost() error {
	return problem.Conflict(protocol.Lost, "the lease has ended, run out or been replaced: stop working on the run")
}

// place is where a lease's run lives.
type place struct {
	tenant, runID string
	scope         authz.Scope
}

// LocatedByLease authorizes an operation against the run of its input's lease token.
// Whether the lease still holds is for the operation's own statement to say.
func LocatedByLease[In interface{ LeaseToken() string }](s *Service) op.Option[In] {
	return op.Locate(func(ctx context.Context, c *op.Call, in In) (authz.Scope, error) {
		hash := token.Hash(in.LeaseToken())
		p, known := s.places.Get(string(hash))
		if !known {
			err := s.db.QueryRow(ctx, `
				SELECT tenant, r.ID, namespace, handler FROM run_leases l JOIN runs r ON r.ID = l.run_id WHERE token_hash = $1`,
				hash).Scan(&p.tenant, &p.runID, &p.scope.Namespace, &p.scope.Handler)
			if known = err == nil; known {
				s.places.Add(string(hash), p)
			} else if !errors.Is(err, pgx.ErrNoRows) {
				return authz.Scope{}, err
			}
		}
		if !known || p.tenant != c.Tenant {
			return authz.Scope{}, problem.NotFound("there is no such lease")
		}
		c.RunID = p.runID
		return p.scope, nil
	})
}

// Ending is the end of a lease.
type Ending struct {
	protocol.LeaseOutcome
	// The run's activity ends with Next. TaskToken is the Taker's.
	RunID     string
	Next      workflows.Next
	TaskToken []byte
}

// endLease applies a change that ends a lease. A repeat of the same call gets the first answer.
func (s *Service) endLease(ctx context.Context, ref protocol.Ref, call any, change func(*txn, *state) error) (Ending, error) {
	l, callHash := parse(ref), op.Hash(call)
	var e Ending
	err := s.change(ctx, func(t *txn) error {
		r, err := t.lock(ctx, l.runID)
		if err != nil {
			return err
		}
		e.RunID = r.ID
		if !r.heldBy(l) {
			err := t.tx.QueryRow(ctx, `SELECT ended_as FROM run_leases WHERE token_hash = $1 AND ended_by = $2`, l.hash, callHash).Scan(&e.Status)
			if errors.Is(err, pgx.ErrNoRows) {
				return leaseLost()
			}
			// The first call may not have lived to tell Temporal.
			r.commands, e.Next = append(r.commands, wake), r.next()
			return err
		}
		if err := change(t, r); err != nil {
			return err
		}
		if err := t.settle(ctx, r); err != nil {
			return err
		}
		e.Status, e.Next = r.Status, r.next()
		t.writes.Queue(`UPDATE run_leases SET ended_by = $2, ended_as = $3 WHERE token_hash = $1 RETURNING task_token`, l.hash, callHash, e.Status).
			QueryRow(func(row pgx.Row) error { return row.Scan(&e.TaskToken) })
		return nil
	})
	return e, err
}

// Complete ends a run with its result. It does so even if a cancel was requested: the work is done.
func (s *Service) Complete(ctx context.Context, in protocol.Complete) (Ending, error) {
	return s.endLease(ctx, in.Ref, []any{"complete", in}, func(t *txn, r *state) error {
		if !r.undoing() {
			if err := t.acceptResult(ctx, r, orNull(in.Result)); err != nil {
				return err
			}
		}
		r.succeed(orNull(in.Result))
		return nil
	})
}

func (t *txn) acceptResult(ctx context.Context, r *state, result json.RawMessage) error {
	if len(result) > t.limits.ResultBytes {
		return problem.TooLarge("result", len(result), t.limits.ResultBytes)
	}
	if r.Job != "" {
		return nil
	}
	h, err := t.handlers.Find(ctx, t.tx, r.Tenant, r.Namespace, r.Handler, r.HandlerVersion)
	if problem.Is(err, "not_found") {
		return nil // It was deleted, and its schema with it.
	}
	if err != nil || t.handlers.Queue(r.Tenant, h) != r.TaskQueue {
		return err // Another handler has taken the name since.
	}
	return t.schemas.Check("result", h.OutputSchema, result)
}

// Fail ends an attempt, and the run if it was the last.
func (s *Service) Fail(ctx context.Context, in protocol.Fail) (Ending, error) {
	return s.endLease(ctx, in.Ref, []any{"fail", in}, func(t *txn, r *state) error {
		f, err := t.failureOf(ctx, r, in)
		if err == nil {
			r.failAttempt(f)
		}
		return err
	})
}

// Release gives a run back without using an attempt.
func (s *Service) Release(ctx context.Context, in protocol.Ref) (Ending, error) {
	return s.endLease(ctx, in, "release", func(_ *txn, r *state) error {
		r.release()
		return nil
	})
}

// Suspend ends a lease until every wait is over. The caller has authorized any children among them.
func (s *Service) Suspend(ctx context.Context, in protocol.Suspend) (Ending, error) {
	return s.endLease(ctx, in.Ref, []any{"suspend", in}, func(t *txn, r *state) error {
		if r.Journaled {
			return problem.Invalid("waits", "are opened in the journal by a lease that uses it, which then parks")
		}
		if r.CancelRequested {
			r.release()
			return nil
		}
		err := t.openAll(ctx, r, in.Waits)
		if err == nil {
			r.suspend()
		}
		return err
	})
}

// queueOfOpenRuns returns the queue on which workers would find a handler's open runs, or "" if it has none.
func (s *Service) queueOfOpenRuns(ctx context.Context, tenant, namespace, handler string, version int) (queue string, err error) {
	err = s.db.QueryRow(ctx, `
		SELECT coalesce(max(task_queue), '') FROM runs
		WHERE tenant = $1 AND namespace = $2 AND handler = $3 AND $4 IN (0, handler_version)
			AND ended_at IS NULL AND workflow_type = '' AND task_queue <> $5`,
		tenant, namespace, handler, version, s.temporal.TaskQueue).Scan(&queue)
	return queue, err
}
