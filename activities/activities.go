// Package activities is what Tenure's workflows do to the world.
//
// It is part of the tenure program, not a Go API for users: that is sdk/go.
package activities

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/tenure/tenure/internal/admin/maintenance"
	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/schedules"
	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// Activities run the built-in handlers and Tenure's own jobs, and answer the workflows' questions.
type Activities struct {
	Runs        *runs.Service
	Schedules   *schedules.Service
	Slots       *Slots
	Log         *slog.Logger
	Maintenance *maintenance.Service
	Handlers    map[string]executor.Handler
	Shared      *executor.Shared
	// Worker is this process's name in the runs' histories.
	Worker string
	// Draining is closed when the process is to stop.
	Draining <-chan struct{}
	// Abandon is done when the handlers that are still running must be given up.
	Abandon context.Context
}

// Register adds the activities to a worker.
func (a *Activities) Register(w worker.ActivityRegistry) {
	w.RegisterActivityWithOptions(a.work, activity.RegisterOptions{Name: workflows.WorkActivity})
	w.RegisterActivityWithOptions(a.Runs.Advance, activity.RegisterOptions{Name: workflows.AdvanceActivity})
	w.RegisterActivityWithOptions(a.Schedules.Fire, activity.RegisterOptions{Name: workflows.FireActivity})
	w.RegisterActivityWithOptions(a.retain, activity.RegisterOptions{Name: workflows.RetainActivity})
}

// work holds one lease. Postgres alone says when it is lost, so the handler's
// context does not end with the activity's: Temporal being down stops no step.
func (a *Activities) work(ctx context.Context, work workflows.Work) (workflows.Next, error) {
	asked := time.Now()
	slot := &slot{Slots: a.Slots}
	defer slot.free(a.Abandon)
	grant, err := a.Runs.Grant(ctx, work, runs.Taker{Name: a.Worker, InProcess: true, HasRoom: slot.take})
	if err != nil || grant.Lease == nil {
		return grant.Next, err
	}
	service := &direct{runs: a.Runs, tenant: grant.Origin.Tenant}
	defer keepAlive(ctx, min(protocol.Seconds(grant.Lease.LeaseSeconds)/4, runs.TaskHeartbeatInterval))()
	h, ok := a.Handlers[grant.Lease.Handler]
	if ok {
		runner := executor.Runner{Service: service, Log: a.Log, Shared: a.Shared, Draining: a.Draining, InProcess: true}
		runner.Run(runs.WithOrigin(quota.WithClaimant(a.Abandon, quota.Claimant{Tenant: grant.Origin.Tenant}), grant.Origin), h, *grant.Lease, asked)
	} else if _, err := service.Fail(ctx, protocol.Fail{Ref: protocol.Ref{Token: grant.Lease.Token}, Error: protocol.RunError{
		Code:    "unknown_handler",
		Message: fmt.Sprintf("worker %s has no handler %q: give every \"tenure worker\" the frontend's version", a.Worker, grant.Lease.Handler),
	}}); err != nil {
		return workflows.Next{}, err
	}
	if service.end == nil {
		return workflows.Next{}, fmt.Errorf("lease %d was lost", work.Number)
	}
	if failure := service.end.Failure; failure != nil {
		// The run's history has it, and a benign error stays out of this process's log.
		return workflows.Next{}, temporal.NewApplicationErrorWithOptions(failure.Message, failure.Code,
			temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})
	}
	return service.end.Next, nil
}

// keepAlive tells Temporal that an activity lives, until stop is called. It
// blocks while Temporal is down, so it is apart from the renewal of the lease.
func keepAlive(ctx context.Context, every time.Duration) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for beats := time.Tick(every); ; {
			select {
			case <-beats:
				activity.RecordHeartbeat(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
	return stop
}

// direct is the lease service for one activity in this process.
type direct struct {
	runs   *runs.Service
	tenant string
	end    *runs.Ending
}

// urgent keeps a job's own queries from holding up its lease.
func (d *direct) urgent(ctx context.Context) context.Context {
	return quota.WithClaimant(ctx, quota.Claimant{Tenant: d.tenant, Urgent: true})
}

func (d *direct) Heartbeat(ctx context.Context, in protocol.Heartbeat) (protocol.LeaseState, error) {
	state, _, err := d.runs.Heartbeat(d.urgent(ctx), in)
	return state, err
}

func (d *direct) Append(ctx context.Context, in protocol.Append) (protocol.JournalPage, error) {
	return d.runs.Append(d.urgent(ctx), in)
}

func (d *direct) ReadJournal(ctx context.Context, in protocol.ReadJournal) (protocol.JournalPage, error) {
	return d.runs.ReadJournal(d.urgent(ctx), in)
}

func (d *direct) Park(ctx context.Context, in protocol.Park) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Park(d.urgent(ctx), in))
}

func (d *direct) Suspend(ctx context.Context, in protocol.Suspend) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Suspend(d.urgent(ctx), in))
}

func (d *direct) Complete(ctx context.Context, in protocol.Complete) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Complete(d.urgent(ctx), in))
}

func (d *direct) Fail(ctx context.Context, in protocol.Fail) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Fail(d.urgent(ctx), in))
}

func (d *direct) Release(ctx context.Context, in protocol.Ref) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Release(d.urgent(ctx), in))
}

func (d *direct) ended(e runs.Ending, err error) (protocol.LeaseOutcome, error) {
	if err == nil {
		d.end = &e
	}
	return e.LeaseOutcome, err
}
