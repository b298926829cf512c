package canonical

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// RestoreReceipt counts what a restore loaded.
type RestoreReceipt struct {
	Documents int64  `json:"documents" doc:"Deleted ones included."`
	Revisions int64  `json:"revisions"`
	Fences    int64  `json:"fences"`
	Events    int64  `json:"events"`
	SHA256    string `json:"sha256" doc:"The digest on the export's last line."`
}

// Owner keeps the idempotency receipt forever, like the revisions.
func (RestoreReceipt) Owner() string { return "restore" }

// restore takes the whole upload into a file before it begins its transaction,
// so a slow or broken upload holds no connection and no lock.
func (s *Service) restore(ctx context.Context, c *op.Call, _ op.Namespaced) (receipt RestoreReceipt, err error) {
	err = s.transfer(ctx, func(ctx context.Context) error {
		file, err := os.CreateTemp("", "tenure-restore-")
		if err != nil {
			return err
		}
		defer file.Close()
		// Unlink the file now, so that it is removed even if the process crashes.
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
		size, err := io.Copy(file, c.Upload)
		if err != nil {
			return err
		}
		body, digest, err := verifyExport(file, size)
		if err != nil {
			return err
		}
		receipt, err = op.Once(ctx, s.db, c, func(tx pgx.Tx) (RestoreReceipt, error) { return s.load(ctx, tx, c, body, digest) })
		return err
	})
	return receipt, err
}

// verifyExport checks the first and last lines, and returns those between them and the digest.
func verifyExport(file io.ReaderAt, size int64) (body io.Reader, digest []byte, err error) {
	const asExported = "send the file as it was exported, with no editor or change of line ends in between (curl needs --data-binary)"
	header := make([]byte, len(exportHeader))
	if _, err := file.ReadAt(header, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	if string(header) != exportHeader {
		return nil, nil, problem.Invalid("line 1", "must be exactly %q: %s", exportHeader, asExported)
	}
	hash := sha256.New()
	trailer := make([]byte, len(exportTrailer(hash.Sum(nil))))
	end := size - int64(len(trailer))
	if end < int64(len(header)) {
		return nil, nil, problem.Invalid("body", "is cut off: it ends before the line with its sha256")
	}
	if _, err := file.ReadAt(trailer, end); err != nil {
		return nil, nil, err
	}
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, end)); err != nil {
		return nil, nil, err
	}
	if digest = hash.Sum(nil); string(trailer) != exportTrailer(digest) {
		return nil, nil, problem.Invalid("body", "is cut off or changed, as its last line is not the sha256 of the lines before: %s", asExported)
	}
	return io.NewSectionReader(file, int64(len(header)), end-int64(len(header))), digest, nil
}

func (s *Service) load(ctx context.Context, tx pgx.Tx, c *op.Call, body io.Reader, digest []byte) (RestoreReceipt, error) {
	l := newLoader(c, func(t *table) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{t.name}, t.columns, pgx.CopyFromRows(t.rows))
		if postgres.State(err) == "23505" {
			return problem.Invalid("body", "has a fence or an event twice")
		}
		return err
	})
	l.receipt.SHA256 = fmt.Sprintf("%x", digest)
	// Check before taking the lock too, so that a restore into a namespace in use fails without blocking its writers.
	err := requireEmpty(ctx, tx, c)
	if err == nil {
		_, err = tx.Exec(ctx, `
			SELECT pg_advisory_xact_lock($1), CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`, lockNumber(c))
	}
	if err == nil {
		err = requireEmpty(ctx, tx, c)
	}
	if err == nil {
		err = s.readLines(body, l)
	}
	if err == nil {
		_, err = tx.Exec(ctx, `
			UPDATE canonical_outbox SET head = true WHERE ctid IN (
				SELECT DISTINCT ON (lane) ctid FROM canonical_outbox WHERE tenant = $1 AND namespace = $2 AND state = 'pending' ORDER BY lane, position)`,
			c.Tenant, c.Namespace)
	}
	return l.receipt, err
}

func requireEmpty(ctx context.Context, tx pgx.Tx, c *op.Call) error {
	const here = ` WHERE tenant = $1 AND namespace = $2)`
	var used bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM canonical_documents`+here+` OR EXISTS (SELECT FROM canonical_fences`+here+
		` OR EXISTS (SELECT FROM canonical_outbox`+here, c.Tenant, c.Namespace).Scan(&used)
	if used {
		return problem.Conflict("namespace_not_empty", "the canonical store of namespace %q is not empty: restore into a new namespace", c.Namespace)
	}
	return err
}

// readLines passes every line to the loader. Anyone can compute the digest, so each line is validated like a request.
func (s *Service) readLines(body io.Reader, l *loader) error {
	// A revision fitted in one request body, and its line is only slightly longer.
	limit := s.limits.BodyBytes + 64<<10
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), limit)
	number := 2
	for ; lines.Scan(); number++ {
		line, err := s.parse(lines.Bytes())
		if err == nil {
			err = l.add(line)
		}
		if p := problem.As(err); p != nil {
			return problem.Invalid(fmt.Sprint("line ", number), "%s", p.Detail)
		}
		if l.buffered += len(lines.Bytes()); err == nil && l.buffered > 2<<20 {
			err = l.flush()
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return problem.New(http.StatusRequestEntityTooLarge, "too_large", "line %d: is over the limit of %d bytes", number, limit)
	}
	if err := lines.Err(); err != nil {
		return err
	}
	l.endDocument()
	return l.flush()
}
