package runs

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// reconcilable is an open run that Temporal should know of by now.
const reconcilable = `ended_at IS NULL AND NOT EXISTS (SELECT FROM run_commands c WHERE c.run_id = runs.id AND kind = 'start')`

// Reconciler finds open runs whose workflows are not running.
type Reconciler struct {
	*Service
	// listed and described are where the two sweeps go on.
	listed, described cursor
}

type cursor struct{ tenant, runID string }

const (
	listedPerStep    = 1000
	describedPerStep = 10
	// describedWithoutIndex takes the place of both when Temporal's index fails.
	describedWithoutIndex = 200
	// describedTogether is how many runs Temporal is asked about at once.
	describedTogether = 16
)

// Step looks at the workflows that were terminated last, which finds most within seconds. It then compares a page of
// all open runs with Temporal's index, and asks about a few one by one, which finds what the index has wrong.
func (c *Reconciler) Step(ctx context.Context) error {
	indexErr := c.mendTerminated(ctx)
	if indexErr == nil {
		indexErr = c.mendUnlisted(ctx)
	}
	count := describedPerStep
	if indexErr != nil {
		count = describedWithoutIndex
	}
	ids, err := c.nextOpenRuns(ctx, &c.described, count)
	if err == nil {
		_, err = c.mend(ctx, ids)
	}
	return errors.Join(indexErr, err)
}

func (c *Reconciler) mendTerminated(ctx context.Context) error {
	terminated, err := c.temporal.LastTerminated(ctx)
	if err != nil || len(terminated) == 0 {
		return err
	}
	rows, _ := c.db.Query(ctx, `SELECT id FROM runs WHERE id = ANY($1) AND `+reconcilable, terminated)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err == nil {
		_, err = c.mend(ctx, ids)
	}
	return err
}

func (c *Reconciler) mendUnlisted(ctx context.Context) error {
	whole := c.listed == cursor{}
	ids, err := c.nextOpenRuns(ctx, &c.listed, listedPerStep)
	if err != nil || len(ids) == 0 || (whole && len(ids) <= describedPerStep) {
		return err
	}
	running, err := c.temporal.ListedAsRunning(ctx, ids)
	if err != nil {
		return err
	}
	slices.Sort(running)
	unlisted := slices.DeleteFunc(ids, func(id string) bool {
		_, listed := slices.BinarySearch(running, id)
		return listed
	})
	for some := range slices.Chunk(unlisted, describedTogether) {
		// If they all turn out to be running, the index is only behind.
		if strays, err := c.mend(ctx, some); err != nil || strays == 0 {
			return err
		}
	}
	return nil
}

func (c *Reconciler) nextOpenRuns(ctx context.Context, at *cursor, count int) (ids []string, err error) {
	rows, _ := c.db.Query(ctx, `SELECT tenant, id FROM runs WHERE (tenant, id) > ($1, $2) AND `+reconcilable+` ORDER BY tenant, id LIMIT $3`,
		at.tenant, at.runID, count)
	_, err = pgx.ForEachRow(rows, []any{&at.tenant, &at.runID}, func() error {
		ids = append(ids, at.runID)
		return nil
	})
	if err == nil && len(ids) < count {
		*at = cursor{}
	}
	return ids, err
}

// mend reconciles each run whatever becomes of the others, and counts those whose workflows were not running.
func (c *Reconciler) mend(ctx context.Context, ids []string) (strays int64, err error) {
	var found atomic.Int64
	var group errgroup.Group
	group.SetLimit(describedTogether)
	for _, id := range ids {
		group.Go(func() error {
			status, err := c.Reconcile(ctx, id, false)
			if err == nil && status != temporal.Running {
				found.Add(1)
			}
			return err
		})
	}
	err = group.Wait()
	return found.Load(), err
}

// Reconcilable lists, in order, the ids that follow after of a namespace's open runs that Temporal should know of.
func (s *Service) Reconcilable(ctx context.Context, tenant, namespace, after string, limit int) ([]string, error) {
	rows, _ := s.db.Query(ctx, `SELECT id FROM runs WHERE tenant = $1 AND namespace = $2 AND id > $3 AND `+reconcilable+` ORDER BY id LIMIT $4`,
		tenant, namespace, after, limit)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Reconcile ends an open run whose workflow someone terminated. If Temporal has
// lost the workflow instead, it starts another: Postgres has all that one needs.
func (s *Service) Reconcile(ctx context.Context, runID string, dryRun bool) (temporal.WorkflowStatus, error) {
	status, err := s.temporal.WorkflowStatus(ctx, runID)
	if err != nil || status == temporal.Running || dryRun {
		return status, err
	}
	return status, s.change(ctx, func(t *txn) error {
		r, err := t.lock(ctx, runID)
		switch {
		case err != nil || r.ended():
			return err
		case status == temporal.Terminated:
			r.end(Failed, &protocol.RunError{Code: "terminated", Message: "the run's workflow was terminated in Temporal"})
		case r.WorkflowType != "" && r.busy():
			r.end(Failed, &protocol.RunError{Code: "workflow_lost", Message: "Temporal no longer has the run's workflow"})
		default:
			s.log.Warn("Temporal has no running workflow for an open run: starting another", "run", runID)
			// The wake has the new workflow see what came due while there was none.
			r.commands = append(r.commands, start, wake)
		}
		return nil
	})
}
