package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// A fan-out is one wait for many children. The server starts each as another ends,
// so the parent holds no worker meanwhile and is replayed once, after the last.

const defaultConcurrency = 100

// keepInputs stores a share of a fan-out's inputs, and returns the fan-out as its wait shows it.
func (t *txn) keepInputs(ctx context.Context, r *state, location, key string, c protocol.ChildRuns) (*protocol.ChildRuns, error) {
	if c.Offset+len(c.Inputs) > c.Count {
		return nil, problem.Invalid(location+".inputs", "go past the count of %d", c.Count)
	}
	h, err := t.childHandler(ctx, r, location, c.Handler, c.HandlerVersion)
	if err != nil {
		return nil, err
	}
	inputs, hashes := make([]string, len(c.Inputs)), make([][]byte, len(c.Inputs))
	for i, input := range c.Inputs {
		if inputs[i] = string(orNull(input)); r.OriginID != "" {
			hashes[i] = op.Hash(orNull(input))
		}
		if err := t.AcceptInput(fmt.Sprintf("%s.inputs[%d]", location, c.Offset+i), r.Tenant, h, orNull(input)); err != nil {
			return nil, err
		}
	}
	var batch pgx.Batch
	// An earlier lease may have sent other inputs before it was lost.
	batch.Queue(`DELETE FROM run_fanouts WHERE run_id = $1 AND key = $2 AND place >= $3`, r.ID, key, c.Offset)
	batch.Queue(`
		INSERT INTO run_fanouts (run_id, key, place, input)
		SELECT $1, $2, $3 + n - 1, input::json FROM unnest($4::text[]) WITH ORDINALITY i(input, n)`, r.ID, key, c.Offset, inputs)
	if r.OriginID != "" {
		batch.Queue(reuseChildrenSQL, r.ID, key, c.Offset, hashes, h.Name)
	}
	batch.Queue(`SELECT count(*) FROM run_fanouts WHERE run_id = $1 AND key = $2`, r.ID, key).QueryRow(func(row pgx.Row) error {
		var kept int
		if err := row.Scan(&kept); err != nil || kept == c.Offset+len(c.Inputs) {
			return err
		}
		return problem.Invalid(location+".offset", "is %d, and %d inputs have been sent", c.Offset, kept-len(c.Inputs))
	})
	shown := &protocol.ChildRuns{Handler: h.Name, HandlerVersion: h.Version, Count: c.Count, Concurrency: cmp.Or(c.Concurrency, defaultConcurrency)}
	return shown, t.tx.SendBatch(ctx, &batch).Close()
}

// fanOutOutcomes moves each fan-out on, and returns the outcomes of those whose children have all ended.
func (t *txn) fanOutOutcomes(ctx context.Context, r *state) (outcomes []outcome, err error) {
	for _, w := range r.Waits {
		if w.Children == nil {
			continue
		}
		last, err := t.collectParts(ctx, r, w)
		// The children that a retry reuses have ended already, so nothing would wake it for them.
		for before := -1; err == nil && r.OriginID != "" && before < w.Children.Ended; {
			before = w.Children.Ended
			_, err = t.collectParts(ctx, r, w)
		}
		if err == nil && inTime(w, r.Now) {
			err = t.refill(ctx, r, w)
		}
		if err != nil {
			return nil, err
		}
		if w.Children.Ended == w.Children.Count {
			o := outcome{key: w.Key, at: last.at, value: mustJSON(map[string]int{"count": w.Children.Count})}
			if w.Children.Failed > 0 {
				o.status = Failed
			}
			outcomes = append(outcomes, o)
		}
	}
	return outcomes, nil
}

// windowSQL is the children of a fan-out that are open or next to start.
const windowSQL = `(SELECT * FROM run_fanouts WHERE run_id = $1 AND key = $2 ORDER BY place LIMIT $3) next`

// collectParts writes the outcomes of the children that have ended into the journal, and returns the last.
func (t *txn) collectParts(ctx context.Context, r *state, w protocol.Wait) (last endedChild, err error) {
	last.at = r.Now
	places := map[string]int{}
	var ids []string
	var id string
	var place int
	rows, _ := t.tx.Query(ctx, `SELECT child_id, place FROM `+windowSQL+` WHERE child_id IS NOT NULL`, r.ID, w.Key, w.Children.Concurrency)
	if _, err := pgx.ForEachRow(rows, []any{&id, &place}, func() error {
		places[id], ids = place, append(ids, id)
		return nil
	}); err != nil {
		return last, err
	}
	ended, err := t.endedChildren(ctx, ids)
	var done []int
	for _, child := range ended {
		if inTime(w, child.at) {
			r.putPart(w, places[child.RunID], child.ChildOutcome)
			last, done = child, append(done, places[child.RunID])
		}
	}
	if err == nil && done != nil {
		_, err = t.tx.Exec(ctx, `DELETE FROM run_fanouts WHERE run_id = $1 AND key = $2 AND place = ANY($3)`, r.ID, w.Key, done)
	}
	return last, err
}

// putPart gives a part a key of its own, with a control character that a user's key is unlikely to hold.
func (r *state) putPart(w protocol.Wait, place int, child protocol.ChildOutcome) {
	if w.Children.Ended++; child.Status != Succeeded {
		w.Children.Failed++
	}
	part := entry{key: fmt.Sprint(w.Key, "\x1f", place), kind: protocol.EntryPart, value: mustJSON(child), detail: detail{Inside: w.Key, Place: place}}
	r.put(part, HistoryEntry{Type: "child_ended", Key: w.Key, ChildID: child.RunID})
}

// refill starts children until the fan-out has as many open as it may. In a tree that is
// half full that is one, which leaves room for the children's own children.
func (t *txn) refill(ctx context.Context, r *state, w protocol.Wait) error {
	for {
		rows, _ := t.tx.Query(ctx, `SELECT place, input::text FROM `+windowSQL+` WHERE child_id IS NULL`, r.ID, w.Key, w.Children.Concurrency)
		next, err := pgx.CollectRows(rows, pgx.RowToStructByName[struct {
			Place int
			Input string
		}])
		if err != nil || len(next) == 0 {
			return err
		}
		h, missing := t.handlers.Find(ctx, t.tx, r.Tenant, r.Namespace, w.Children.Handler, w.Children.HandlerVersion)
		var batch pgx.Batch
		refused := false
		open := min(w.Children.Concurrency, w.Children.Count-w.Children.Ended) - len(next)
		for _, child := range next {
			size, err := t.treeSize(ctx, r)
			if err != nil {
				return err
			}
			if open > 0 && size >= t.limits.TreeRuns/2 {
				break
			}
			id, err := "", missing
			if err == nil {
				id, err = t.startPart(ctx, r, h, json.RawMessage(child.Input))
			}
			switch p := problem.As(err); {
			case p != nil: // The tree is full, or the handler was deleted or replaced since the wait opened.
				r.putPart(w, child.Place, protocol.ChildOutcome{Status: Failed, Error: &protocol.RunError{Code: p.Code, Message: p.Detail}})
				batch.Queue(`DELETE FROM run_fanouts WHERE run_id = $1 AND key = $2 AND place = $3`, r.ID, w.Key, child.Place)
				refused = true
			case err != nil:
				return err
			default:
				open++
				batch.Queue(`UPDATE run_fanouts SET child_id = $4, input = 'null' WHERE run_id = $1 AND key = $2 AND place = $3`, r.ID, w.Key, child.Place, id)
			}
		}
		if err := t.tx.SendBatch(ctx, &batch).Close(); err != nil || !refused {
			return err
		}
	}
}

func (t *txn) startPart(ctx context.Context, parent *state, h handlers.Handler, input json.RawMessage) (string, error) {
	return t.createChild(ctx, parent, "input", draft{handler: h, input: input, operation: "append_journal", requestHash: op.Hash(input)})
}

// dropFanOut forgets the children that have not begun, and returns those that are open.
func (t *txn) dropFanOut(ctx context.Context, r *state, key string) ([]string, error) {
	rows, _ := t.tx.Query(ctx, `
		WITH dropped AS (DELETE FROM run_fanouts WHERE run_id = $1 AND key = $2 RETURNING child_id)
		SELECT child_id FROM dropped WHERE child_id IS NOT NULL`, r.ID, key)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
