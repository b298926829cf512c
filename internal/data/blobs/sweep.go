package blobs

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

const due = `loose_blobs b WHERE sweep_after <= now() AND NOT EXISTS (SELECT FROM runs WHERE id = b.run_id AND ended_at IS NULL)`

// Sweep deletes the loose blobs that are due. Several processes may sweep at once.
func (s *Store) Sweep(ctx context.Context) error {
	_, err := s.sweep(ctx, due)
	return err
}

// SweepUploads is Sweep for a namespace's uploads that began before a time, and counts them.
func (s *Store) SweepUploads(ctx context.Context, tenant, namespace string, before time.Time, dryRun bool) (count int64, err error) {
	const uploads = due + ` AND tenant = $1 AND namespace = $2 AND created_at < $3`
	if !dryRun || s.backend == nil {
		return s.sweep(ctx, uploads, tenant, namespace, before)
	}
	err = s.db.QueryRow(ctx, `SELECT count(*) FROM `+uploads, tenant, namespace, before).Scan(&count)
	return count, err
}

func (s *Store) sweep(ctx context.Context, from string, args ...any) (count int64, err error) {
	for more := s.backend != nil; more; {
		err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, `DELETE FROM loose_blobs WHERE name IN (SELECT name FROM `+from+` LIMIT 100 FOR UPDATE SKIP LOCKED) RETURNING name`, args...)
			names, err := pgx.CollectRows(rows, pgx.RowTo[string])
			for _, name := range names {
				err = errors.Join(err, s.backend.remove(ctx, name))
			}
			more, count = len(names) > 0, count+int64(len(names))
			return err
		})
		if err != nil {
			return count, err
		}
	}
	return count, nil
}
