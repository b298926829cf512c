package protocol

import "encoding/json"

// The names of a stream's server-sent events. One named "end" follows the last.
const (
	EventChunk = "chunk"
	EventReset = "reset"
)

// DefaultStream is the stream of a chunk that names none.
const DefaultStream = "text"

// StreamEvent is a chunk that a handler wrote, or the news that a step's chunks are void.
type StreamEvent struct {
	ID     string          `json:"id" doc:"Where to resume after this event."`
	Event  string          `json:"event" enum:"chunk,reset" doc:"A reset means that the step is tried again: drop its chunks so far, in every stream."`
	Stream string          `json:"stream,omitzero" doc:"Of a chunk."`
	Step   *string         `json:"step" doc:"The key of the step. Null for a chunk that was written outside any."`
	Data   json.RawMessage `json:"data,omitzero" doc:"Of a chunk."`
}
