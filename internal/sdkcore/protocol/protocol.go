// Package protocol is the protocol between a worker and the server, over HTTP or in
// one process. It imports nothing of the server, so that sdk/go can use it.
package protocol

import (
	"context"
	"encoding/json"
	"time"
)

// Lost is the code of the refusal that a lease gets once it has ended, run out or been replaced.
const Lost = "lease_lost"

// Service is what a worker can do with a lease. Every call is safe to repeat.
type Service interface {
	Heartbeat(context.Context, Heartbeat) (LeaseState, error)
	Append(context.Context, Append) (JournalPage, error)
	ReadJournal(context.Context, ReadJournal) (JournalPage, error)
	Park(context.Context, Park) (LeaseOutcome, error)
	Suspend(context.Context, Suspend) (LeaseOutcome, error)
	Complete(context.Context, Complete) (LeaseOutcome, error)
	Fail(context.Context, Fail) (LeaseOutcome, error)
	Release(context.Context, Ref) (LeaseOutcome, error)
}

// Request asks for a run to work on.
type Request struct {
	Handler        string  `json:"handler" is:"name"`
	HandlerVersion int     `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647" doc:"The highest, if omitted."`
	Worker         string  `json:"worker,omitzero" maxBytes:"256" doc:"A name for the run's history."`
	WaitSeconds    float64 `json:"wait_seconds,omitzero" minimum:"0" maximum:"60" doc:"How long to wait for work; about a second at least."`
	Journal        bool    `json:"journal,omitzero" doc:"Whether the worker uses the journal. A run that such a worker has held is leased to no other kind."`
}

// Poll asks for runs of all of a worker's handlers. Its leases use the journal.
type Poll struct {
	Handlers    []FreeSlots `json:"handlers" minItems:"1" maxItems:"1000"`
	Worker      string      `json:"worker,omitzero" maxBytes:"256" doc:"A name for the runs' histories."`
	WaitSeconds float64     `json:"wait_seconds,omitzero" minimum:"0" maximum:"60" doc:"How long to wait for work; a second at least."`
}

// FreeSlots says how many runs of one version of a handler a worker can take.
type FreeSlots struct {
	Handler        string `json:"handler" is:"name"`
	HandlerVersion int    `json:"handler_version" minimum:"1" maximum:"2147483647"`
	Slots          int    `json:"slots" minimum:"1" maximum:"1000000"`
}

// PollResult is the answer to a poll.
type PollResult struct {
	Leases  []Lease     `json:"leases" doc:"Empty if no work came."`
	Unknown []FreeSlots `json:"unknown" doc:"The handlers that are not registered and have no open run."`
}

// Lease is the sole right to work on a run, for as long as heartbeats renew it.
type Lease struct {
	Token            string                     `json:"lease_token" doc:"A secret."`
	RunID            string                     `json:"run_id"`
	OriginID         string                     `json:"origin_id,omitzero" doc:"Of a retry: the first run's id."`
	Namespace        string                     `json:"namespace"`
	Handler          string                     `json:"handler"`
	HandlerVersion   int                        `json:"handler_version"`
	Input            json.RawMessage            `json:"input"`
	Attempt          int                        `json:"attempt" doc:"Counts from 1, and again after each wait."`
	LeaseSeconds     float64                    `json:"lease_seconds" doc:"The lease runs out this long after the last heartbeat."`
	Checkpoints      map[string]json.RawMessage `json:"checkpoints"`
	LargeCheckpoints []string                   `json:"large_checkpoints" doc:"The keys of checkpoints that were too large to send along."`
	Traceparent      string                     `json:"traceparent" doc:"The W3C trace context of the run, or empty."`
	Journal          *JournalHead               `json:"journal,omitzero" doc:"In place of the checkpoints, if the worker asked for it."`
}

// Ref names a lease.
type Ref struct {
	Token string `json:"lease_token" maxBytes:"256"`
}

// LeaseToken lets every request that embeds a Ref be located alike.
func (r Ref) LeaseToken() string { return r.Token }

// Progress is how far a run has come.
type Progress struct {
	Fraction float64 `json:"fraction" required:"false" minimum:"0" maximum:"1"`
	Message  string  `json:"message" required:"false" doc:"Cut to 1,024 bytes."`
}

// Heartbeat renews a lease.
type Heartbeat struct {
	Ref
	Progress *Progress `json:"progress,omitzero"`
}

// Load asks for a checkpoint.
type Load struct {
	Ref
	Key string `json:"key" minLength:"1" maxBytes:"512"`
}

// Save stores a step's result.
type Save struct {
	Load
	Value json.RawMessage `json:"value,omitzero"`
}

// Checkpoint is the result of a step or the outcome of a wait.
type Checkpoint struct {
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value"`
	CreatedAt time.Time       `json:"created_at"`
	Failure   *RunError       `json:"failure,omitzero" doc:"Set if the step failed and the handler went on. The value is then null."`
	Closed    bool            `json:"closed,omitzero" doc:"Set if the handler gave up the step or the wait. The value is then null."`

	Usage map[string]float64 `json:"usage,omitzero" doc:"What the step reported, in all its tries."`
}

// Suspend ends a lease until every wait is over.
type Suspend struct {
	Ref
	Waits []Wait `json:"waits" minItems:"1" maxItems:"100"`
}

// Complete ends a run with its result, or hands it on to a successor.
type Complete struct {
	Ref
	Result     json.RawMessage `json:"result,omitzero"`
	ContinueAs *Successor      `json:"continue_as,omitzero" doc:"In place of a result: start a successor with the run's key and its unread events."`
	Pending    []string        `json:"pending,omitzero" maxItems:"1000" maxBytes:"512" doc:"The waits for events whose outcomes the handler was never given. What they took counts as unread."`
	Delivered  *int64          `json:"delivered,omitzero" minimum:"0" doc:"The seq of the last entry that the handler was given, or 0. Events in later entries count as unread."`
}

// Successor is the run that continues another.
type Successor struct {
	Input json.RawMessage `json:"input,omitzero"`
}

// Fail ends an attempt.
type Fail struct {
	Ref
	Error             RunError `json:"error"`
	Retryable         *bool    `json:"retryable,omitzero" doc:"True if omitted. False ends the run whatever attempts are left."`
	RetryAfterSeconds float64  `json:"retry_after_seconds,omitzero" minimum:"0" maximum:"31536000" doc:"The next attempt comes no sooner."`
	Strike            []string `json:"strike,omitzero" maxItems:"50000" maxBytes:"520" doc:"The keys of failures and closings to take out of the journal, so that they are tried again."`
}

// LeaseState answers a call that leaves the lease held.
type LeaseState struct {
	CancelRequested bool `json:"cancel_requested" doc:"If so, stop and release the lease. It is no longer renewed."`
}

// LeaseOutcome answers the call that ends a lease.
type LeaseOutcome struct {
	Status string `json:"status" enum:"queued,waiting,succeeded,failed,cancelled,timed_out" doc:"The run's status as the lease ended."`
}

// Seconds turns a number of seconds into a duration.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
