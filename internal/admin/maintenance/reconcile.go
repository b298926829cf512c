package maintenance

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/temporal"
)

const (
	reconcilePage = 500
	maxListed     = 1000
)

// ReconcileReport lists the stray runs that were found. Unless it was a dry run, they were also repaired.
type ReconcileReport struct {
	DryRun     bool       `json:"dry_run"`
	Checked    int        `json:"checked" doc:"Open runs that Temporal should know of."`
	Terminated int        `json:"terminated" doc:"Those whose workflow someone terminated. Mending fails the run."`
	Lost       int        `json:"lost" doc:"Those with no running workflow for any other reason. Mending starts another."`
	Runs       []StrayRun `json:"runs" doc:"The first 1,000 of both."`
}

// StrayRun is an open run whose workflow is not running.
type StrayRun struct {
	RunID    string `json:"run_id"`
	Workflow string `json:"workflow" enum:"terminated,lost"`
}

func (s *Service) reconcile(ctx context.Context, c *op.Call, in DryRun) (ReconcileReport, error) {
	report := ReconcileReport{DryRun: in.dry()}
	if err := s.requireTemporal(ctx); err != nil {
		return report, err
	}
	for after := ""; ; {
		ids, err := s.Runs.Reconcilable(ctx, c.Tenant, c.Namespace, after, reconcilePage)
		if err != nil || len(ids) == 0 {
			return report, err
		}
		statuses := make([]temporal.WorkflowStatus, len(ids))
		group, asking := errgroup.WithContext(ctx)
		group.SetLimit(4)
		for i, id := range ids {
			group.Go(func() (err error) {
				statuses[i], err = s.Runs.Reconcile(asking, id, in.dry())
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return report, cmp.Or(s.requireTemporal(ctx), err)
		}
		for i, id := range ids {
			report.add(id, statuses[i])
		}
		after = ids[len(ids)-1]
	}
}

func (r *ReconcileReport) add(runID string, status temporal.WorkflowStatus) {
	r.Checked++
	stray := StrayRun{RunID: runID}
	switch status {
	case temporal.Running:
		return
	case temporal.Terminated:
		r.Terminated, stray.Workflow = r.Terminated+1, "terminated"
	case temporal.Gone:
		r.Lost, stray.Workflow = r.Lost+1, "lost"
	}
	if len(r.Runs) < maxListed {
		r.Runs = append(r.Runs, stray)
	}
}

func (s *Service) requireTemporal(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if s.Temporal.Ping(ctx) != nil {
		return problem.New(http.StatusServiceUnavailable, "unavailable", "Temporal is not answering: try again")
	}
	return nil
}
