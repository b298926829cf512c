package blobs

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// Sweep deletes the loose blobs that are due. Several processes may sweep at once.
func (s *Store) Sweep(ctx context.Context) error {
	for more := s.bucket != nil; more; {
		err := pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
			rows, _ := tx.Query(ctx, `
				DELETE FROM loose_blobs WHERE name IN (
					SELECT name FROM loose_blobs b
					WHERE sweep_after <= now() AND NOT EXISTS (SELECT FROM runs WHERE id = b.run_id AND ended_at IS NULL)
					LIMIT 100 FOR UPDATE SKIP LOCKED)
				RETURNING name`)
			names, err := pgx.CollectRows(rows, pgx.RowTo[string])
			for _, name := range names {
				err = errors.Join(err, s.remove(ctx, name))
			}
			more = len(names) > 0
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// remove also takes the temporary file of a process that was killed as it wrote, which begins with the name.
func (s *Store) remove(ctx context.Context, name string) error {
	found, _, err := s.bucket.ListPage(ctx, blob.FirstPageToken, 10, &blob.ListOptions{Prefix: name})
	for _, file := range found {
		if err := s.bucket.Delete(ctx, file.Key); err != nil && gcerrors.Code(err) != gcerrors.NotFound {
			return err
		}
	}
	return err
}
