package runs

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// reconcilable is an open run that Temporal should know of by now.
const reconcilable = `ended_at IS NULL AND NOT EXISTS (SELECT FROM run_commands c WHERE c.run_id = runs.id AND kind = 'start')`

// Reconciler finds open runs whose workflows are not running.
type Reconciler struct {
	*Service
	tenant, runID string // where the sweep goes on
}

// Step looks at the workflows that were terminated last, which finds most within
// seconds, and at a few more of all open runs, which finds every one in time.
func (c *Reconciler) Step(ctx context.Context) error {
	const sweep = 10
	terminated, err := c.temporal.LastTerminated(ctx)
	if err != nil {
		return err
	}
	rows, _ := c.db.Query(ctx, `SELECT id FROM runs WHERE id = ANY($1) AND `+reconcilable, terminated)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	rows, _ = c.db.Query(ctx, `SELECT tenant, id FROM runs WHERE (tenant, id) > ($1, $2) AND `+reconcilable+` ORDER BY tenant, id LIMIT $3`, c.tenant, c.runID, sweep)
	swept, err := pgx.ForEachRow(rows, []any{&c.tenant, &c.runID}, func() error {
		ids = append(ids, c.runID)
		return nil
	})
	if swept.RowsAffected() < sweep {
		c.tenant, c.runID = "", ""
	}
	for _, id := range ids {
		if err == nil {
			_, err = c.Reconcile(ctx, id, false)
		}
	}
	return err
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
