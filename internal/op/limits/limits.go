// Package limits holds the bounds on input that an operator can set.
package limits

import "time"

// Limits are shown by GET /v1/info. Each field is also the flag --max-NAME,
// after its JSON name, and the doc tag is that flag's help.
type Limits struct {
	BodyBytes       int `json:"body_bytes" doc:"Size of a JSON request body."`
	Nesting         int `json:"nesting" doc:"Depth of a JSON request body."`
	HeaderBytes     int `json:"header_bytes" doc:"Size of a request's headers."`
	HeaderLines     int `json:"header_lines" doc:"Number of a request's header lines."`
	BatchItems      int `json:"batch_items" doc:"Items in a batch."`
	ObjectBytes     int `json:"object_bytes" doc:"Size of a streamed body: an object, an artifact or an import."`
	InputBytes      int `json:"input_bytes" doc:"Size of a run's input."`
	ResultBytes     int `json:"result_bytes" doc:"Size of a run's result."`
	CheckpointBytes int `json:"checkpoint_bytes" doc:"Size of a checkpoint."`
	Checkpoints     int `json:"checkpoints" doc:"Checkpoints of one run."`
	TreeRuns        int `json:"tree_runs" doc:"Open runs under one run, at any depth."`
	Schedules       int `json:"schedules" doc:"Schedules of one tenant."`
	UndoSeconds     int `json:"undo_seconds" doc:"Time that the undo steps of one run get."`
	DocumentBytes   int `json:"document_bytes" doc:"Size of a canonical document's data."`
	EventBytes      int `json:"event_bytes" doc:"Size of the payload of an event or an answer."`
	PendingEvents   int `json:"pending_events" doc:"Undelivered events of one run."`
	ChunkBytes      int `json:"chunk_bytes" doc:"Size of a chunk of a stream."`
	StreamBytes     int `json:"stream_bytes" doc:"Size of all the streams of one run."`
	RunTokens       int `json:"run_tokens" doc:"Unexpired tokens of one run and its successors."`
	ExperimentCases int `json:"experiment_cases" doc:"Cases of one experiment."`
	SchemaBytes     int `json:"schema_bytes" doc:"Size of a handler's or a question's schema."`
	Artifacts       int `json:"artifacts" doc:"Artifacts of one run."`
	Collections     int `json:"collections" doc:"Collections of one tenant."`
	RecordBytes     int `json:"record_bytes" doc:"Size of a record's text."`
	ImportLines     int `json:"import_lines" doc:"Lines of an import of records."`
	IngestGrowth    int `json:"ingest_growth" doc:"Size of an ingested text's chunks, as a multiple of the size of the text and its metadata."`
	QuerySeconds    int `json:"query_seconds" doc:"Time that Postgres gives one statement."`
	OpenRequests    int `json:"open_requests" doc:"Requests that one instance has open, for all tenants."`
	AnswerMemory    int `json:"answer_memory" doc:"Bytes of large answers that one instance has yet to send, for all tenants."`
	BufferMemory    int `json:"buffer_memory" doc:"Bytes of the buffers of one instance's uploads and exports, for all tenants."`
}

// Default returns the limits that hold unless a setting changes them.
func Default() Limits {
	return Limits{
		BodyBytes:       8 << 20,
		Nesting:         128,
		HeaderBytes:     16 << 10,
		HeaderLines:     100,
		BatchItems:      1000,
		ObjectBytes:     5 << 30,
		InputBytes:      4 << 20,
		ResultBytes:     4 << 20,
		CheckpointBytes: 4 << 20,
		Checkpoints:     50_000,
		TreeRuns:        20_000,
		Schedules:       1000,
		UndoSeconds:     600,
		DocumentBytes:   4 << 20,
		EventBytes:      256 << 10,
		PendingEvents:   1000,
		ChunkBytes:      256 << 10,
		StreamBytes:     64 << 20,
		RunTokens:       10_000,
		ExperimentCases: 100_000,
		SchemaBytes:     64 << 10,
		Artifacts:       1000,
		Collections:     1000,
		RecordBytes:     256 << 10,
		ImportLines:     5_000_000,
		IngestGrowth:    10,
		QuerySeconds:    25,
		OpenRequests:    10_000,
		AnswerMemory:    128 << 20,
		BufferMemory:    256 << 20,
	}
}

// QueryTime is QuerySeconds as a duration.
func (l Limits) QueryTime() time.Duration { return time.Duration(l.QuerySeconds) * time.Second }
