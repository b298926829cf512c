package protocol

import (
	"encoding/json"
	"fmt"
	"time"
)

// Wait is for a time, or for at most one of an event, a question and child runs.
type Wait struct {
	Key      string     `json:"key" minLength:"1" maxBytes:"512" doc:"The checkpoint that the outcome becomes, and a question's question_id."`
	Until    *time.Time `json:"until,omitzero" doc:"If this comes first, the outcome is {timed_out: true}."`
	Event    string     `json:"event,omitzero" maxBytes:"256" doc:"An event's name. The outcome is {payload}."`
	Question *Question  `json:"question,omitzero" doc:"The outcome is {payload} or {declined: true}."`
	Child    *ChildRun  `json:"child,omitzero" doc:"The outcome is {run_id, status, result, error}."`

	AfterSeconds *float64   `json:"after_seconds,omitzero" minimum:"0" maximum:"3153600000" doc:"In place of until: this long from now, by the server's clock."`
	Events       []string   `json:"events,omitzero" minItems:"1" maxItems:"100" minLength:"1" maxBytes:"256" doc:"The oldest event with any of these names. The outcome is {name, payload}."`
	TakeAll      bool       `json:"take_all,omitzero" doc:"With event: end at once. The outcome is {payloads}, of the events that are there."`
	Children     *ChildRuns `json:"children,omitzero" doc:"Each child's outcome is an entry of kind part, and the wait's own follows the last."`
	Throttle     *Throttle  `json:"throttle,omitzero" doc:"In place of until: the server reserves the next time that the rate allows."`
	Inside       string     `json:"inside,omitzero" maxBytes:"520" doc:"The step whose function reached this wait."`
	FailedTries  int        `json:"failed_tries,omitzero" doc:"Set by the server on the pause between two tries of the step with this key."`
}

// Question is put to a person.
type Question struct {
	Message string          `json:"message" minLength:"1" maxBytes:"16384"`
	Schema  json.RawMessage `json:"schema" doc:"JSON Schema of a flat object of strings, numbers, booleans and choices."`

	OthersOnly bool   `json:"others_only,omitzero" doc:"Whether the subject who started the root run is barred from answering."`
	Assignee   string `json:"assignee,omitzero" maxBytes:"256" doc:"A label to list questions by. It bars nobody from answering."`
}

// Throttle is a rate that the runs of a namespace share.
type Throttle struct {
	Name       string  `json:"name" minLength:"1" maxBytes:"256"`
	Limit      float64 `json:"limit" exclusiveMinimum:"0" doc:"How much may be spent in per_seconds."`
	PerSeconds float64 `json:"per_seconds" exclusiveMinimum:"0" maximum:"31536000"`
	Cost       float64 `json:"cost" minimum:"0" doc:"What this call spends."`
}

// ChildRun is a run that another starts and waits for.
type ChildRun struct {
	Handler        string          `json:"handler" is:"name"`
	HandlerVersion int             `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647"`
	Input          json.RawMessage `json:"input,omitzero" doc:"Left out where a run lists its waits."`
	RunID          string          `json:"run_id,omitzero" maxBytes:"128" doc:"Set by the server."`
}

// ChildRuns are runs of one handler that the server starts a few at a time.
type ChildRuns struct {
	Handler        string            `json:"handler" is:"name"`
	HandlerVersion int               `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647"`
	Count          int               `json:"count" minimum:"0" maximum:"10000"`
	Concurrency    int               `json:"concurrency,omitzero" minimum:"1" maximum:"1000" doc:"How many are open at once. 100 if omitted."`
	Offset         int               `json:"offset,omitzero" minimum:"0" maximum:"10000" doc:"The place of the first of these inputs. Send the wait again for each share of them: it opens with the last."`
	Inputs         []json.RawMessage `json:"inputs,omitzero" maxItems:"10000" doc:"Left out where a run lists its waits."`
	Ended          int               `json:"ended,omitzero" doc:"Set by the server."`
	Failed         int               `json:"failed,omitzero" doc:"How many of those did not succeed. Set by the server."`
}

// Outcome is the checkpoint of a wait that is over.
type Outcome struct {
	Name     string            `json:"name,omitzero"`
	Payload  json.RawMessage   `json:"payload,omitzero"`
	Payloads []json.RawMessage `json:"payloads,omitzero"`
	Declined bool              `json:"declined,omitzero"`
	TimedOut bool              `json:"timed_out,omitzero"`
}

// ChildOutcome is the checkpoint of a wait for a child run that has ended.
type ChildOutcome struct {
	RunID  string          `json:"run_id"`
	Status string          `json:"status"`
	Result json.RawMessage `json:"result"`
	Error  *RunError       `json:"error"`
}

// WaitInsideStep is the warning about a wait that was reached in a step's function.
func WaitInsideStep(step, wait string) string {
	return fmt.Sprintf("wait %q is inside step %q, which runs again from its start after the wait: move the wait out of the step", wait, step)
}
