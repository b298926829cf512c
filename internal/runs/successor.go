package runs

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// A run gets a successor when its handler asks for one, or when it has a key and succeeds with events unread.
// The successor is made in the transaction that ends the run, so a key's events are never without an open run.

// latestOf returns the last successor in a chain, or "" if none is stored.
func latestOf(ctx context.Context, db postgres.Querier, chainID string) (id string, err error) {
	err = db.QueryRow(ctx, `SELECT coalesce((SELECT id FROM runs WHERE chain_id = $1 ORDER BY generation DESC LIMIT 1), '')`, chainID).Scan(&id)
	return id, err
}

// lockLatest locks a run, and then returns its latest successor if it has one.
func (t *txn) lockLatest(ctx context.Context, id string) (*state, error) {
	r, err := t.lock(ctx, id)
	for err == nil && r.ContinuedAs != nil {
		if id, err = latestOf(ctx, t.tx, r.ChainID); err != nil || id == "" || id == r.ID {
			break
		}
		r, err = t.lock(ctx, id)
	}
	return r, err
}

// planContinuation returns the successor that a handler asks for. It keeps the run's deadline.
func (t *txn) planContinuation(ctx context.Context, r *state, input json.RawMessage) (*draft, error) {
	var ofJob bool
	if err := t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM runs WHERE id = $1 AND job <> '')`, r.ParentID).Scan(&ofJob); err != nil {
		return nil, err
	}
	if ofJob || !r.Journaled {
		return nil, problem.Invalid("continue_as", "needs a lease that was acquired with journal: true, of a run that is not an experiment's")
	}
	d, err := t.planSuccessor(ctx, r, input)
	if err == nil && r.Deadline != nil {
		d.timeout = max(r.Deadline.Sub(r.Now), time.Millisecond).Seconds()
	}
	return d, err
}

// planSuccessor returns a run like r, on the handler's highest version if that takes the input, and else on r's own.
// Without an input it has r's. It gets as long as r had.
func (t *txn) planSuccessor(ctx context.Context, r *state, input json.RawMessage) (*draft, error) {
	d := &draft{
		tenant: r.Tenant, input: input, priority: r.Priority, triggered: r.Triggered, actor: r.actor(), traceparent: r.Traceparent,
		operation: "complete_lease", key: r.Key, continues: r,
	}
	var own []byte
	err := t.tx.QueryRow(ctx, `SELECT tags, coalesce(extract(epoch FROM deadline - start_at), 0), CASE WHEN $2 THEN input END FROM runs WHERE id = $1`,
		r.ID, input == nil).Scan(&d.tags, &d.timeout, &own)
	if err != nil {
		return nil, err
	}
	if input == nil {
		d.input = own
	}
	if d.requestHash = op.Hash(d.input); r.ParentID != nil {
		shared := slices.DeleteFunc(slices.Clone(r.Slots), func(s slotNeed) bool { return !s.Shared })
		d.parent = &state{row: row{ID: *r.ParentID, RootID: r.RootID, Depth: r.Depth - 1, Priority: r.Priority, Triggered: r.Triggered, Slots: shared}}
	}
	for _, version := range []int{0, r.HandlerVersion} {
		if d.handler, err = t.handlers.Find(ctx, t.tx, r.Tenant, r.Namespace, r.Handler, version); err == nil {
			err = t.AcceptInput("continue_as.input", r.Tenant, d.handler, d.input)
		}
		if problem.As(err) == nil || d.handler.Version == r.HandlerVersion {
			break
		}
	}
	return d, err
}

// unreadEvent is an event that its run ended without giving to the handler.
type unreadEvent struct {
	Seq   int64
	Entry HistoryEntry
	// Goes is whether it may start a successor. One that came from a predecessor does so only if
	// this run read another of its name, or a handler that never reads it would run for ever.
	Goes bool
}

// passOn gives a run that has just ended its successor, if it gets one, and names the events that go to none.
func (t *txn) passOn(ctx context.Context, r *state) error {
	if !r.justEnded() || (!r.HadEvents && r.continuation == nil) {
		return nil
	}
	rows, _ := t.tx.Query(ctx, unreadEventsSQL, r.ID, r.Status != Succeeded && r.statusBefore != Running)
	unread, err := pgx.CollectRows(rows, pgx.RowToStructByPos[unreadEvent])
	if err != nil {
		return err
	}
	next := r.continuation
	if next == nil && r.Status == Succeeded && r.Key != nil && !r.CancelRequested && slices.ContainsFunc(unread, func(e unreadEvent) bool { return e.Goes }) {
		next, err = t.planSuccessor(ctx, r, nil)
		if refusal := problem.As(err); refusal != nil {
			next = nil
			r.recordBeforeEnd(HistoryEntry{Type: "warning", Message: problem.Clean("no successor could start for the unread events: "+refusal.Detail, 2048)})
		} else if err != nil {
			return err
		}
	}
	var passed []unreadEvent
	for _, e := range unread {
		if next != nil && (e.Goes || r.continuation != nil) {
			passed = append(passed, e)
		} else {
			r.recordBeforeEnd(HistoryEntry{Type: "event_unread", Name: e.Entry.Name, EventSeq: e.Seq})
		}
	}
	if next == nil {
		return nil
	}
	return t.startSuccessor(ctx, r, *next, passed)
}

func (t *txn) startSuccessor(ctx context.Context, r *state, d draft, events []unreadEvent) error {
	if err := t.freeKey(ctx, r); err != nil {
		return err
	}
	next, _, err := t.create(ctx, d)
	if err != nil {
		return err
	}
	r.ContinuedAs = &next.ID
	r.recordBeforeEnd(HistoryEntry{Type: "continued", RunID: next.ID})
	var from, to []int64
	for _, e := range events {
		from, to = append(from, e.Seq), append(to, next.record(HistoryEntry{Type: "event", Name: e.Entry.Name, Actor: e.Entry.Actor, RunID: r.ID}))
		next.HadEvents = true
	}
	t.writes.Queue(`UPDATE run_events SET run_id = $2, seq = new FROM unnest($3::bigint[], $4::bigint[]) moved(old, new) WHERE run_id = $1 AND seq = old`,
		r.ID, next.ID, from, to)
	return nil
}
