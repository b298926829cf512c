package runs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// These bound what a run lists under "waiting".
const (
	maxOpenWaits = 1000
	waitsBytes   = 256 << 10
)

// openAll opens the waits of a run that is suspended until all are over.
func (t *txn) openAll(ctx context.Context, r *state, waits []protocol.Wait) error {
	keys := make([]string, 0, len(waits))
	for i, w := range waits {
		location := fmt.Sprintf("waits[%d]", i)
		if slices.Contains(keys, w.Key) {
			return problem.Invalid(location+".key", "%q is used twice", w.Key)
		}
		if w.Events != nil || w.TakeAll || w.Children != nil || (w.Question != nil && w.Question.OthersOnly) {
			return problem.Invalid(location, "may have others_only, events, take_all or children only in the journal")
		}
		if err := t.prepareWait(ctx, r, location, &w); err != nil {
			return err
		}
		keys, r.Waits = append(keys, w.Key), append(r.Waits, w)
	}
	var taken []string
	if err := t.tx.QueryRow(ctx, `SELECT array_agg(key) FROM run_checkpoints WHERE run_id = $1 AND key = ANY($2)`, r.ID, keys).Scan(&taken); err != nil {
		return err
	}
	if len(taken) > 0 {
		return problem.Conflict("checkpoint_conflict", "the run already has checkpoint %q: a wait needs a key of its own", taken[0])
	}
	return t.checkWaits(r)
}

// checkWaits refuses open waits that are too many or too large.
func (t *txn) checkWaits(r *state) error {
	if r.Checkpoints+len(r.Waits) > t.limits.Checkpoints {
		return t.tooManyCheckpoints()
	}
	if len(r.Waits) > maxOpenWaits {
		return problem.Invalid("waits", "would be more than %d at once: close the waits that lose a race", maxOpenWaits)
	}
	text, err := jsonv2.Marshal(r.Waits)
	if err != nil {
		return problem.Invalid("waits", "%v", err)
	}
	if len(text) > waitsBytes {
		return problem.TooLarge("waits", len(text), waitsBytes)
	}
	return nil
}

// prepareWait checks a wait that a worker asks for, starts its child, and makes it what the run lists.
func (t *txn) prepareWait(ctx context.Context, r *state, location string, w *protocol.Wait) (err error) {
	kinds := 0
	for _, given := range []bool{w.Event != "", w.Events != nil, w.Question != nil, w.Child != nil, w.Children != nil, w.Throttle != nil} {
		if given {
			kinds++
		}
	}
	switch {
	case w.Throttle != nil && (w.AfterSeconds != nil || w.Until != nil):
		return problem.Invalid(location+".throttle", "sets the time itself, and so goes with neither until nor after_seconds")
	case w.AfterSeconds != nil && w.Until != nil:
		return problem.Invalid(location, "may have only one of until and after_seconds")
	case w.AfterSeconds != nil:
		w.Until, w.AfterSeconds = new(r.Now.Add(protocol.Seconds(*w.AfterSeconds))), nil
	case w.Until != nil:
		w.Until = new(w.Until.UTC())
	}
	switch {
	case kinds > 1:
		return problem.Invalid(location, "may have only one of event, question and child, or of events, children and throttle")
	case kinds == 0 && w.Until == nil:
		return problem.Invalid(location, "needs one of until, event, question and child")
	case w.TakeAll && w.Event == "":
		return problem.Invalid(location+".take_all", "goes only with event")
	case w.FailedTries != 0:
		return problem.Invalid(location+".failed_tries", "is set by the server")
	case w.Throttle != nil:
		w.Until, err = t.reserveRate(ctx, r, location+".throttle", *w.Throttle)
	case w.Question != nil:
		r.asked = append(r.asked, *w)
		return t.checks.For(r.Tenant).AcceptQuestion(location+".question.schema", w.Question.Schema)
	case r.Job != "" && watches(*w):
		_, err = t.lock(ctx, w.Child.RunID)
	case w.Child != nil && !inTime(*w, r.Now):
		w.Child = nil // Its time is up before it could start.
	case w.Child != nil:
		w.Child, err = t.startChild(ctx, r, location+".child", *w.Child)
	case w.Children != nil:
		w.Children, err = t.keepInputs(ctx, r, location+".children", w.Key, *w.Children)
	}
	return err
}

// opening is the history's entry for a wait.
func opening(w protocol.Wait) HistoryEntry {
	e := HistoryEntry{Type: "wait_opened", Key: w.Key, Kind: "sleep"}
	switch {
	case w.Question != nil:
		e.Kind = "question"
	case w.Child != nil:
		e.Kind, e.Name, e.ChildID = "child", w.Child.Handler, w.Child.RunID
	case w.Children != nil:
		e.Kind, e.Name = "children", w.Children.Handler
	case w.Throttle != nil:
		e.Kind, e.Name = "throttle", w.Throttle.Name
	case eventNames(w) != nil:
		e.Kind, e.Name = "event", problem.Clean(strings.Join(eventNames(w), ", "), 256)
	}
	return e
}
