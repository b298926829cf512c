package runs

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// LeaseOperations declares the routes that workers call.
func (s *Service) LeaseOperations() []*op.Operation {
	return op.Group("leases",
		op.Define(op.Spec{
			ID: "acquire_lease", Route: "POST /v1/leases", Timeout: 90 * time.Second,
			Needs: authz.RunWork, Effect: op.Unsafe,
			Summary: "Wait for a run of a handler and lease it. There is no content if no work came.",
		}, s.acquire),
		op.Define(op.Spec{
			ID: "poll_leases", Route: "POST /v1/leases/poll", Timeout: 90 * time.Second,
			Needs: authz.RunWork, FiltersByGrant: true, Effect: op.Unsafe,
			Summary:     "Wait for runs of any of a worker's handlers, and lease up to its free slots of each.",
			Description: "It needs run_work on every handler that it names.",
		}, s.pollLeases),
		op.Define(op.Spec{
			ID: "heartbeat_lease", Route: "POST /v1/leases/heartbeat",
			Needs: authz.RunWork, Effect: op.Idempotent, LooseText: true,
			Summary: "Renew a lease, and perhaps report progress.",
		}, s.heartbeat, LocatedByLease[protocol.Heartbeat](s)),
		op.Define(op.Spec{
			ID: "append_journal", Route: "POST /v1/leases/journal",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "Store what a handler did, and give the entries of the run's journal that are new to the worker.",
			Description: "A wait for child runs also needs run_start on their handler.",
		}, s.appendJournal, LocatedByLease[protocol.Append](s)),
		op.Define(op.Spec{
			ID: "read_journal", Route: "POST /v1/leases/journal/read", Timeout: 90 * time.Second,
			Needs: authz.RunWork, Effect: op.Read,
			Summary: "Give the entries of the run's journal that follow one, and perhaps wait for the next.",
		}, s.readJournal, LocatedByLease[protocol.ReadJournal](s)),
		op.Define(op.Spec{
			ID: "park_lease", Route: "POST /v1/leases/park",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary: "End a lease until any one of the run's open waits is over. The run is then leased again.",
		}, endsLease(s.Park), LocatedByLease[protocol.Park](s)),
		op.Define(op.Spec{
			ID: "save_checkpoint", Route: "POST /v1/leases/checkpoint",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "Store the result of a step.",
			Description: "The first value of a key stands: the same one again is accepted, and another is a conflict.",
		}, direct(s.Checkpoint), LocatedByLease[protocol.Save](s)),
		op.Define(op.Spec{
			ID: "read_checkpoint", Route: "POST /v1/leases/checkpoint/read",
			Needs: authz.RunWork, Effect: op.Read,
			Summary: "Read a checkpoint that was too large to come with the lease.",
		}, direct(s.ReadCheckpoint), LocatedByLease[protocol.Load](s)),
		op.Define(op.Spec{
			ID: "suspend_lease", Route: "POST /v1/leases/suspend",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "End a lease until every wait is over. The run is then leased again.",
			Description: "A wait for a child run also needs run_start on the child's handler.",
		}, s.suspend, LocatedByLease[protocol.Suspend](s)),
		op.Define(op.Spec{
			ID: "complete_lease", Route: "POST /v1/leases/complete",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary:     "End a run with its result, or continue it as a successor.",
			Description: "A result that is too large or does not fit the output schema is refused, and the lease still holds.",
		}, endsLease(s.Complete), LocatedByLease[protocol.Complete](s)),
		op.Define(op.Spec{
			ID: "fail_lease", Route: "POST /v1/leases/fail",
			Needs: authz.RunWork, Effect: op.Idempotent, LooseText: true,
			Summary: "End an attempt with an error, whose text is cleaned and cut to fit.",
		}, endsLease(s.Fail), LocatedByLease[protocol.Fail](s)),
		op.Define(op.Spec{
			ID: "release_lease", Route: "POST /v1/leases/release",
			Needs: authz.RunWork, Effect: op.Idempotent,
			Summary: "Give a run back without using an attempt, at shutdown or after a cancel request.",
		}, endsLease(s.Release), LocatedByLease[protocol.Ref](s)),
	)
}

func direct[In, Out any](method func(context.Context, In) (Out, error)) func(context.Context, *op.Call, In) (Out, error) {
	return func(ctx context.Context, _ *op.Call, in In) (Out, error) { return method(ctx, in) }
}

func endsLease[In any](method func(context.Context, In) (Ending, error)) func(context.Context, *op.Call, In) (protocol.LeaseOutcome, error) {
	return func(ctx context.Context, _ *op.Call, in In) (protocol.LeaseOutcome, error) {
		e, err := method(ctx, in)
		return e.LeaseOutcome, err
	}
}

func (s *Service) heartbeat(ctx context.Context, _ *op.Call, in protocol.Heartbeat) (protocol.LeaseState, error) {
	state, taskToken, err := s.Heartbeat(ctx, in)
	if taskToken != nil {
		s.background.Go(func() {
			ctx, cancel := context.WithTimeout(s.alive, TaskHeartbeatInterval)
			defer cancel()
			_ = s.temporal.Heartbeat(ctx, taskToken) // The lease outlives an activity that times out.
		})
	}
	return state, err
}

func (s *Service) suspend(ctx context.Context, c *op.Call, in protocol.Suspend) (protocol.LeaseOutcome, error) {
	for _, w := range in.Waits {
		if err := authorizeWait(c, &w); err != nil {
			return protocol.LeaseOutcome{}, err
		}
	}
	e, err := s.Suspend(ctx, in)
	return e.LeaseOutcome, err
}

func (s *Service) readJournal(ctx context.Context, c *op.Call, in protocol.ReadJournal) (protocol.JournalPage, error) {
	page, err := s.ReadJournal(ctx, in)
	// A worker whose key has ended learns of it at its next call.
	if err == nil && in.WaitSeconds > 0 && len(page.Entries) > 0 && c.Recheck(ctx) != nil {
		return protocol.JournalPage{}, nil
	}
	return page, err
}

func (s *Service) appendJournal(ctx context.Context, c *op.Call, in protocol.Append) (protocol.JournalPage, error) {
	for _, record := range in.Records {
		if err := authorizeWait(c, record.Wait); err != nil {
			return protocol.JournalPage{}, err
		}
	}
	return s.Append(ctx, in)
}

// authorizeWait requires the right to start a wait's children. A wait with both kinds is refused later.
func authorizeWait(c *op.Call, w *protocol.Wait) error {
	switch {
	case w == nil || !hasChildren(*w):
		return nil
	case w.Child != nil:
		return c.Require(authz.RunStart, authz.Scope{Namespace: c.Namespace, Handler: w.Child.Handler})
	}
	return c.Require(authz.RunStart, authz.Scope{Namespace: c.Namespace, Handler: w.Children.Handler})
}
