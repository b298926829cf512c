// Package records writes and reads the records of a collection.
//
// A batch is stored whole or not at all, and is searchable when its transaction commits.
// An etag is a digest of the record, so writing the same record again changes nothing.
package records

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/filter"
	"github.com/tenure/tenure/internal/data/objects"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Service keeps records.
type Service struct{ *collections.Service }

// Metadata is a user's JSON object, with its keys and numbers as they were written.
type Metadata []byte

const maxMetadataBytes = 64 << 10

// Schema describes any object.
func (Metadata) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeObject, AdditionalProperties: &huma.Schema{}}
}

// MarshalJSON writes no metadata as an empty object.
func (m Metadata) MarshalJSON() ([]byte, error) {
	if len(m) == 0 {
		return []byte("{}"), nil
	}
	return m, nil
}

// UnmarshalJSON drops the spaces between tokens, and nothing else.
func (m *Metadata) UnmarshalJSON(text []byte) error {
	if string(text) == "null" || string(text) == "{}" {
		*m = nil
		return nil
	}
	*m = bytes.Clone(text)
	return (*jsontext.Value)(m).Compact()
}

// Text is the JSON.
func (m Metadata) Text() string {
	text, _ := m.MarshalJSON()
	return string(text)
}

// Check refuses metadata that cannot be stored.
func (m Metadata) Check(at string) error {
	if len(m) > maxMetadataBytes {
		return problem.TooLarge(at, len(m), maxMetadataBytes)
	}
	return filter.Indexable(at, m)
}

// ChunkSpan is the part of a document that a record holds.
type ChunkSpan struct {
	DocumentID string `json:"document_id" minLength:"1" maxBytes:"500"`
	Start      int    `json:"start" minimum:"0" maximum:"2147483647" doc:"In Unicode code points."`
	End        int    `json:"end" minimum:"0" maximum:"2147483647" doc:"Just past the last."`
}

// Content is what a record holds, as it is read.
type Content struct {
	Text     string             `json:"text"`
	Metadata Metadata           `json:"metadata"`
	Vector   []float32          `json:"vector,omitzero" doc:"Only with include_vectors."`
	Chunk    *ChunkSpan         `json:"chunk,omitzero" doc:"Set on a chunk of an ingested text."`
	Object   *objects.ObjectRef `json:"object,omitzero" doc:"Set on the record of an ingested file."`
}

// StoredRecord is a record as it is read.
type StoredRecord struct {
	ID string `json:"id"`
	Content
	ETag      string    `json:"etag"`
	UpdatedAt time.Time `json:"updated_at"`
}

// Size is roughly that of the record as JSON.
func (r StoredRecord) Size() int { return len(r.ID) + len(r.Text) + len(r.Metadata) + 12*len(r.Vector) }

// Columns is the select list that Scan reads.
func Columns(vectors bool) string {
	vector := "NULL::real[]"
	if vectors {
		vector = "vector"
	}
	return `id, text, metadata, ` + vector + `, document_id, coalesce(chunk_start, 0), coalesce(chunk_end, 0), object, etag, updated_at`
}

// Scan reads a record, and then any more columns.
func Scan(row pgx.Row, more ...any) (r StoredRecord, err error) {
	var document *string
	var start, end int
	err = row.Scan(append([]any{&r.ID, &r.Text, (*[]byte)(&r.Metadata), &r.Vector, &document, &start, &end, &r.Object, &r.ETag, &r.UpdatedAt}, more...)...)
	if document != nil {
		r.Chunk = &ChunkSpan{*document, start, end}
	}
	return r, err
}

// Selection picks records: those with the IDs, or else the next Count after an id.
type Selection struct {
	IDs     []string
	Filter  *filter.RecordFilter
	After   string
	Vectors bool
	Count   int
	// Bytes ends the selection once it is reached.
	Bytes int
}

// Select returns the records, and whether their size ended the selection.
func Select(ctx context.Context, db postgres.Querier, c collections.Collection, s Selection) (found []StoredRecord, full bool, err error) {
	var args postgres.Args
	where, err := s.Filter.SQL("filter", &args)
	if err != nil {
		return nil, false, err
	}
	if s.IDs != nil {
		// The subquery hides the array's length from the planner, so Postgres caches a generic plan instead of planning each call.
		where += " AND id = ANY ((SELECT " + args.Add(s.IDs) + "::text[])::text[])"
	} else {
		where += " AND id > " + args.Add(s.After) + " ORDER BY id LIMIT " + args.Add(s.Count)
	}
	rows, _ := db.Query(ctx, `SELECT `+Columns(s.Vectors)+` FROM `+c.Records()+` WHERE `+where, args...)
	defer rows.Close()
	for size := 0; rows.Next(); {
		if size >= s.Bytes {
			return found, true, nil
		}
		r, err := Scan(rows)
		if err != nil {
			return nil, false, err
		}
		found, size = append(found, r), size+r.Size()
	}
	return found, false, rows.Err()
}

const maxAnswerBytes = 64 << 20

// Load returns those of the records that exist and pass the filter, by id.
func Load(ctx context.Context, db postgres.Querier, c collections.Collection, ids []string, f *filter.RecordFilter, vectors bool) (map[string]StoredRecord, error) {
	byID := make(map[string]StoredRecord, len(ids))
	if len(ids) == 0 {
		return byID, nil
	}
	found, full, err := Select(ctx, db, c, Selection{IDs: ids, Filter: f, Vectors: vectors, Bytes: maxAnswerBytes})
	if full {
		return nil, problem.New(http.StatusRequestEntityTooLarge, "too_large", "the records are over %d bytes together: ask for fewer", maxAnswerBytes)
	}
	for _, r := range found {
		byID[r.ID] = r
	}
	return byID, err
}
