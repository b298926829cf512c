// Package objects keeps users' files in buckets.
//
// An object is a row that refers to a blob. It appears whole or not at all, and its
// key is only ever a value in Postgres, never a path.
package objects

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Service keeps the objects of all tenants.
type Service struct {
	db    *pgxpool.Pool
	blobs *blobs.Store
}

// New returns the service.
func New(db *pgxpool.Pool, store *blobs.Store) *Service { return &Service{db, store} }

// ObjectRef names an object in a namespace.
type ObjectRef struct {
	Bucket string `json:"bucket" is:"name"`
	Key    string `json:"key" minLength:"1" maxBytes:"1024"`
}

// StoredObject describes an object.
type StoredObject struct {
	ObjectRef
	Size        int64     `json:"size"`
	SHA256      string    `json:"sha256" doc:"Of the content, in hex."`
	ETag        string    `json:"etag" doc:"Changes when the content does."`
	ContentType string    `json:"content_type"`
	UpdatedAt   time.Time `json:"updated_at"`

	blob string
}

// BlobOwner plus a blob's name is the owner of an idempotency receipt that is kept as long as an object uses that blob.
const BlobOwner = "blob:"

// Owner keeps an upload's idempotency key until the object is replaced or deleted.
func (o StoredObject) Owner() string { return BlobOwner + o.blob }

// EntityTag is sent as the header ETag.
func (o StoredObject) EntityTag() string { return o.ETag }

const (
	columns = `bucket, key, size, sha256, sha256, content_type, updated_at`
	byKey   = `tenant = $1 AND namespace = $2 AND bucket = $3 AND key = $4`
)

// Place is where an object is or would be.
type Place struct {
	Tenant, Namespace string
	ObjectRef
}

func (p Place) args(more ...any) []any {
	return append([]any{p.Tenant, p.Namespace, p.Bucket, p.Key}, more...)
}

// Digest returns the SHA-256 of the object at a place, or "" if there is none.
func Digest(ctx context.Context, db postgres.Querier, p Place) (digest string, err error) {
	err = db.QueryRow(ctx, `SELECT coalesce((SELECT sha256 FROM objects WHERE `+byKey+`), '')`, p.args()...).Scan(&digest)
	return digest, err
}

// lock is Digest that also locks the place for this transaction, whether or not an object is there.
func lock(ctx context.Context, tx pgx.Tx, p Place) (string, error) {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended(concat_ws('/', 'object', $1::text, $2::text, $3::text, $4::text), 0))`, p.args()...); err != nil {
		return "", err
	}
	return Digest(ctx, tx, p)
}

// Commit makes a loose blob the object at a place, if allow accepts the digest of what is there now.
func Commit(ctx context.Context, tx pgx.Tx, p Place, b blobs.Blob, contentType string, allow func(current string) error) (StoredObject, error) {
	current, err := lock(ctx, tx, p)
	if err == nil {
		err = allow(current)
	}
	if err == nil {
		err = blobs.Keep(ctx, tx, b)
	}
	if err != nil {
		return StoredObject{}, err
	}
	rows, _ := tx.Query(ctx, `
		INSERT INTO objects (tenant, namespace, bucket, key, blob, size, sha256, content_type) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
		ON CONFLICT (tenant, namespace, bucket, key) DO UPDATE SET blob = $5, size = $6, sha256 = $7, content_type = $8, updated_at = now()
		RETURNING `+columns, p.args(b.Name, b.Size, b.SHA256, contentType)...)
	stored, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[StoredObject])
	stored.blob = b.Name
	return stored, err
}

// Checksum is embedded in the input of an upload.
type Checksum struct {
	SHA256 string `json:"sha256,omitzero" pattern:"^[0-9a-f]{64}$" doc:"Refuse the upload unless it has this SHA-256, in lower-case hex."`
}

// Verify refuses a blob whose digest differs from the one that the caller sent.
func (c Checksum) Verify(b blobs.Blob) error {
	if c.SHA256 != "" && c.SHA256 != b.SHA256 {
		return problem.Invalid("sha256", "is %s, and the bytes that came have %s", c.SHA256, b.SHA256)
	}
	return nil
}
