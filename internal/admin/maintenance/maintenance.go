// Package maintenance deletes old data, and repairs runs whose workflows Temporal has lost.
//
// It never deletes an open run, a run that an open run or an experiment depends on, a revision, an undelivered event or
// anything in the ledger. A dry run counts rows with the same conditions that a real run deletes with.
package maintenance

import (
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/admin/traces"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/temporal"
)

// Service maintains the data of all tenants.
type Service struct {
	DB        *pgxpool.Pool
	Temporal  *temporal.Client
	Log       *slog.Logger
	Runs      *runs.Service
	Traces    *traces.Service
	Blobs     *blobs.Store
	Retention Retention
}

// Operations declares the maintenance routes.
func (s *Service) Operations() []*op.Operation {
	const timeout = 10 * time.Minute
	return op.Group("maintenance",
		op.Define(op.Spec{
			ID: "prune", Route: "POST /v1/maintenance/prune", Timeout: timeout,
			Needs: authz.Maintenance, Effect: op.Idempotent,
			Summary:     "Count or delete a namespace's ended runs, traces, delivered events and abandoned uploads by age.",
			Description: "It deletes in batches, so a call that is cut short can be made again.",
		}, s.prune),
		op.Define(op.Spec{
			ID: "reconcile", Route: "POST /v1/maintenance/reconcile", Timeout: timeout,
			Needs: authz.Maintenance, Effect: op.Idempotent,
			Summary:     "Find or mend a namespace's open runs whose workflows Temporal is not running.",
			Description: "Workers do the same by themselves, a few runs at a time.",
		}, s.reconcile),
	)
}

// DryRun is embedded in an input that changes nothing unless it is told to.
type DryRun struct {
	op.Namespaced
	DryRun *bool `json:"dry_run,omitzero" doc:"True if omitted: nothing changes until it is false."`
}

func (r DryRun) dry() bool { return r.DryRun == nil || *r.DryRun }
