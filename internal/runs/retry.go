package runs

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type retryInput struct {
	Ref
	FromStep       string `json:"from_step,omitzero" maxBytes:"512" doc:"The key of a step or a wait. It is done again, and so is all that ended after it."`
	HandlerVersion int    `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647" doc:"The old run's, if omitted."`
}

// carry picks the entries of a journal that a retry begins with.
type carry struct {
	// cut is the seq of the first entry that is left behind.
	cut int64
	// except are the keys of earlier ones that are left behind too.
	except []string
	// reuse are those among them whose children, if they are fan-outs, are kept where they succeeded.
	reuse   []string
	answers bool
}

func (s *Service) retry(ctx context.Context, c *op.Call, in retryInput) (Run, error) {
	if err := s.RequireUpgraded(ctx); err != nil {
		return Run{}, err
	}
	return s.admit(ctx, c, func(t *txn) (d draft, err error) {
		// The lock keeps the old run from being pruned while its journal is read.
		rows, _ := t.tx.Query(ctx, selectRun("FOR KEY SHARE"), in.RunID)
		old, err := t.scanRun(rows, in.RunID)
		if err == nil {
			err = old.mayBeRetried(in.FromStep)
		}
		if err != nil {
			return d, err
		}
		d = draft{priority: old.Priority, key: old.Key, retries: old}
		if d.handler, err = t.handlers.Find(ctx, t.tx, old.Tenant, old.Namespace, old.Handler, cmp.Or(in.HandlerVersion, old.HandlerVersion)); err != nil {
			return d, err
		}
		if err := t.requireFreeKey(ctx, old, d); err != nil {
			return d, err
		}
		err = t.tx.QueryRow(ctx, `SELECT input, tags, coalesce(extract(epoch FROM deadline - start_at), 0) FROM runs WHERE id = $1`, old.ID).
			Scan((*[]byte)(&d.input), &d.tags, &d.timeout)
		if err == nil {
			d.carried, err = t.planCarry(ctx, old, in.FromStep)
		}
		if err != nil {
			return d, err
		}
		d.carried.answers = c.Can(authz.RunAnswer, c.Scope)
		return d, t.AcceptInput("input", old.Tenant, d.handler, d.input)
	})
}

func (r *state) mayBeRetried(fromStep string) error {
	switch {
	case r.Job != "":
		return problem.Invalid("run_id", "is a run of %s: call the route that started it again", r.Handler)
	case !r.ended():
		return problem.Conflict("run_open", "run %s is %s: only a run that has ended can be retried", r.ID, r.Status)
	case r.Status == Succeeded && fromStep == "":
		return problem.Invalid("from_step", "is required for a run that has succeeded")
	}
	return nil
}

func (t *txn) requireFreeKey(ctx context.Context, old *state, d draft) error {
	if d.key == nil {
		return nil
	}
	open, err := t.openRunOf(ctx, old.Tenant, d.handler, *d.key)
	if open != nil {
		return problem.Conflict("key_in_use", "run %s is open for the same key: cancel it first, or let it go on", open.ID)
	}
	return err
}

// planCarry leaves behind what was undone, and what would end the retry as it ended the old run.
func (t *txn) planCarry(ctx context.Context, old *state, fromStep string) (c carry, err error) {
	var undone head
	var undoBegan, lastCall int64
	err = t.tx.QueryRow(ctx, retryMarksSQL, old.ID).Scan(&undoBegan, &lastCall, &undone.Key, &undone.Seq)
	if err != nil {
		return c, err
	}
	c.cut = cmp.Or(undone.Seq, undoBegan, math.MaxInt64)
	if fromStep != "" {
		chosen, err := t.placeOf(ctx, old, fromStep)
		switch {
		case err != nil:
			return c, err
		case undone.Seq > 0 && undone.Seq < chosen:
			return c, problem.Invalid("from_step", "comes after step %q, which was undone: retry from that one or an earlier one", undone.Key)
		}
		c.cut = min(c.cut, chosen)
	}
	if old.Status != Failed {
		return c, nil
	}
	// A wait that timed out or whose child failed ended the run if the handler began nothing after it.
	rows, _ := t.tx.Query(ctx, `
		SELECT key, kind, seq, settled FROM run_checkpoints WHERE run_id = $1 AND key = $2 AND kind = 'failure'
		UNION ALL SELECT entry->>'key', 'value', seq, false FROM run_history
		WHERE run_id = $1 AND seq > $3 AND entry->>'outcome' <> 'succeeded' AND $2 = ''
		ORDER BY seq`, old.ID, old.Error.Step, lastCall)
	culprits, err := pgx.CollectRows(rows, pgx.RowToStructByNameLax[head])
	for _, h := range culprits {
		switch {
		case !h.Settled:
			if c.except = append(c.except, h.Key); h.Kind == protocol.EntryValue && h.Seq < c.cut {
				c.reuse = append(c.reuse, h.Key)
			}
		case fromStep == "": // The handler caught it and went on, so what follows belongs to that path.
			c.cut = min(c.cut, h.Seq)
		}
	}
	return c, err
}

// placeOf returns the seq of a key's entry. For a step or a wait that has none, it is past them all.
func (t *txn) placeOf(ctx context.Context, r *state, key string) (seq int64, err error) {
	err = t.tx.QueryRow(ctx, `SELECT seq FROM run_checkpoints WHERE run_id = $1 AND key = $2 AND kind <> $3`, r.ID, key, protocol.EntryPart).Scan(&seq)
	if !errors.Is(err, pgx.ErrNoRows) {
		return seq, err
	}
	err = t.tx.QueryRow(ctx, `
		SELECT $3::bigint FROM run_history WHERE run_id = $1 AND (entry->>'key' = $2 OR (entry->'keys')::jsonb ? $2) LIMIT 1`, r.ID, key, r.Entries+1).Scan(&seq)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.Invalid("from_step", "is %q, and run %s has no such step or wait", key, r.ID)
	}
	return seq, err
}

// carryOver gives a run that has just been made its journal. Each entry gets one in the history, which gives it its seq.
func (t *txn) carryOver(ctx context.Context, old, r *state, c carry) error {
	err := t.tx.QueryRow(ctx, carryOverSQL, pgx.StrictNamedArgs{
		"old": old.ID, "new": r.ID, "cut": c.cut, "except": append([]string{}, c.except...), "answers": c.answers, "after": r.Entries, "now": r.Now,
	}).Scan(&r.Checkpoints)
	r.Entries += int64(r.Checkpoints)
	for i := 0; old.Journaled && i < len(c.reuse); i++ {
		r.put(entry{key: c.reuse[i], kind: protocol.EntryRetry, detail: detail{ReuseFrom: old.ID}}, HistoryEntry{Type: "struck_out", Key: c.reuse[i]})
	}
	if r.Checkpoints > 0 {
		r.Journaled, r.JournalSeq, r.changed = old.Journaled, r.Entries, true
	}
	return err
}
