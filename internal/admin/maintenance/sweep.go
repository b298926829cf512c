package maintenance

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// One search finds the rows of many deletes, since it may have to pass over many that stay.
	searchRows = 200_000
	deleteRows = 1000
)

// sweep is the rows of a table, called t, that are to go.
type sweep struct {
	table, where string
	args         pgx.NamedArgs
	// costly is a further condition that a row cannot cease to meet, so that only the search checks it.
	costly string
	// along counts what goes with the rows, which are called gone.
	along string
}

// run adds the number of rows, and then each number of along, to the totals.
func (s sweep) run(ctx context.Context, db *pgxpool.Pool, dry bool, totals ...*int64) error {
	search := ` FROM ` + s.table + ` t WHERE ` + s.where + s.costly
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
			// A row that someone holds is left for next time: pruning waits for nobody.
			err := s.count(ctx, db, `DELETE FROM `+s.table+` t WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM `+s.table+` t WHERE ctid = ANY (@batch) AND `+s.where+` FOR UPDATE SKIP LOCKED)) RETURNING t.*`, with(s.args, "batch", batch), totals)
			if err != nil {
				return err
			}
		}
		// A row that has moved since the search, as a child run does when its parent goes, needs another.
		if *totals[0] == before {
			return nil
		}
	}
}

func (s sweep) count(ctx context.Context, db *pgxpool.Pool, gone string, args pgx.NamedArgs, totals []*int64) error {
	rows, _ := db.Query(ctx, `WITH gone AS (`+gone+`) SELECT ARRAY[count(*)`+s.along+`]::bigint[] FROM gone`, pgx.QueryExecModeCacheDescribe, args)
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
