package canonical

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// DocumentRef names a document.
type DocumentRef struct {
	Type string `json:"type" minLength:"1" maxBytes:"128"`
	ID   string `json:"id" minLength:"1" maxBytes:"1024"`
}

func (r DocumentRef) String() string { return fmt.Sprintf("document %q of type %q", r.ID, r.Type) }

// CanonicalDocument is one revision of a document. It never changes.
type CanonicalDocument struct { //nolint:revive // The contract's model has this name, with no package to qualify it.
	DocumentRef
	Revision      int64           `json:"revision" minimum:"1"`
	Deleted       bool            `json:"deleted" doc:"Whether this revision is a tombstone, whose data is null."`
	Data          json.RawMessage `json:"data"`
	Indexes       Indexes         `json:"indexes" maxProperties:"32"`
	TransactionID string          `json:"transaction_id" maxBytes:"128"`
	Actor         authz.Actor     `json:"actor"`
	CreatedAt     time.Time       `json:"created_at" doc:"When revision 1 was written."`
	UpdatedAt     time.Time       `json:"updated_at" doc:"When this revision was written."`
}

const documentColumns = `r.type, r.id, r.revision, r.data IS NULL, r.data, r.indexes, r.transaction_id, r.subject, r.credential, r.created_at, r.updated_at`

func (d *CanonicalDocument) fields() []any {
	return []any{
		&d.Type, &d.ID, &d.Revision, &d.Deleted, (*[]byte)(&d.Data), &d.Indexes,
		&d.TransactionID, &d.Actor.SubjectID, &d.Actor.CredentialID, &d.CreatedAt, &d.UpdatedAt,
	}
}

const revisionsOfDocument = `canonical_revisions r WHERE tenant = $1 AND namespace = $2 AND type = $3 AND id = $4`

type readInput struct {
	op.Namespaced
	DocumentRef
	Revision int64 `json:"revision,omitzero" minimum:"1" doc:"A revision to read, which may be a tombstone. The latest if omitted."`
}

func (s *Service) read(ctx context.Context, c *op.Call, in readInput) (d CanonicalDocument, err error) {
	atMost := in.Revision
	if atMost == 0 {
		atMost = math.MaxInt64
	}
	err = s.db.QueryRow(ctx, `SELECT `+documentColumns+` FROM `+revisionsOfDocument+` AND revision <= $5 ORDER BY revision DESC LIMIT 1`,
		c.Tenant, c.Namespace, in.Type, in.ID, atMost).Scan(d.fields()...)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		err = problem.NotFound("there is no %s", in.DocumentRef)
	case err != nil:
	case d.Revision < in.Revision:
		err = problem.NotFound("revision %d is the latest of %s", d.Revision, in.DocumentRef)
	case d.Deleted && in.Revision == 0:
		err = problem.NotFound("revision %d deleted %s", d.Revision, in.DocumentRef)
	}
	return d, err
}

type revisionsInput struct {
	op.Namespaced
	DocumentRef
	Order string `json:"order,omitzero" enum:"asc,desc" doc:"asc, from revision 1, if omitted."`
	op.Paging
}

func (s *Service) revisions(ctx context.Context, c *op.Call, in revisionsInput) (op.Page[CanonicalDocument], error) {
	var last int64
	q := pageQuery{documentColumns, revisionsOfDocument + ` AND revision > $5`, "revision"}
	if in.Order == "desc" {
		last, q.from, q.order = math.MaxInt64, revisionsOfDocument+` AND revision < $5`, "revision DESC"
	}
	if err := in.After(&last); err != nil {
		return op.Page[CanonicalDocument]{}, err
	}
	return readPage(ctx, s.db, in.Paging, q, []any{c.Tenant, c.Namespace, in.Type, in.ID, last},
		(*CanonicalDocument).fields, func(d CanonicalDocument) int64 { return d.Revision })
}
