package runs

import (
	"cmp"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// entry is a row of run_checkpoints, which in order of seq is the run's journal.
type entry struct {
	key, kind string
	seq       int64
	// byWorker marks a step's result or failure, which its worker need not be sent back.
	byWorker bool
	value    json.RawMessage
	detail   detail
}

// detail is what an entry holds beside its value. protocol.JournalEntry describes the fields.
type detail struct {
	Error   *protocol.RunError `json:"error,omitzero"`
	Hint    json.RawMessage    `json:"hint,omitzero"`
	Tries   int                `json:"tries,omitzero"`
	Seconds float64            `json:"seconds,omitzero"`
	Inside  string             `json:"inside,omitzero"`
	Place   int                `json:"place,omitzero"`
	// ReuseFrom is set on the retry entry of a fan-out. The children that succeeded for that run need not run again.
	ReuseFrom string `json:"reuse_from,omitzero"`
	// Events are those that a wait took, so that closing it can put them back.
	Events []takenEvent `json:"events,omitzero"`
}

type takenEvent struct {
	Seq  int64  `json:"seq"`
	Name string `json:"name"`
}

// stored is nil for the usual step, which has no detail.
func (d detail) stored() json.RawMessage {
	if text := mustJSON(d); string(text) != "{}" {
		return text
	}
	return nil
}

// mustJSON is for a value whose texts and users' JSON have been checked.
func mustJSON(v any) json.RawMessage {
	text, err := jsonv2.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// clean makes a worker's report of an error fit to store.
func clean(e protocol.RunError) *protocol.RunError {
	e.Code = cmp.Or(e.Code, "handler_error")
	return new(e.Cleaned())
}
