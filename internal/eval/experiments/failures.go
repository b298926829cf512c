package experiments

import (
	"context"
	"fmt"
	"net/http"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/ledger"
)

// leastFailures is how many of the first cases must fail to stop an experiment, unless more are in flight or fewer were given.
const leastFailures = 5

func (e *experiment) windowSize() int {
	if e.done == 0 {
		return max(e.Concurrency, leastFailures)
	}
	return e.Concurrency
}

// holdFailures keeps a broken handler from using up the case ids. Until a case has been admitted, it returns how many at the front
// of the window have failed, and so must wait for one that does not. If all have, it forgets their children and returns the first's error.
func (e *experiment) holdFailures(ctx context.Context, window []slot) (held int, err error) {
	// One failure does not show that a handler is broken, if the procedure has trials.
	if e.done > 0 || (len(window) == 1 && e.subject.Outcomes.Accepted > 0) {
		return 0, nil
	}
	var first string
	var workKeys [][]byte
	for i, s := range window {
		if s.recorded {
			return 0, nil
		}
		if s.unready() {
			return i, nil
		}
		cause, err := e.failure(ctx, s)
		if err != nil || cause == "" {
			return i, err
		}
		if workKeys = append(workKeys, s.workKey); i == 0 {
			first = cause
		}
	}
	if _, err := e.DB.Exec(ctx, `DELETE FROM experiment_arms WHERE work_key = ANY($1)`, workKeys); err != nil {
		return 0, err
	}
	return 0, problem.New(http.StatusUnprocessableEntity, "handler_failing",
		"handler %q failed on every case so far (%d), so none was admitted, and starting again runs them afresh. In case %q, %s",
		e.Handler, len(window), window[0].caseID, first)
}

// failure says what the handler did wrong in a case whose runs have ended, or "".
func (e *experiment) failure(ctx context.Context, s slot) (string, error) {
	for i, a := range s.arms {
		child, err := e.Runs.Read(ctx, a.runID)
		if err != nil {
			return "", err
		}
		var cause string
		switch m := measure(child); {
		case m.status == cancelled:
			continue
		case child.Error != nil:
			cause = m.trouble + ": " + problem.Clean(child.Error.Message, 1000)
		case m.trouble != "":
			cause = m.trouble
		case m.utility == nil || !ledger.IsUtility(*m.utility):
			cause = "returned no utility from 0 to 1"
		case m.cost == nil && armNames[i] == candidate:
			cause = "returned no cost_units"
		default:
			continue
		}
		return fmt.Sprintf("the %s's run %s %s", armNames[i], a.runID, cause), nil
	}
	return "", nil
}
