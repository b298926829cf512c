package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// An activity times out soon, however long its lease, so a task that is lost on its way to a worker costs
// little. Postgres alone says when a lease is over, so one whose activity has timed out goes on.
const (
	longestTaskTimeout = 12 * time.Second
	// TaskHeartbeatInterval is the longest time between the heartbeats that are due to Temporal.
	TaskHeartbeatInterval = 4 * time.Second
)

func (r *state) taskTimeout() time.Duration {
	return min(protocol.Seconds(r.LeaseSeconds), longestTaskTimeout)
}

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
	// HasRoom then takes one of its slots, if the tenant's share has one.
	InProcess bool
	HasRoom   func(tenant string) bool

	// taskToken is kept for the frontend that will end the activity.
	taskToken []byte
	// absent is set if the task came when no worker was there for it.
	absent bool
}

// Grant leases a run under the activity's number, which must be higher than any before it.
func (s *Service) Grant(ctx context.Context, work workflows.Work, taker Taker) (g Grant, err error) {
	r, err := transact(ctx, s, nil, func(t *txn) (*state, error) {
		g.Lease = nil // That of an attempt that was rolled back.
		r, err := t.lock(ctx, work.RunID)
		if err != nil {
			return nil, err
		}
		r.catchUp()
		wanted := work.Number > r.Fence && r.ready() && !taker.absent
		r.raiseFence(work.Number)
		switch {
		case wanted && r.Journaled && !taker.Journal:
			wanted = false
			r.offerLater()
		case wanted && taker.InProcess:
			wanted, err = t.takeJobSlot(ctx, r, taker)
		}
		switch {
		case wanted:
			g.Lease, err = t.lease(ctx, r, taker)
		case taker.taskToken != nil:
			t.writes.Queue(`INSERT INTO run_commands (run_id, tenant, kind, task_token) VALUES ($1, $2, $3, $4)`, r.ID, r.Tenant, wake, taker.taskToken)
			t.toSend = append(t.toSend, r.ID)
		}
		return r, err
	})
	if err != nil {
		return Grant{}, err
	}
	g.Next, g.Origin = r.next(), Origin{r.Tenant, r.Namespace, r.actor(), r.ID, r.Traceparent}
	return g, nil
}

// lease grants a run that is ready. The lease is complete once the transaction's writes have been sent.
func (t *txn) lease(ctx context.Context, r *state, taker Taker) (*protocol.Lease, error) {
	if !r.Journaled && r.Checkpoints > 0 { // Release 0.1.0 does not keep journal_seq.
		if err := t.tx.QueryRow(ctx, `SELECT coalesce(max(seq), 0) FROM run_checkpoints WHERE run_id = $1`, r.ID).Scan(&r.JournalSeq); err != nil {
			return nil, err
		}
	}
	// The token names its run, so that a step needs no lookup before its one statement.
	secret := r.ID + "." + token.New("lease")
	r.grant(token.Hash(secret), taker.Name, taker.Journal)
	var activityUntil *time.Time
	if taker.InProcess {
		activityUntil = new(r.Now.Add(r.taskTimeout() / 2))
	} else {
		t.places.Add(string(r.LeaseHash), place{r.Tenant, r.ID, authz.Scope{Namespace: r.Namespace, Handler: r.Handler}})
	}
	t.writes.Queue(`INSERT INTO run_leases (token_hash, run_id, task_token, activity_until) VALUES ($1, $2, $3, $4)`,
		r.LeaseHash, r.ID, taker.taskToken, activityUntil)
	l := &protocol.Lease{
		Token: secret, RunID: r.ID, OriginID: r.OriginID, Namespace: r.Namespace, Handler: r.Handler, HandlerVersion: r.HandlerVersion, Input: r.input,
		Attempt: r.Attempt, LeaseSeconds: r.LeaseSeconds, Checkpoints: map[string]json.RawMessage{},
		Traceparent: t.telemetry.Lease(r.Traceparent, r.ID, r.Attempt),
	}
	if l.Input == nil {
		t.writes.Queue(`SELECT input FROM runs WHERE id = $1`, r.ID).QueryRow(func(row pgx.Row) error { return row.Scan((*[]byte)(&l.Input)) })
	}
	if taker.Journal || taker.InProcess {
		l.Journal = &protocol.JournalHead{Seq: r.JournalSeq, OpenWaits: keysOf(r.Waits), UndoDeclared: r.UndoDeclared, Undoing: r.undoing(), Written: r.Written}
		if r.StreamSeq > 0 {
			t.listStreamed(r, l.Journal)
		}
	} else if r.Checkpoints > 0 {
		t.sendCheckpoints(r, l)
	}
	return l, nil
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
