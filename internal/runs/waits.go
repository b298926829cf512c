package runs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// settle brings a run up to now: its deadline, its lease, a cancel request and its waits.
// Every path calls it before it decides anything, so the first outcome committed wins.
func (t *txn) settle(ctx context.Context, r *state) error {
	r.catchUp()
	for i := 0; i < len(r.waits); {
		value, err := t.outcomeOf(ctx, r, r.waits[i])
		if err != nil {
			return err
		}
		if value == nil {
			i++
			continue
		}
		r.endWait(i, value)
	}
	return nil
}

// outcomeOf returns the outcome of a wait that is over, or nil.
func (t *txn) outcomeOf(ctx context.Context, r *state, w protocol.Wait) (any, error) {
	var value any
	err := pgx.ErrNoRows
	// What came before "until" wins, however late anyone looks.
	switch {
	case w.Event != "":
		var event protocol.Outcome
		value, err = &event, t.tx.QueryRow(ctx, `
			DELETE FROM run_events WHERE (run_id, seq) = (
				SELECT run_id, seq FROM run_events WHERE run_id = $1 AND name = $2 AND accepted_at < coalesce($3::timestamptz, 'infinity')
				ORDER BY seq LIMIT 1)
			RETURNING payload`, r.id, w.Event, w.Until).Scan((*[]byte)(&event.Payload))
	case w.Child != nil:
		child := protocol.ChildOutcome{RunID: w.Child.RunID}
		value, err = &child, t.tx.QueryRow(ctx, `
			SELECT status, result, error FROM runs WHERE id = $1 AND ended_at < coalesce($2::timestamptz, 'infinity')`,
			child.RunID, w.Until).Scan(&child.Status, (*[]byte)(&child.Result), &child.Error)
	}
	if !errors.Is(err, pgx.ErrNoRows) {
		return value, err
	}
	if w.Until == nil || r.now.Before(*w.Until) {
		return nil, nil
	}
	if w.Child != nil {
		if err := t.cancel(ctx, w.Child.RunID, nil); err != nil {
			return nil, err
		}
	}
	return protocol.Outcome{TimedOut: true}, nil
}

// waitsBytes bounds what a run lists under "waiting".
const waitsBytes = 256 << 10

// openWaits checks the waits that a worker asks for and starts the children among them.
func (t *txn) openWaits(ctx context.Context, r *state, asked []protocol.Wait) ([]protocol.Wait, error) {
	waits := slices.Clone(asked)
	keys := make([]string, 0, len(waits))
	for i := range waits {
		w, location := &waits[i], fmt.Sprintf("waits[%d]", i)
		if slices.Contains(keys, w.Key) {
			return nil, problem.Invalid(location+".key", "%q is used twice", w.Key)
		}
		keys = append(keys, w.Key)
		if err := t.openWait(ctx, r, location, w); err != nil {
			return nil, err
		}
	}
	var taken []string
	if err := t.tx.QueryRow(ctx, `SELECT array_agg(key) FROM run_checkpoints WHERE run_id = $1 AND key = ANY($2)`, r.id, keys).Scan(&taken); err != nil {
		return nil, err
	}
	if len(taken) > 0 {
		return nil, problem.Conflict("checkpoint_conflict", "the run already has checkpoint %q: a wait needs a key of its own", taken[0])
	}
	if r.checkpoints+len(waits) > t.limits.Checkpoints {
		return nil, t.tooManyCheckpoints()
	}
	text, err := jsonv2.Marshal(waits)
	if err != nil {
		return nil, problem.Invalid("waits", "%v", err)
	}
	if len(text) > waitsBytes {
		return nil, problem.TooLarge("waits", len(text), waitsBytes)
	}
	return waits, nil
}

func (t *txn) openWait(ctx context.Context, r *state, location string, w *protocol.Wait) (err error) {
	kinds := len(slices.DeleteFunc([]bool{w.Event != "", w.Question != nil, w.Child != nil}, func(given bool) bool { return !given }))
	if w.Until != nil {
		w.Until = new(w.Until.UTC())
	}
	switch {
	case kinds > 1:
		return problem.Invalid(location, "may have only one of event, question and child")
	case kinds == 0 && w.Until == nil:
		return problem.Invalid(location, "needs one of until, event, question and child")
	case w.Question != nil:
		return t.schemas.AcceptQuestion(location+".question.schema", w.Question.Schema)
	case r.job != "" && watches(*w):
		_, err = t.lock(ctx, w.Child.RunID)
	case w.Child != nil && w.Until != nil && !w.Until.After(r.now):
		w.Child = nil // Its time is up before it could start.
	case w.Child != nil:
		w.Child, err = t.startChild(ctx, r, location+".child", *w.Child)
	}
	return err
}
