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
	"go.temporal.io/sdk/worker"

	"github.com/tenure/tenure/internal/admin/maintenance"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// Activities run the built-in handlers and Tenure's own jobs, and answer the workflows' questions.
type Activities struct {
	Runs        *runs.Service
	Temporal    *temporal.Client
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
	w.RegisterActivityWithOptions(a.retain, activity.RegisterOptions{Name: workflows.RetainActivity})
}

// work holds one lease. Postgres alone says when it is lost, so the handler's
// context does not end with the activity's: Temporal being down stops no step.
func (a *Activities) work(ctx context.Context, work workflows.Work) (workflows.Next, error) {
	asked := time.Now()
	grant, err := a.Runs.Grant(ctx, work, runs.Taker{Name: a.Worker, InProcess: true})
	if err != nil || grant.Lease == nil {
		return grant.Next, err
	}
	service := &direct{runs: a.Runs, activity: ctx, every: protocol.Seconds(grant.Lease.LeaseSeconds) / 4, told: time.Now()}
	h, ok := a.Handlers[grant.Lease.Handler]
	if ok {
		runner := executor.Runner{Service: service, Log: a.Log, Shared: a.Shared, Draining: a.Draining, InProcess: true}
		runner.Run(runs.WithOrigin(a.Abandon, grant.Origin), h, *grant.Lease, asked)
	} else if _, err := service.Fail(ctx, protocol.Fail{Ref: protocol.Ref{Token: grant.Lease.Token}, Error: protocol.RunError{
		Code:    "unknown_handler",
		Message: fmt.Sprintf("worker %s has no handler %q: give every \"tenure worker\" the frontend's version", a.Worker, grant.Lease.Handler),
	}}); err != nil {
		return workflows.Next{}, err
	}
	if service.next == nil {
		return workflows.Next{}, fmt.Errorf("lease %d was lost", work.Number)
	}
	if ctx.Err() != nil {
		// Temporal has given up on this activity and will not take its result.
		_ = a.Temporal.Wake(a.Abandon, work.RunID)
	}
	return *service.next, nil
}

// direct is the lease service for one activity in this process.
type direct struct {
	runs     *runs.Service
	activity context.Context
	next     *workflows.Next
	// Temporal is told that the activity lives only this often, whatever progress there is to report.
	every time.Duration
	told  time.Time
}

func (d *direct) Heartbeat(ctx context.Context, in protocol.Heartbeat) (protocol.LeaseState, error) {
	state, _, err := d.runs.Heartbeat(ctx, in)
	if err == nil && d.activity.Err() == nil && time.Since(d.told) >= d.every {
		d.told = time.Now()
		// It blocks while Temporal is down, and the lease must be renewed all the same.
		go activity.RecordHeartbeat(d.activity)
	}
	return state, err
}

func (d *direct) Append(ctx context.Context, in protocol.Append) (protocol.JournalPage, error) {
	return d.runs.Append(ctx, in)
}

func (d *direct) ReadJournal(ctx context.Context, in protocol.ReadJournal) (protocol.JournalPage, error) {
	return d.runs.ReadJournal(ctx, in)
}

func (d *direct) Park(ctx context.Context, in protocol.Park) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Park(ctx, in))
}

func (d *direct) Suspend(ctx context.Context, in protocol.Suspend) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Suspend(ctx, in))
}

func (d *direct) Complete(ctx context.Context, in protocol.Complete) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Complete(ctx, in))
}

func (d *direct) Fail(ctx context.Context, in protocol.Fail) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Fail(ctx, in))
}

func (d *direct) Release(ctx context.Context, in protocol.Ref) (protocol.LeaseOutcome, error) {
	return d.ended(d.runs.Release(ctx, in))
}

func (d *direct) ended(e runs.Ending, err error) (protocol.LeaseOutcome, error) {
	if err == nil {
		d.next = &e.Next
	}
	return e.LeaseOutcome, err
}
