package runs

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
)

const countTree = `SELECT count(*) FROM runs WHERE root_id = $1 AND ended_at IS NULL`

// treeSize returns how many open runs there are under the root of a run's tree.
func (t *txn) treeSize(ctx context.Context, r *state) (open int, err error) {
	open, counted := t.trees[r.RootID]
	if !counted {
		if err := t.tx.QueryRow(ctx, countTree, r.RootID).Scan(&open); err != nil {
			return 0, err
		}
		if t.trees == nil {
			t.trees = map[string]int{}
		}
		t.trees[r.RootID] = open
	}
	return open, nil
}

// growTree makes room for one child. Past the limit it refuses, since parents that waited for room could hold all of it.
func (t *txn) growTree(ctx context.Context, parent *state) error {
	open, err := t.treeSize(ctx, parent)
	if err != nil {
		return err
	}
	if open >= t.limits.TreeRuns {
		return problem.Conflict("tree_too_large", "run %s has %d open runs under it, which is the limit: start fewer children at once", parent.RootID, open)
	}
	t.trees[parent.RootID]++
	return nil
}

// confirmTrees counts again under a lock, as the last thing before the commit, in case others have added to a tree meanwhile.
func (t *txn) confirmTrees() {
	for _, root := range slices.Sorted(maps.Keys(t.trees)) {
		t.writes.Queue(`SELECT pg_advisory_xact_lock(hashtextextended('tree ' || $1, 0))`, root)
		t.writes.Queue(countTree, root).QueryRow(func(row pgx.Row) error {
			var open int
			if err := row.Scan(&open); err != nil || open <= max(t.limits.TreeRuns, t.trees[root]) {
				return err
			}
			return problem.New(http.StatusServiceUnavailable, "unavailable", "other runs took the last room under run %s: try again", root)
		})
	}
}

// cancelBatch is how many descendants one transaction cancels. It leaves a command for each of the rest.
const cancelBatch = 100

// cancelOrphans cancels the children that a run no longer waits for.
func (t *txn) cancelOrphans(ctx context.Context, parent *state) error {
	ids, err := t.orphans(ctx, parent)
	if err != nil {
		return err
	}
	slices.Sort(ids)
	now := min(len(ids), cancelBatch-t.cancelled)
	t.cancelled += now
	for _, id := range ids[:now] {
		if _, err := t.cancel(ctx, id, nil); err != nil {
			return err
		}
	}
	if later := ids[now:]; len(later) > 0 {
		queueCommands(&t.writes, parent.Tenant, cancel, later...)
		t.toSend = append(t.toSend, later...)
	}
	return nil
}

func (t *txn) orphans(ctx context.Context, parent *state) (ids []string, err error) {
	// A job starts children without waiting for them.
	if parent.Job != "" && parent.justEnded() {
		rows, _ := t.tx.Query(ctx, `SELECT id FROM runs WHERE parent_id = $1 AND ended_at IS NULL`, parent.ID)
		if ids, err = pgx.CollectRows(rows, pgx.RowTo[string]); err != nil {
			return nil, err
		}
	}
	for _, w := range parent.dropped {
		switch {
		case w.Child != nil && (!watches(w) || !parent.ended()):
			ids = append(ids, w.Child.RunID)
		case w.Children != nil:
			open, err := t.dropFanOut(ctx, parent, w.Key)
			if err != nil {
				return nil, err
			}
			ids = append(ids, open...)
		}
	}
	return ids, nil
}
