// Package blobs keeps bytes in the object store, under random names.
//
// Postgres decides what exists. A blob is loose, and so invisible, until a transaction
// keeps it, and loose again once its row is gone. Sweep deletes the loose ones.
package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob" // The scheme s3://.

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
)

// Store is the object store. Without a URL it refuses every transfer.
type Store struct {
	db     *pgxpool.Pool
	log    *slog.Logger
	bucket *blob.Bucket
}

// Open takes file:///folder or s3://bucket.
func Open(ctx context.Context, address string, db *pgxpool.Pool, log *slog.Logger) (*Store, error) {
	s := &Store{db: db, log: log}
	u, err := url.Parse(address)
	switch {
	case address == "":
	case err == nil && u.Scheme == "s3":
		// Otherwise the client prints a line for each answer without a checksum, which is every range.
		if query := u.Query(); !query.Has("response_checksum_validation") {
			query.Set("response_checksum_validation", "when_required")
			u.RawQuery = query.Encode()
		}
		s.bucket, err = blob.OpenBucket(ctx, u.String())
	case err == nil && u.Scheme == "file" && u.Host == "" && u.Path != "":
		s.bucket, err = fileblob.OpenBucket(u.Path, &fileblob.Options{
			CreateDir: true, DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite,
		})
	default:
		err = errors.New("must be file:///absolute/folder or s3://bucket")
	}
	if err != nil {
		return nil, fmt.Errorf("--objects-url: %w", err)
	}
	return s, nil
}

// FolderURL is the address of a store in a folder, whose path is absolute.
func FolderURL(folder string) string { return (&url.URL{Scheme: "file", Path: folder}).String() }

// Ping fails if the store does not answer.
func (s *Store) Ping(ctx context.Context) error {
	_, _, err := s.bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Delimiter: "/"})
	return err
}

// Blob is stored bytes.
type Blob struct {
	Name   string
	Size   int64
	SHA256 string
}

func notConfigured() error {
	return problem.New(http.StatusNotImplemented, "no_object_store", "this server has no object store: its operator must set --objects-url")
}

// Put stores an upload as a loose blob and calls use, which may Keep or Hold it.
// Unless that commits, the next sweep deletes the bytes.
func Put[T any](ctx context.Context, s *Store, upload *op.Upload, use func(Blob) (T, error)) (result T, err error) {
	if s.bucket == nil {
		return result, notConfigured()
	}
	random := token.New("")[1:]
	name := random[:2] + "/" + random // No folder grows large.
	call := op.CallFrom(ctx)
	_, err = s.db.Exec(ctx, `INSERT INTO loose_blobs (name, tenant, namespace, sweep_after) VALUES ($1, $2, $3, now() + interval '1 day')`, name, call.Tenant, call.Namespace)
	if err != nil {
		return result, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// If this fails, the bytes only stay for longer.
		_, _ = s.db.Exec(ctx, `UPDATE loose_blobs SET sweep_after = now() WHERE name = $1`, name)
	}()
	if err := s.write(ctx, name, upload); err != nil {
		return result, s.explain(ctx, err)
	}
	return use(Blob{name, upload.Size(), upload.SHA256()})
}

func (s *Store) write(ctx context.Context, name string, content io.Reader) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var file *os.File
	w, err := s.bucket.NewWriter(ctx, name, &blob.WriterOptions{
		// These bound the memory of an upload to S3, whose 10,000 parts then hold 78 GiB.
		ContentType: op.Binary, BufferSize: 8 << 20, MaxConcurrency: 2,
		BeforeWrite: func(as func(any) bool) error { as(&file); return nil },
	})
	if err != nil {
		return err
	}
	// The folder driver does not sync, and the row that follows must not outlast its bytes.
	if _, err = io.CopyBuffer(struct{ io.Writer }{w}, content, make([]byte, 256<<10)); err == nil && file != nil {
		err = file.Sync()
	}
	if err != nil {
		abort()
		_ = w.Close()
		return err
	}
	if err := w.Close(); err != nil || file == nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(file.Name()))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Keep makes a blob permanent. The same transaction must write the row that refers
// to it, in a table with the trigger loosen_blob.
func Keep(ctx context.Context, tx pgx.Tx, b Blob) error {
	return changeLoose(ctx, tx, `DELETE FROM loose_blobs WHERE name = $1`, b.Name)
}

// Hold keeps a loose blob from the sweep until a run ends.
func Hold(ctx context.Context, tx pgx.Tx, b Blob, runID string) error {
	return changeLoose(ctx, tx, `UPDATE loose_blobs SET run_id = $2 WHERE name = $1`, b.Name, runID)
}

// ErrNotHeld says that a blob is no longer loose: it was kept, or swept.
var ErrNotHeld = problem.Conflict("upload_expired", "the upload took more than a day, and was deleted: send it again")

// Held returns the name of the blob that a run holds.
func Held(ctx context.Context, db postgres.Querier, runID string) (name string, err error) {
	if err = db.QueryRow(ctx, `SELECT name FROM loose_blobs WHERE run_id = $1`, runID).Scan(&name); errors.Is(err, pgx.ErrNoRows) {
		err = ErrNotHeld
	}
	return name, err
}

func changeLoose(ctx context.Context, tx pgx.Tx, sql string, args ...any) error {
	changed, err := tx.Exec(ctx, sql, args...)
	if err == nil && changed.RowsAffected() == 0 {
		return ErrNotHeld
	}
	return err
}

// explain keeps the store's errors, which name its address, in the log.
func (s *Store) explain(ctx context.Context, err error) error {
	if problem.As(err) != nil || ctx.Err() != nil {
		return err
	}
	s.log.WarnContext(ctx, "the object store failed", "request_id", op.RequestID(ctx), "error", err)
	return problem.New(http.StatusServiceUnavailable, "unavailable", "the object store is not answering: try again")
}
