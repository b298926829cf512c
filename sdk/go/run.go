package tenure

import (
	"encoding/json"
	"fmt"
	"time"
)

// Run is one durable call of a handler, as a [Client] reads it.
type Run struct {
	ID      string `json:"id"`
	Handler string `json:"handler"`
	// Status is queued, running or waiting, and in the end succeeded, failed, cancelled or timed_out.
	Status string `json:"status"`
	Key    string `json:"key"`
	// Joined is set in the answer to a start that found this run open for its key.
	Joined bool `json:"joined"`
	// ContinuedAs is the id of its successor, if it has one.
	ContinuedAs string `json:"continued_as"`

	Input  json.RawMessage `json:"input"`
	Result json.RawMessage `json:"result"`
	// Error says why it failed or timed out.
	Error *RunError `json:"error"`
	// Progress is nil until the handler reports any.
	Progress *RunProgress `json:"progress"`
	// Questions are those that wait for an answer.
	Questions []OpenQuestion `json:"-"`
	// Usage sums what it and its descendants have reported.
	Usage map[string]float64 `json:"usage"`

	Tags      []string  `json:"tags"`
	CreatedAt time.Time `json:"created_at"`
	// EndedAt is zero while the run is open.
	EndedAt time.Time `json:"ended_at"`
}

// RunError is why a run did not succeed.
type RunError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Step is the key of the step that raised it, if one did.
	Step string `json:"step"`
}

// RunProgress is a handler's last report of [Progress].
type RunProgress struct {
	Fraction float64 `json:"fraction"`
	Message  string  `json:"message"`
}

// OpenQuestion is a question that [Client.Answer] can answer.
type OpenQuestion struct {
	ID      string `json:"-"`
	Message string `json:"message"`
	// Schema is the JSON Schema of an answer.
	Schema     json.RawMessage `json:"schema"`
	OthersOnly bool            `json:"others_only"`
}

// wireRun is a run as the server sends it.
type wireRun struct {
	Run
	Waiting []struct {
		Key      string        `json:"key"`
		Question *OpenQuestion `json:"question"`
	} `json:"waiting"`
}

func (w wireRun) run() Run {
	for _, wait := range w.Waiting {
		if q := wait.Question; q != nil {
			q.ID = wait.Key
			w.Questions = append(w.Questions, *q)
		}
	}
	return w.Run
}

// StreamEvent is a chunk that a handler wrote, or a reset.
type StreamEvent struct {
	// ID is where [FollowOptions] resume after this event.
	ID string `json:"-"`
	// Reset means that Step is tried again: drop its chunks so far, in every stream.
	Reset  bool   `json:"-"`
	Stream string `json:"stream"`
	// Step is empty for a chunk that was written outside any step.
	Step string          `json:"step"`
	Data json.RawMessage `json:"data"`
}

// APIError is the server's refusal of a [Client]'s call.
type APIError struct {
	// Status is HTTP's, and Code a name such as "not_found" or "run_ended".
	Status       int
	Code, Detail string
}

func (e *APIError) Error() string { return fmt.Sprintf("tenure: %s: %s", e.Code, e.Detail) }
