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
