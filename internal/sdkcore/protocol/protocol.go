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
	Checkpoint(context.Context, Save) (LeaseState, error)
	ReadCheckpoint(context.Context, Load) (Checkpoint, error)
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
}

// Lease is the sole right to work on a run, for as long as heartbeats renew it.
type Lease struct {
	Token            string                     `json:"lease_token" doc:"A secret."`
	RunID            string                     `json:"run_id"`
	Namespace        string                     `json:"namespace"`
	Handler          string                     `json:"handler"`
	HandlerVersion   int                        `json:"handler_version"`
	Input            json.RawMessage            `json:"input"`
	Attempt          int                        `json:"attempt" doc:"Counts from 1, and again after each wait."`
	LeaseSeconds     float64                    `json:"lease_seconds" doc:"The lease runs out this long after the last heartbeat."`
	Checkpoints      map[string]json.RawMessage `json:"checkpoints"`
	LargeCheckpoints []string                   `json:"large_checkpoints" doc:"The keys of checkpoints that were too large to send along."`
	Traceparent      string                     `json:"traceparent" doc:"The W3C trace context of the run, or empty."`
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
}

// Suspend ends a lease until every wait is over.
type Suspend struct {
	Ref
	Waits []Wait `json:"waits" minItems:"1" maxItems:"100"`
}

// Wait is for a time, or for at most one of an event, a question and a child run.
type Wait struct {
	Key      string     `json:"key" minLength:"1" maxBytes:"512" doc:"The checkpoint that the outcome becomes, and a question's question_id."`
	Until    *time.Time `json:"until,omitzero" doc:"If this comes first, the outcome is {timed_out: true}."`
	Event    string     `json:"event,omitzero" maxBytes:"256" doc:"An event's name. The outcome is {payload}."`
	Question *Question  `json:"question,omitzero" doc:"The outcome is {payload} or {declined: true}."`
	Child    *ChildRun  `json:"child,omitzero" doc:"The outcome is {run_id, status, result, error}."`
}

// Question is put to a person.
type Question struct {
	Message string          `json:"message" minLength:"1" maxBytes:"16384"`
	Schema  json.RawMessage `json:"schema" doc:"JSON Schema of a flat object of strings, numbers, booleans and choices."`
}

// ChildRun is a run that another starts and waits for.
type ChildRun struct {
	Handler        string          `json:"handler" is:"name"`
	HandlerVersion int             `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647"`
	Input          json.RawMessage `json:"input,omitzero" doc:"Left out where a run lists its waits."`
	RunID          string          `json:"run_id,omitzero" maxBytes:"128" doc:"Set by the server."`
}

// Outcome is the checkpoint of a wait that is over.
type Outcome struct {
	Payload  json.RawMessage `json:"payload,omitzero"`
	Declined bool            `json:"declined,omitzero"`
	TimedOut bool            `json:"timed_out,omitzero"`
}

// ChildOutcome is the checkpoint of a wait for a child run that has ended.
type ChildOutcome struct {
	RunID  string          `json:"run_id"`
	Status string          `json:"status"`
	Result json.RawMessage `json:"result"`
	Error  *RunError       `json:"error"`
}

// Complete ends a run with its result.
type Complete struct {
	Ref
	Result json.RawMessage `json:"result,omitzero"`
}

// Fail ends an attempt.
type Fail struct {
	Ref
	Error     RunError `json:"error"`
	Retryable *bool    `json:"retryable,omitzero" doc:"True if omitted. False ends the run whatever attempts are left."`
}

// RunError is why an attempt or a run failed.
type RunError struct {
	Code    string `json:"code" required:"false" doc:"Cut to 128 bytes."`
	Message string `json:"message" required:"false" doc:"Cut to 8,192 bytes."`
}

// LeaseState answers a call that leaves the lease held.
type LeaseState struct { //nolint:revive // The name is a model's in the contract.
	CancelRequested bool `json:"cancel_requested" doc:"If so, stop and release the lease. It is no longer renewed."`
}

// LeaseOutcome answers the call that ends a lease.
type LeaseOutcome struct { //nolint:revive // The name is a model's in the contract.
	Status string `json:"status" enum:"queued,waiting,succeeded,failed,cancelled,timed_out" doc:"The run's status as the lease ended."`
}

// Registration describes one version of a handler.
type Registration struct {
	Version      int             `json:"version,omitzero" minimum:"1" maximum:"2147483647" doc:"1 if omitted."`
	Description  string          `json:"description,omitzero" maxBytes:"8192" doc:"Shown to people, and to models if mcp is set."`
	InputSchema  json.RawMessage `json:"input_schema,omitzero" doc:"JSON Schema. Without one, any JSON is taken."`
	OutputSchema json.RawMessage `json:"output_schema,omitzero"`
	Retry        RetryPolicy     `json:"retry,omitzero"`
	LeaseSeconds float64         `json:"lease_seconds,omitzero" minimum:"1" maximum:"3600" doc:"30 if omitted."`
	MCP          bool            `json:"mcp,omitzero" doc:"Whether the handler is an MCP task tool."`
	Workflow     *Workflow       `json:"workflow,omitzero" doc:"A Temporal workflow that does the work, instead of a worker with a lease."`
}

// RetryPolicy bounds the attempts between two waits. The pause doubles after each.
type RetryPolicy struct {
	MaxAttempts    int     `json:"max_attempts,omitzero" minimum:"1" maximum:"1000" doc:"3 if omitted."`
	InitialSeconds float64 `json:"initial_seconds,omitzero" exclusiveMinimum:"0" maximum:"86400" doc:"1 if omitted."`
	MaxSeconds     float64 `json:"max_seconds,omitzero" exclusiveMinimum:"0" maximum:"86400" doc:"60 if omitted."`
}

// Workflow is a Temporal workflow that the user already has.
type Workflow struct {
	Type      string `json:"type" minLength:"1" maxBytes:"256"`
	TaskQueue string `json:"task_queue" minLength:"1" maxBytes:"256"`
}

// Seconds turns a number of seconds into a duration.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
