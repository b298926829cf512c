package leasing

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/auth"
	"github.com/tenure/tenure/internal/lease"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs"
)

// Operations declares the lease routes.
func (s *Service) Operations() []*op.Operation {
	const fenced, repeated = "TestWorkerPausedPastItsLeaseCanWriteNothing", "TestRepeatingTheCallThatEndedALeaseGivesItsFirstAnswer"
	return op.Group("leases",
		op.Define(op.Spec{
			ID: "acquire_lease", Route: "POST /v1/leases", Timeout: 90 * time.Second,
			Needs: auth.RunWork, Effect: op.Unsafe,
			Summary: "Wait for a run of a handler and lease it. There is no content if no work came.",
			Tests:   []string{"TestTwoWorkersHoldLeasesOnOneHandlerAtOnce", "TestPollerThatHangsUpCostsTheRunNoAttempt"},
		}, s.acquire),
		op.Define(op.Spec{
			ID: "heartbeat_lease", Route: "POST /v1/leases/heartbeat",
			Needs: auth.RunWork, Effect: op.Idempotent, LooseText: true,
			Summary: "Renew a lease, and perhaps report progress.",
			Tests:   []string{fenced},
		}, s.heartbeat, runs.LocatedByLease[lease.Heartbeat](s.runs)),
		op.Define(op.Spec{
			ID: "save_checkpoint", Route: "POST /v1/leases/checkpoint",
			Needs: auth.RunWork, Effect: op.Idempotent,
			Summary:     "Store the result of a step.",
			Description: "The first value of a key stands: the same one again is accepted, and another is a conflict.",
			Tests:       []string{fenced},
		}, direct(s.runs.Checkpoint), runs.LocatedByLease[lease.Save](s.runs)),
		op.Define(op.Spec{
			ID: "read_checkpoint", Route: "POST /v1/leases/checkpoint/read",
			Needs: auth.RunWork, Effect: op.Read,
			Summary: "Read a checkpoint that was too large to come with the lease.",
			Tests:   []string{"TestLargeCheckpointsAreReadWhenNeeded"},
		}, direct(s.runs.ReadCheckpoint), runs.LocatedByLease[lease.Load](s.runs)),
		op.Define(op.Spec{
			ID: "suspend_lease", Route: "POST /v1/leases/suspend",
			Needs: auth.RunWork, Effect: op.Idempotent,
			Summary:     "End a lease until every wait is over. The run is then leased again.",
			Description: "A wait for a child run also needs run_start on the child's handler.",
			Tests:       []string{repeated},
		}, s.suspend, runs.LocatedByLease[lease.Suspend](s.runs)),
		op.Define(op.Spec{
			ID: "complete_lease", Route: "POST /v1/leases/complete",
			Needs: auth.RunWork, Effect: op.Idempotent,
			Summary:     "End a run with its result.",
			Description: "A result that is too large or does not fit the output schema is refused, and the lease still holds.",
			Tests:       []string{repeated},
		}, ending(s, s.runs.Complete), runs.LocatedByLease[lease.Complete](s.runs)),
		op.Define(op.Spec{
			ID: "fail_lease", Route: "POST /v1/leases/fail",
			Needs: auth.RunWork, Effect: op.Idempotent, LooseText: true,
			Summary: "End an attempt with an error, whose text is cleaned and cut to fit.",
			Tests:   []string{repeated},
		}, ending(s, s.runs.Fail), runs.LocatedByLease[lease.Fail](s.runs)),
		op.Define(op.Spec{
			ID: "release_lease", Route: "POST /v1/leases/release",
			Needs: auth.RunWork, Effect: op.Idempotent,
			Summary: "Give a run back without using an attempt, at shutdown or after a cancel request.",
			Tests:   []string{repeated},
		}, ending(s, s.runs.Release), runs.LocatedByLease[lease.Ref](s.runs)),
	)
}

func direct[In, Out any](method func(context.Context, In) (Out, error)) func(context.Context, *op.Call, In) (Out, error) {
	return func(ctx context.Context, _ *op.Call, in In) (Out, error) { return method(ctx, in) }
}

func ending[In any](s *Service, method func(context.Context, In) (runs.Ending, error)) func(context.Context, *op.Call, In) (lease.LeaseOutcome, error) {
	return func(ctx context.Context, _ *op.Call, in In) (lease.LeaseOutcome, error) {
		return s.ended(method(ctx, in))
	}
}

func (s *Service) heartbeat(ctx context.Context, _ *op.Call, in lease.Heartbeat) (lease.LeaseState, error) {
	state, taskToken, err := s.runs.Heartbeat(ctx, in)
	if taskToken != nil {
		s.report(func(ctx context.Context) error { return s.runs.Engine.Heartbeat(ctx, taskToken) })
	}
	return state, err
}

func (s *Service) suspend(ctx context.Context, c *op.Call, in lease.Suspend) (lease.LeaseOutcome, error) {
	for _, w := range in.Waits {
		if w.Child == nil {
			continue
		}
		if err := c.Require(auth.RunStart, auth.Scope{Namespace: c.Namespace, Handler: w.Child.Handler}); err != nil {
			return lease.LeaseOutcome{}, err
		}
	}
	return s.ended(s.runs.Suspend(ctx, in))
}
