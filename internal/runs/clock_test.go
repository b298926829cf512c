package runs_test

import (
	"errors"

	"go.temporal.io/api/serviceerror"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/workflows"
)

// A test that needs a deadline to pass in a certain state sets a distant one, waits for the state, and
// then brings the deadline forward. A short deadline would pass too early on a busy machine.
//
// The new time is a little ahead, so that normally it is the workflow's timer that ends the wait.
const soon = `clock_timestamp() + interval '300 milliseconds'`

// expireRun brings a run's deadline forward. A lease never outlasts the deadline, so it moves too.
func expireRun(s *Stack, id string) {
	s.T.Helper()
	reschedule(s, id, `deadline = `+soon+`, lease_expires_at = CASE WHEN lease_hash IS NOT NULL THEN `+soon+` END`)
}

// expireLease brings the end of a run's lease forward.
func expireLease(s *Stack, id string) {
	s.T.Helper()
	reschedule(s, id, `lease_expires_at = `+soon)
}

// expireWait brings the timeout of a run's first wait forward. The wait must have one.
func expireWait(s *Stack, id string) {
	s.T.Helper()
	Equal(s.T, s.Run(id).Raw("waiting.0.until") != "", true)
	reschedule(s, id, `waits = jsonb_set(waits::jsonb, '{0,until}', to_jsonb(`+soon+`))::json`)
}

// reschedule updates a run's row, and wakes its workflow to set its timer again.
func reschedule(s *Stack, id, assignments string) {
	s.T.Helper()
	updated, err := s.DB.Exec(s.T.Context(), `UPDATE runs SET `+assignments+` WHERE id = $1 AND ended_at IS NULL`, id)
	Check(s.T, err)
	Equal(s.T, updated.RowsAffected(), 1)
	unlessClosed(s, s.Temporal().SignalWorkflow(s.T.Context(), id, "", workflows.WakeSignal, nil))
}

// unlessClosed stops the test at an error, unless Temporal says that the workflow or the activity is already over.
func unlessClosed(s *Stack, err error) {
	s.T.Helper()
	if _, closed := errors.AsType[*serviceerror.NotFound](err); !closed {
		Check(s.T, err)
	}
}
