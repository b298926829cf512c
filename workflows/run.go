package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// forever stands in where Temporal wants a timeout and Tenure has its own.
const forever = 10 * 365 * 24 * time.Hour

// run is one execution of the workflow.
type run struct {
	Params
	id string
	// ctx outlives a cancellation, which is a request that Postgres decides on.
	ctx       workflow.Context
	cancelled workflow.Channel
	wakes     workflow.ReceiveChannel

	// work is the activity or child workflow in flight, if any.
	work   workflow.Future
	stop   workflow.CancelFunc
	number int64
}

// Run drives a run to its end.
func Run(ctx workflow.Context, p Params) (*End, error) {
	r := &run{Params: p, id: workflow.GetInfo(ctx).WorkflowExecution.ID, wakes: workflow.GetSignalChannel(ctx, WakeSignal)}
	r.cancelled = ctx.Done()
	r.ctx, _ = workflow.NewDisconnectedContext(ctx)

	for r.describe(); r.Next.End == nil; r.describe() {
		if r.work == nil && r.shouldRollOver() {
			r.Next.Fence = max(r.Next.Fence, r.number)
			return nil, workflow.NewContinueAsNewError(r.ctx, RunWorkflow, r.Params)
		}
		var err error
		switch {
		case r.work != nil || !r.Next.Ready:
			err = r.wait()
		case r.Workflow != "":
			err = r.delegate()
		default:
			r.offer()
		}
		if err != nil {
			return nil, err
		}
	}

	r.dropWakes()
	switch end := r.Next.End; {
	case end.ErrorCode != "":
		return nil, temporal.NewNonRetryableApplicationError(end.ErrorMessage, end.ErrorCode, nil)
	case end.Status == "cancelled" && ctx.Err() != nil:
		return nil, ctx.Err()
	default:
		return end, nil
	}
}

// describe adds nothing to the history: the Temporal UI asks a worker for it.
func (r *run) describe() {
	details := r.Next.Details
	if r.Console != "" {
		details += "\n\n[Open in Tenure's console](" + r.Console + ")"
	}
	workflow.SetCurrentDetails(r.ctx, details)
}

// shouldRollOver is false while a signal or a cancellation is unheard, since the next execution would not get it.
func (r *run) shouldRollOver() bool {
	info := workflow.GetInfo(r.ctx)
	long := info.GetCurrentHistoryLength() >= r.RolloverEvents || info.GetContinueAsNewSuggested()
	return long && r.wakes.Len() == 0 && !r.cancelUnheard()
}

func (r *run) dropWakes() {
	for r.wakes.Len() > 0 {
		r.wakes.ReceiveAsync(nil)
	}
}

func (r *run) cancelUnheard() bool {
	if r.cancelled == nil {
		return false
	}
	_, open := r.cancelled.ReceiveAsyncWithMoreFlag(nil)
	return !open
}

// offer puts the run on its handler's queue. Postgres counts the attempts, because
// only it knows whether a lease was delivered, so each activity is tried once.
func (r *run) offer() {
	r.number = max(r.number, r.Next.Fence) + 1
	var ctx workflow.Context
	ctx, r.stop = workflow.WithCancel(workflow.WithActivityOptions(r.ctx, workflow.ActivityOptions{
		TaskQueue:           r.TaskQueue,
		HeartbeatTimeout:    r.Lease,
		StartToCloseTimeout: forever,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
		Priority:            r.priority(),
		Summary:             r.Next.Summary,
	}))
	r.work = workflow.ExecuteActivity(ctx, WorkActivity, Work{r.id, r.number})
}

func (r *run) priority() temporal.Priority {
	return temporal.Priority{PriorityKey: r.Priority, FairnessKey: workflow.GetInfo(r.ctx).Priority.FairnessKey}
}

// wait blocks until something happens and brings Next up to date.
func (r *run) wait() error {
	var news *News
	selector := workflow.NewSelector(r.ctx)
	if r.cancelled != nil {
		selector.AddReceive(r.cancelled, func(workflow.ReceiveChannel, bool) {
			r.cancelled, news = nil, &News{Cancel: true}
		})
	}
	if r.work != nil {
		selector.AddFuture(r.work, func(workflow.Future) { news = r.finish() })
	}
	selector.AddReceive(r.wakes, func(workflow.ReceiveChannel, bool) {
		r.dropWakes()
		news = &News{}
	})
	if r.Next.Within > 0 {
		ctx, cancel := workflow.WithCancel(r.ctx)
		defer cancel()
		timer := workflow.NewTimerWithOptions(ctx, r.pause(), workflow.TimerOptions{Summary: r.Next.Summary})
		selector.AddFuture(timer, func(workflow.Future) { news = &News{} })
	}
	selector.Select(r.ctx)
	if news == nil {
		return nil
	}
	return r.advance(*news)
}

// pause is Within, less the time that Next spent waiting for a worker to read it.
// Where the two clocks disagree, the workflow asks once a second until they do not.
func (r *run) pause() time.Duration {
	return min(r.Next.Within, max(r.Next.At.Sub(workflow.Now(r.ctx)), time.Second))
}

// finish takes the result of the work. It returns nil if that result is itself the Next.
func (r *run) finish() *News {
	work := r.work
	r.work = nil
	if r.Workflow != "" {
		return &News{Finished: endOf(r.ctx, work)}
	}
	var next Next
	if err := work.Get(r.ctx, &next); err != nil {
		// The attempt failed, or the worker fell silent, perhaps after it had stored an outcome.
		return &News{GaveUp: r.number}
	}
	r.Next = next
	return nil
}

// untilPostgresAnswers returns a context whose local activities are tried until they succeed.
func untilPostgresAnswers(ctx workflow.Context) workflow.Context {
	return workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		StartToCloseTimeout:    30 * time.Second,
		ScheduleToCloseTimeout: forever,
		RetryPolicy:            &temporal.RetryPolicy{InitialInterval: 250 * time.Millisecond, MaximumInterval: 8 * time.Second},
	})
}

func (r *run) advance(news News) error {
	news.RunID = r.id
	ctx := untilPostgresAnswers(r.ctx)
	r.Next = Next{}
	if err := workflow.ExecuteLocalActivity(ctx, AdvanceActivity, news).Get(ctx, &r.Next); err != nil {
		return err
	}
	switch {
	case r.work == nil || r.Next.End != nil:
	case r.Workflow != "":
		if r.Next.Cancel {
			r.stop()
		}
	case r.Next.Fence > r.number || (r.Next.Fence == r.number && !r.Next.Held):
		// The lease is over, so whatever its activity has yet to say is older than this.
		r.stop()
		r.work = nil
	}
	return nil
}
