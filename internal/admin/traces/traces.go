// Package traces keeps a record of each mutation, search, provider call and refusal.
//
// A record has a fixed set of short fields, and nothing of a body, a query or an error's
// text. It is queued in memory and written in batches, so it never fails or holds up
// its call. The price is that a crash or a long outage of Postgres loses some.
package traces

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Trace is the record of one call.
type Trace struct {
	ID           string    `json:"id"`
	TraceID      string    `json:"trace_id" doc:"That of the call's W3C trace, or else the record's id."`
	Namespace    *string   `json:"namespace" doc:"Null for a call on the whole tenant, or one refused before its namespace was known."`
	Operation    string    `json:"operation" doc:"An operation's id, or call_provider."`
	Surface      string    `json:"surface" enum:"rest,mcp,worker,console"`
	Subject      string    `json:"subject"`
	CredentialID string    `json:"credential_id"`
	Outcome      string    `json:"outcome" doc:"ok, or the problem's code."`
	Status       int       `json:"status" doc:"The HTTP status that stands for the outcome."`
	StartedAt    time.Time `json:"started_at"`
	DurationMS   float64   `json:"duration_ms"`
	RequestID    *string   `json:"request_id" doc:"Null for a provider call that a job made."`
	RunID        *string   `json:"run_id"`
	Provider     *string   `json:"provider" doc:"Set for call_provider."`
}

const columns = `id, coalesce(trace_id, id), nullif(namespace, ''), operation, surface, subject, credential, outcome, status, started_at, duration_ms, request_id, run_id, provider`

func (t *Trace) fields() []any {
	return []any{
		hexID{&t.ID}, hexID{&t.TraceID}, &t.Namespace, &t.Operation, &t.Surface, &t.Subject, &t.CredentialID,
		&t.Outcome, &t.Status, &t.StartedAt, &t.DurationMS, &t.RequestID, &t.RunID, &t.Provider,
	}
}

// FirstID is the least id of a record whose call ended at that time or later.
func FirstID(at time.Time) (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], uint64(max(at.UnixMicro(), 0)))
	return id
}

func newID(at time.Time) [16]byte {
	id := FirstID(at)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

func parseID(text string) (id [16]byte, ok bool) {
	decoded, err := hex.DecodeString(text)
	copy(id[:], decoded)
	return id, err == nil && len(decoded) == len(id)
}

// hexID scans a uuid column as 32 hex digits, the form of a W3C trace id.
type hexID struct{ text *string }

func (h hexID) ScanUUID(v pgtype.UUID) error {
	*h.text = hex.EncodeToString(v.Bytes[:])
	return nil
}
