package protocol

import "encoding/json"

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
	Limits       []Limit         `json:"limits,omitzero" maxItems:"8" doc:"A run is leased only when each has room for it."`
	On           []Trigger       `json:"on,omitzero" maxItems:"32" doc:"What starts a run of it. This needs run_start on it, and run_read on what it watches."`
	Cron         string          `json:"cron,omitzero" maxBytes:"256" doc:"Gives it a schedule of its own name, which needs run_start on it."`
	Timezone     string          `json:"timezone,omitzero" maxBytes:"64" doc:"Of cron, such as Europe/Paris. UTC if omitted."`
}

// Limit bounds a handler's runs, over all instances. It has one of running and active.
type Limit struct {
	Running int    `json:"running,omitzero" minimum:"1" maximum:"100000" doc:"Leases that are held at once."`
	Active  int    `json:"active,omitzero" minimum:"1" maximum:"100000" doc:"Runs between their first lease and their end. A run's descendants share its slot."`
	By      string `json:"by,omitzero" minLength:"1" maxBytes:"256" doc:"A top-level field of the input. Each of its values has the limit to itself."`
}

// Trigger starts a handler when something happens to a run of its namespace.
type Trigger struct {
	Event   string `json:"event" enum:"run.succeeded,run.failed,question.opened" doc:"A run that times out has failed."`
	Handler string `json:"handler,omitzero" is:"name" doc:"Whose runs to watch. Every handler's, if omitted."`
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
