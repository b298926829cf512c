package testkit

import (
	"errors"

	"go.temporal.io/api/serviceerror"

	"github.com/tenure/tenure/workflows"
)

// A test that needs a deadline to pass in a certain state sets a distant one, waits for the state, and
// then brings the deadline forward. A short deadline would pass too early on a busy machine.
//
// The new time is a little ahead, so that normally it is the workflow's timer that ends the wait.
const soon = `clock_timestamp() + interval '300 milliseconds'`

// ExpireRun brings a run's deadline forward. A lease never outlasts the deadline, so it moves too.
func (s *Stack) ExpireRun(id string) {
	s.T.Helper()
	s.Reschedule(id, `deadline = `+soon+`, lease_expires_at = CASE WHEN lease_hash IS NOT NULL THEN `+soon+` END`)
}

// ExpireLease brings the end of a run's lease forward.
func (s *Stack) ExpireLease(id string) {
	s.T.Helper()
	// A busy machine may have passed for an outage, which would spare the lease.
	_, err := s.DB.Exec(s.T.Context(), `DELETE FROM outages`)
	Check(s.T, err)
	s.Reschedule(id, `lease_expires_at = `+soon)
}

// ExpireWait brings the timeout of a run's first wait forward. The wait must have one.
func (s *Stack) ExpireWait(id string) {
	s.T.Helper()
	Equal(s.T, s.Run(id).Raw("waiting.0.until") != "", true)
	s.Reschedule(id, `waits = jsonb_set(waits::jsonb, '{0,until}', to_jsonb(`+soon+`))::json`)
}

// Reschedule updates a run's row, and wakes its workflow to set its timer again.
func (s *Stack) Reschedule(id, assignments string) {
	s.T.Helper()
	updated, err := s.DB.Exec(s.T.Context(), `UPDATE runs SET `+assignments+` WHERE id = $1 AND ended_at IS NULL`, id)
	Check(s.T, err)
	Equal(s.T, updated.RowsAffected(), 1)
	// A run that was leased eagerly may have no workflow yet, so the wake is stored too.
	_, err = s.DB.Exec(s.T.Context(), `INSERT INTO run_commands (run_id, kind) SELECT run_id, 'wake' FROM run_commands WHERE run_id = $1 AND kind = 'start'`, id)
	Check(s.T, err)
	s.UnlessClosed(s.Temporal().SignalWorkflow(s.T.Context(), id, "", workflows.WakeSignal, nil))
}

// UnlessClosed stops the test at an error, unless Temporal says that the workflow or the activity is already over.
func (s *Stack) UnlessClosed(err error) {
	s.T.Helper()
	if _, closed := errors.AsType[*serviceerror.NotFound](err); !closed {
		Check(s.T, err)
	}
}
