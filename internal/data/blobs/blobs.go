// Package blobs keeps bytes in the object store, under random names.
//
// Postgres decides what exists. A blob is loose, and so invisible, until a transaction
// keeps it, and loose again once its row is gone. Sweep deletes the loose ones.
package blobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
)

// Store is the object store. Without a URL it refuses every transfer.
type Store struct {
	db      *pgxpool.Pool
	log     *slog.Logger
	backend backend
}

// backend is where the bytes are: a folder or an S3 bucket.
type backend interface {
	ping(ctx context.Context) error
	// write stores all of the content or none of it.
	write(ctx context.Context, name string, content io.Reader) error
	// writeBuffer is the most memory that one write uses.
	writeBuffer() int64
	// open returns the bytes from an offset on, and how many they are. A missing blob is fs.ErrNotExist.
	open(ctx context.Context, name string, offset int64) (io.ReadCloser, int64, error)
	// remove succeeds if the blob is missing.
	remove(ctx context.Context, name string) error
}

// Open takes file:///folder or s3://bucket.
func Open(ctx context.Context, address string, db *pgxpool.Pool, log *slog.Logger) (*Store, error) {
	s := &Store{db: db, log: log}
	u, err := url.Parse(address)
	switch {
	case address == "":
	case err == nil && u.Scheme == "s3":
		s.backend, err = openBucket(ctx, u)
	case err == nil && u.Scheme == "file" && u.Host == "" && u.Path != "":
		s.backend, err = folder(u.Path), os.MkdirAll(u.Path, 0o700)
	default:
		err = errors.New("must be file:///absolute/folder or s3://bucket")
	}
	if err != nil {
		return nil, fmt.Errorf("--objects-url: %w", err)
	}
	return s, nil
}

// FolderURL is the address of a store in a folder, whose path is absolute.
func FolderURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// Ping fails if the store does not answer.
func (s *Store) Ping(ctx context.Context) error { return s.backend.ping(ctx) }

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
	if s.backend == nil {
		return result, notConfigured()
	}
	content, err := s.holdBuffer(ctx, upload)
	if err != nil {
		return result, err
	}
	random := token.New("")[1:]
	name := random[:2] + "/" + random // The subfolders keep any one folder small.
	call := op.CallFrom(ctx)
	_, err = s.db.Exec(ctx, `INSERT INTO loose_blobs (name, tenant, namespace, sweep_after) VALUES ($1, $2, $3, now() + interval '1 day')`, name, call.Tenant, call.Namespace)
	if err != nil {
		return result, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// If this fails, the sweep deletes the bytes after a day.
		_, _ = s.db.Exec(ctx, `UPDATE loose_blobs SET sweep_after = now() WHERE name = $1`, name)
	}()
	if err := s.backend.write(ctx, name, content); err != nil {
		return result, s.hideStoreError(ctx, err)
	}
	return use(Blob{name, upload.Size(), upload.SHA256()})
}

// holdBuffer waits for the memory that writing the upload takes, and returns its content. It reads the
// first bytes beforehand, so that a small upload of unknown length does not count as a large one.
func (s *Store) holdBuffer(ctx context.Context, upload *op.Upload) (io.Reader, error) {
	head, err := io.ReadAll(io.LimitReader(upload, op.SmallBytes))
	if err != nil || len(head) < op.SmallBytes {
		return bytes.NewReader(head), err
	}
	return io.MultiReader(bytes.NewReader(head), upload), op.HoldBuffer(ctx, min(upload.MaxSize, s.backend.writeBuffer()))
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

// hideStoreError logs an error of the backend, which may name its address, and returns a 503 in its place.
func (s *Store) hideStoreError(ctx context.Context, err error) error {
	if problem.As(err) != nil || ctx.Err() != nil {
		return err
	}
	s.log.WarnContext(ctx, "the object store failed", "request_id", op.RequestID(ctx), "error", err)
	return problem.New(http.StatusServiceUnavailable, "unavailable", "the object store is not answering: try again")
}
