// Package activities is what Tenure's workflows do to the world.
//
// It is part of the tenure program, not a Go API for users: that is sdk/go.
package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/tenure/tenure/internal/execution"
	"github.com/tenure/tenure/internal/lease"
	"github.com/tenure/tenure/internal/maintenance"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/workflows"
)

// Activities run the built-in handlers and Tenure's own jobs, and answer the workflows' questions.
type Activities struct {
	Runs        *runs.Service
	Maintenance *maintenance.Service
	Handlers    map[string]execution.Handler
	// Worker is this process's name in the runs' histories.
	Worker string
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
	grant, err := a.Runs.Grant(ctx, work, a.Worker, nil)
	if err != nil || grant.Lease == nil {
		return grant.Next, err
	}
	service := &direct{runs: a.Runs, activity: ctx, every: lease.Seconds(grant.Lease.LeaseSeconds) / 4, told: time.Now()}
	h, ok := a.Handlers[grant.Lease.Handler]
	if ok {
		runner := execution.Runner{Service: service, Log: a.Runs.Log, Draining: a.Runs.Draining}
		runner.Run(runs.WithOrigin(a.Abandon, grant.Origin), h, *grant.Lease, asked)
	} else if _, err := service.Fail(ctx, lease.Fail{Ref: lease.Ref{Token: grant.Lease.Token}, Error: lease.RunError{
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
		_ = a.Runs.Engine.Wake(a.Abandon, work.RunID)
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

func (d *direct) Heartbeat(ctx context.Context, in lease.Heartbeat) (lease.LeaseState, error) {
	state, _, err := d.runs.Heartbeat(ctx, in)
	if err == nil && d.activity.Err() == nil && time.Since(d.told) >= d.every {
		d.told = time.Now()
		// It blocks while Temporal is down, and the lease must be renewed all the same.
		go activity.RecordHeartbeat(d.activity)
	}
	return state, err
}

func (d *direct) Checkpoint(ctx context.Context, in lease.Save) (lease.LeaseState, error) {
	return d.runs.Checkpoint(ctx, in)
}

func (d *direct) ReadCheckpoint(ctx context.Context, in lease.Load) (lease.Checkpoint, error) {
	return d.runs.ReadCheckpoint(ctx, in)
}

func (d *direct) Suspend(ctx context.Context, in lease.Suspend) (lease.LeaseOutcome, error) {
	return d.ended(d.runs.Suspend(ctx, in))
}

func (d *direct) Complete(ctx context.Context, in lease.Complete) (lease.LeaseOutcome, error) {
	return d.ended(d.runs.Complete(ctx, in))
}

func (d *direct) Fail(ctx context.Context, in lease.Fail) (lease.LeaseOutcome, error) {
	return d.ended(d.runs.Fail(ctx, in))
}

func (d *direct) Release(ctx context.Context, in lease.Ref) (lease.LeaseOutcome, error) {
	return d.ended(d.runs.Release(ctx, in))
}

func (d *direct) ended(e runs.Ending, err error) (lease.LeaseOutcome, error) {
	if err == nil {
		d.next = &e.Next
	}
	return e.LeaseOutcome, err
}
