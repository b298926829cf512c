package canonical

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
)

// An export is this line, the revisions in the order of their keys, the fences, the events
// in commit order, and a trailer. It names no namespace or time, so equal stores give equal files.
const exportHeader = `{"format":"tenure.canonical","version":1}` + "\n"

// exportTrailer is the last line, with the digest of all the bytes before it.
func exportTrailer(digest []byte) string { return fmt.Sprintf(`{"sha256":"%x"}`+"\n", digest) }

// exportLine has one of its fields.
type exportLine struct {
	Document *CanonicalDocument `json:"document,omitzero"`
	Fence    *Fence             `json:"fence,omitzero"`
	Event    *OutboxEvent       `json:"event,omitzero"`
}

func (s *Service) export(ctx context.Context, c *op.Call, _ op.Namespaced) (op.Download, error) {
	snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
	return op.Download{Name: c.Namespace + ".canonical.jsonl", Write: func(w io.Writer) error {
		return s.transfer(ctx, func(ctx context.Context) error {
			return pgx.BeginTxFunc(ctx, s.db, snapshot, func(tx pgx.Tx) error { return writeExport(ctx, tx, c, w) })
		})
	}}, nil
}

func writeExport(ctx context.Context, tx pgx.Tx, c *op.Call, w io.Writer) error {
	digest := sha256.New()
	hashed := io.MultiWriter(w, digest)
	if _, err := io.WriteString(hashed, exportHeader); err != nil {
		return err
	}
	var (
		d CanonicalDocument
		f Fence
		e OutboxEvent
	)
	const here = ` WHERE tenant = $1 AND namespace = $2 ORDER BY `
	lines := jsontext.NewEncoder(hashed, jsonv2.Deterministic(true))
	for _, section := range []struct {
		sql    string
		fields []any
		line   exportLine
	}{
		{`SELECT ` + documentColumns + ` FROM canonical_revisions r` + here + `type, id, revision`, d.fields(), exportLine{Document: &d}},
		{`SELECT name, value, owner FROM canonical_fences` + here + `name, value`, []any{&f.Name, &f.Value, &f.Owner}, exportLine{Fence: &f}},
		{`SELECT ` + eventColumns + ` FROM canonical_outbox` + here + `position`, e.fields(), exportLine{Event: &e}},
	} {
		rows, _ := tx.Query(ctx, section.sql, c.Tenant, c.Namespace)
		_, err := pgx.ForEachRow(rows, section.fields, func() error {
			e.dropLease()
			return jsonv2.MarshalEncode(lines, section.line, jsonv2.Deterministic(true))
		})
		if err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, exportTrailer(digest.Sum(nil)))
	return err
}

// dropLease resets a leased event to how it was before the lease.
func (e *OutboxStatus) dropLease() {
	if e.State == leased {
		e.State, e.Attempts, e.DueAt = pending, max(e.Attempts-1, 0), e.CreatedAt
	}
}
