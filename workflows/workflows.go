// Package workflows is Tenure's deterministic Temporal code. It does no I/O.
//
// A run's state is in Postgres. Its workflow keeps the timers, hands out the work
// and numbers the leases, and after each of those learns from a Next what follows.
// So a repeated signal is harmless, and continue-as-new carries nothing but a number.
//
// Open workflows replay against this code: testdata holds histories that must keep
// replaying. It is part of the tenure program, not a Go API for users.
package workflows

import (
	"encoding/json"
	"time"
)

// The names by which Temporal knows the workflow, its signal and its activities.
const (
	RunWorkflow     = "tenure.run"
	WakeSignal      = "wake"
	WorkActivity    = "tenure.work"
	AdvanceActivity = "tenure.advance"
)

// Params start a run's workflow.
type Params struct {
	Handler string `json:"handler"`
	// Input is a copy for people who read the Temporal UI, left out if it is large.
	// For a Workflow it is the argument.
	Input json.RawMessage `json:"input,omitempty"`

	TaskQueue string `json:"task_queue"`
	// Lease is how long an activity may go without a heartbeat.
	Lease time.Duration `json:"lease_ns"`
	// Priority is that of the work. The workflow's own tasks have none, or one tenant's urgent runs would hold up all others.
	Priority int `json:"priority,omitempty"`
	// Workflow is the type of the user's own workflow that does the work, if one does.
	Workflow string `json:"workflow,omitempty"`
	// Console is the URL of the run's page, if there is a console.
	Console string `json:"console,omitempty"`
	// RolloverEvents is the length of history at which the workflow continues as new.
	RolloverEvents int  `json:"rollover_events"`
	Next           Next `json:"next"`
}

// Next is what Postgres says of a run.
type Next struct {
	// Ready means that a worker should take the run now.
	Ready bool `json:"ready,omitempty"`
	// Within is how soon to ask again if nothing else happens. Zero is never.
	// At is the same moment by Postgres's clock.
	Within time.Duration `json:"within_ns,omitempty"`
	At     time.Time     `json:"at,omitzero"`
	// Fence is the highest lease number that has been used, and Held says that a worker still has it.
	Fence int64 `json:"fence,omitempty"`
	Held  bool  `json:"held,omitempty"`
	// Cancel says that someone has asked the run to stop.
	Cancel bool `json:"cancel,omitempty"`
	End    *End `json:"end,omitempty"`
	// Summary names the next activity or timer in the Temporal UI, and Details describes the run there.
	Summary string `json:"summary,omitempty"`
	Details string `json:"details,omitempty"`
}

// End is how a run ended. It is the workflow's result.
type End struct {
	Status string `json:"status"`
	// Result is a copy for people, left out if it is large.
	Result       json.RawMessage `json:"result,omitempty"`
	ErrorCode    string          `json:"error_code,omitempty"`
	ErrorMessage string          `json:"error_message,omitempty"`
}

// Work is the input of WorkActivity, which a worker takes as a lease with that number.
type Work struct {
	RunID  string `json:"run_id"`
	Number int64  `json:"lease"`
}

// News is the input of AdvanceActivity: what the workflow knows and Postgres may not.
type News struct {
	RunID string `json:"run_id"`
	// GaveUp is the number of a lease whose activity is over, so that it must not be granted now.
	GaveUp int64 `json:"gave_up,omitempty"`
	Cancel bool  `json:"cancel,omitempty"`
	// Started and Finished tell of the user's own workflow.
	Started  bool `json:"started,omitempty"`
	Finished *End `json:"finished,omitempty"`
}

// DelegateID is the id of the user's own workflow that does a run's work.
func DelegateID(runID string) string { return runID + ".workflow" }
