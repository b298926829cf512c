package protocol

import "encoding/json"

// JournalHead is the state of a run's journal as a lease begins.
type JournalHead struct {
	Seq          int64    `json:"seq" doc:"Of the last entry, or 0."`
	OpenWaits    []string `json:"open_waits" doc:"The keys of the waits that are open as of that entry, pauses between a step's tries included."`
	UndoDeclared bool     `json:"undo_declared" doc:"Whether the server has had a record of kind undo."`
	Undoing      bool     `json:"undoing" doc:"If so, the run is ending: replay it, run its undo steps and complete the lease."`
	Written      int      `json:"written,omitzero" doc:"How many of the chunks and usage records that the handler makes outside any step are stored. The worker sends only those after them."`
	Streamed     []string `json:"streamed,omitzero" doc:"The steps that have written chunks and have no result. A try of one begins with a record of kind reset."`
}

// The kinds of JournalRecord.
const (
	RecordStep    = "step"    // a step's result
	RecordFailure = "failure" // a step's last try raised
	RecordRetry   = "retry"   // another try raised, and the step pauses
	RecordWait    = "wait"    // a wait opens
	RecordClose   = "close"   // the handler gave up a wait or a step
	RecordSettle  = "settle"  // a failure's own branch went past it, so it is never struck out
	RecordUndo    = "undo"    // the handler has said how to undo a step
	RecordRestart = "restart" // a wait ended with no step open, so attempts count from 1 again
	RecordChunk   = "chunk"   // the handler wrote to a stream
	RecordReset   = "reset"   // a step that has written chunks is tried again
	RecordUsage   = "usage"   // the handler reported what it spent
)

// JournalRecord is one thing that a handler did.
type JournalRecord struct {
	Kind         string          `json:"kind" enum:"step,failure,retry,wait,close,settle,undo,restart,chunk,reset,usage"`
	Key          string          `json:"key,omitzero" maxBytes:"520" doc:"Of the step, or of what is closed or settled. A chunk or usage outside any step has none."`
	Value        json.RawMessage `json:"value,omitzero" doc:"A step's result, or a chunk."`
	Error        *RunError       `json:"error,omitzero" doc:"Of a failure or a retry."`
	Hint         json.RawMessage `json:"hint,omitzero" doc:"What the SDK needs to give a result or a failure its type again."`
	Tries        int             `json:"tries,omitzero" minimum:"1" maximum:"1000" doc:"The step's tries so far, this one included."`
	Seconds      float64         `json:"seconds,omitzero" minimum:"0" maximum:"315360000" doc:"How long the try took, or how long the handler waited before it closed."`
	AfterSeconds float64         `json:"after_seconds,omitzero" minimum:"0" maximum:"31536000" doc:"The pause of a retry."`
	Inside       string          `json:"inside,omitzero" maxBytes:"520" doc:"The step whose function began this one."`
	Wait         *Wait           `json:"wait,omitzero"`

	Number int64              `json:"number,omitzero" minimum:"1" doc:"Of a chunk, a reset or usage: it rises with each of those in a lease, so that a repeat is stored once."`
	Stream string             `json:"stream,omitzero" maxBytes:"64" doc:"Of a chunk. \"text\" if omitted."`
	Usage  map[string]float64 `json:"usage,omitzero" doc:"Amounts to add, by name."`
}

// IsOutput reports whether a record is for the run's readers, and so has no place in the journal's order.
func (r JournalRecord) IsOutput() bool {
	return r.Kind == RecordChunk || r.Kind == RecordReset || r.Kind == RecordUsage
}

// The kinds of JournalEntry.
const (
	EntryValue   = "value"   // a step's result or a wait's outcome
	EntryFailure = "failure" // a step's failure
	EntryClosed  = "closed"  // the handler gave up the step or the wait
	EntryRetry   = "retry"   // the step or the wait is to be begun again
	EntryPart    = "part"    // the outcome of one of a wait's Children
)

// JournalEntry is what a run holds under a key. A later entry with the same key replaces it.
type JournalEntry struct {
	Seq     int64           `json:"seq"`
	Key     string          `json:"key"`
	Kind    string          `json:"kind" enum:"value,failure,closed,retry,part"`
	Own     bool            `json:"own,omitzero" doc:"Set if this lease wrote it. Its value, error and hint are then left out."`
	Value   json.RawMessage `json:"value,omitzero"`
	Error   *RunError       `json:"error,omitzero"`
	Hint    json.RawMessage `json:"hint,omitzero"`
	Settled bool            `json:"settled,omitzero" doc:"Of a failure."`
	Tries   int             `json:"tries,omitzero" doc:"Of a retry: the tries that count against the step's policy."`
	Seconds float64         `json:"seconds,omitzero" doc:"Of a closing: how long the handler had waited."`
	Inside  string          `json:"inside,omitzero" doc:"The step that this was reached in, or the wait that a part belongs to."`
	Place   int             `json:"place,omitzero" doc:"Of a part, from 0."`

	AnsweredBy string `json:"answered_by,omitzero" doc:"Of a question: the subject who answered or declined."`
}

// Append stores records in their order: first its chunks, resets and usage, all or none, and then the rest, all or none.
type Append struct {
	Ref
	After   int64           `json:"after" required:"false" minimum:"0" doc:"The seq of the last entry that the worker has."`
	Records []JournalRecord `json:"records" minItems:"1" maxItems:"1000"`
}

// ReadJournal asks for the entries that follow one.
type ReadJournal struct {
	Ref
	After       int64   `json:"after" required:"false" minimum:"0" doc:"The seq of the last entry that the worker has."`
	WaitSeconds float64 `json:"wait_seconds,omitzero" minimum:"0" maximum:"60" doc:"How long to wait for an entry or a cancel request."`
}

// JournalPage holds the entries after the one that a call named, in order and with none left out.
type JournalPage struct {
	Entries         []JournalEntry `json:"entries"`
	More            bool           `json:"more,omitzero" doc:"Set if the page was full."`
	DueInSeconds    *float64       `json:"due_in_seconds,omitzero" doc:"When the time of the first open wait runs out."`
	CancelRequested bool           `json:"cancel_requested,omitzero" doc:"If so, stop and release the lease."`
}

// Park ends a lease until any one of the run's open waits is over.
type Park struct {
	Ref
	After int64 `json:"after" required:"false" minimum:"0" doc:"The seq of the last entry that the handler was given. If there is a later one, the run is leased again at once."`
}
