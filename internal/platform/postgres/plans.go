package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// PlanByIndex is a select list that turns enable_seqscan off and forces generic plans for the rest of the transaction. Without it
// Postgres plans again for each array parameter, or caches a sequential scan that it chose while the table was small.
const PlanByIndex = `set_config('enable_seqscan', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

// EachByIndex runs one statement under PlanByIndex, in one round trip, and scans each of its rows.
// They are committed only if it returns nil.
func EachByIndex(ctx context.Context, db *pgxpool.Pool, scan func(pgx.Row) error, sql string, args ...any) error {
	var batch pgx.Batch
	batch.Queue(`SELECT ` + PlanByIndex)
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
	return db.SendBatch(ctx, &batch).Close()
}
