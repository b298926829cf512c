package maintenance

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/platform/postgres"
)

const (
	// One search supplies many DELETE batches, because each search may have to scan many rows that are kept.
	searchRows = 200_000
	deleteRows = 1000
)

// sweep describes the rows to delete from one table, which its SQL calls t.
type sweep struct {
	table, where string
	args         pgx.NamedArgs
	// searchOnly is an expensive condition that stays true once it is true, so the DELETE does not check it again.
	searchOnly string
	// extraCounts is SQL for counts of dependent rows. It refers to the deleted rows as gone.
	extraCounts string
}

// run deletes the rows, or only counts them in a dry run. It adds their number and then each of extraCounts to the totals.
func (s sweep) run(ctx context.Context, db *pgxpool.Pool, dry bool, totals ...*int64) error {
	ctx = postgres.WithoutTimeLimit(ctx) // A search or a count may read the whole table.
	search := ` FROM ` + s.table + ` t WHERE ` + s.where + s.searchOnly
	if dry {
		return s.count(ctx, db, `SELECT t.*`+search, s.args, totals)
	}
	for {
		rows, _ := db.Query(ctx, `SELECT ctid`+search+` LIMIT @rows`, pgx.QueryExecModeCacheDescribe, with(s.args, "rows", searchRows))
		found, err := pgx.CollectRows(rows, pgx.RowTo[pgtype.TID])
		if err != nil {
			return err
		}
		before := *totals[0]
		for batch := range slices.Chunk(found, deleteRows) {
			// Locked rows are skipped until the next pass, so pruning never blocks on another transaction.
			err := s.count(ctx, db, `DELETE FROM `+s.table+` t WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+s.table+` t WHERE ctid = ANY (@batch) AND `+s.where+` FOR UPDATE SKIP LOCKED)) RETURNING t.*`, with(s.args, "batch", batch), totals)
			if err != nil {
				return err
			}
		}
		// An update changes a row's ctid, as when a child run's parent is deleted. So search again until a pass deletes nothing.
		if *totals[0] == before {
			return nil
		}
	}
}

func (s sweep) count(ctx context.Context, db *pgxpool.Pool, gone string, args pgx.NamedArgs, totals []*int64) error {
	rows, _ := db.Query(ctx, `WITH gone AS (`+gone+`) SELECT ARRAY[count(*)`+s.extraCounts+`]::bigint[] FROM gone`, pgx.QueryExecModeCacheDescribe, args)
	counts, err := pgx.CollectOneRow(rows, pgx.RowTo[[]int64])
	for i, n := range counts {
		*totals[i] += n
	}
	return err
}

func with(args pgx.NamedArgs, name string, value any) pgx.NamedArgs {
	args = maps.Clone(args)
	args[name] = value
	return args
}
