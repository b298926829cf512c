package runs

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// outcome is how a wait ended, and when.
type outcome struct {
	key    string
	at     time.Time
	value  json.RawMessage
	events []takenEvent
	// status is that of a child run, or TimedOut for a wait that was for more than time.
	status string
}

// settle brings a run up to now: its deadline, its lease, a cancel request and its waits.
// Every path calls it before it decides anything, so the first outcome committed wins.
func (t *txn) settle(ctx context.Context, r *state) error {
	r.catchUp()
	var outcomes []outcome
	for _, find := range []func(context.Context, *state) ([]outcome, error){t.eventOutcomes, t.childOutcomes, t.fanOutOutcomes} {
		found, err := find(ctx, r)
		if err != nil {
			return err
		}
		outcomes = append(outcomes, found...)
	}
	// What came before a wait's "until" wins, however late anyone looks.
	for _, w := range r.Waits {
		if w.Until != nil && !r.Now.Before(*w.Until) && !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.key == w.Key }) {
			o := outcome{key: w.Key, at: *w.Until, value: mustJSON(protocol.Outcome{TimedOut: true})}
			if w.Question != nil || hasChildren(w) || eventNames(w) != nil {
				o.status = TimedOut
			}
			outcomes, r.dropped = append(outcomes, o), append(r.dropped, w)
		}
	}
	// The journal's order decides races, so it is the order in which things happened. Without one, it is the waits' own.
	slices.SortStableFunc(outcomes, func(a, b outcome) int {
		if !r.Journaled {
			return r.waitIndex(a.key) - r.waitIndex(b.key)
		}
		return a.at.Compare(b.at)
	})
	for _, o := range outcomes {
		r.endWait(r.waitIndex(o.key), o)
	}
	return nil
}

func inTime(w protocol.Wait, at time.Time) bool { return w.Until == nil || at.Before(*w.Until) }

func (t *txn) childOutcomes(ctx context.Context, r *state) (outcomes []outcome, err error) {
	waits := map[string]protocol.Wait{}
	var ids []string
	for _, w := range r.Waits {
		if w.Child != nil {
			waits[w.Child.RunID], ids = w, append(ids, w.Child.RunID)
		}
	}
	ended, err := t.endedChildren(ctx, ids)
	for _, child := range ended {
		if w := waits[child.RunID]; inTime(w, child.at) {
			outcomes = append(outcomes, outcome{key: w.Key, at: child.at, value: mustJSON(child.ChildOutcome), status: child.Status})
		}
	}
	return outcomes, err
}

type endedChild struct {
	protocol.ChildOutcome
	at time.Time
}

// endedChildren returns those of the runs that have ended, in the order that they did. One that was continued ends as its last successor does.
func (t *txn) endedChildren(ctx context.Context, ids []string) ([]endedChild, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	rows, _ := t.tx.Query(ctx, `
		SELECT first.id, last.* FROM runs first, LATERAL (
			SELECT status, result, error - 'stack', ended_at WHERE continued_as IS NULL
			UNION ALL (SELECT status, result, error - 'stack', ended_at FROM runs WHERE chain_id = first.id AND first.continued_as IS NOT NULL ORDER BY generation DESC LIMIT 1)
		) last
		WHERE first.id = ANY($1) AND first.ended_at IS NOT NULL AND last.ended_at IS NOT NULL ORDER BY last.ended_at`, ids)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c endedChild, err error) {
		err = row.Scan(&c.RunID, &c.Status, (*[]byte)(&c.Result), &c.Error, &c.at)
		return c, err
	})
}

// settled locks a run and brings it up to now.
func (t *txn) settled(ctx context.Context, id string) (*state, error) {
	r, err := t.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, t.settle(ctx, r)
}

func runEnded(r *state) error {
	return problem.Conflict("run_ended", "run %s has ended: it is %s", r.ID, r.Status)
}
