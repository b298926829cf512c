package runs

import (
	"context"
	"net/http"
	"time"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// The frontend polls Temporal for workers that have only a URL and a key. It keeps the
// activity's token in Postgres, so any instance can take the lease's next call.

type acquireInput struct {
	op.Namespaced
	protocol.Request
}

func (in acquireInput) HandlerName() string { return in.Handler }

func (s *Service) acquire(ctx context.Context, c *op.Call, in acquireInput) (*protocol.Lease, error) {
	queue, err := s.queue(ctx, c, in.Request)
	if err == nil && in.Journal {
		err = s.requireJournal(ctx)
	}
	if err != nil {
		return nil, err
	}
	for end := time.Now().Add(protocol.Seconds(in.WaitSeconds)); ; {
		if err := s.handlers.Polled(ctx, queue); err != nil {
			return nil, err
		}
		// The poll outlives a caller who hangs up, and then gives back what it got.
		answers, gone := make(chan polled), make(chan struct{})
		s.polls.Go(func() { s.poll(queue, Taker{Name: in.Worker, Journal: in.Journal}, time.Until(end), answers, gone) })
		select {
		case answer := <-answers:
			if answer.lease != nil && ctx.Err() != nil {
				s.giveBack(answer.lease)
				return nil, ctx.Err()
			}
			if answer.lease != nil {
				c.RunID = answer.lease.RunID
			}
			if answer.lease != nil || answer.err != nil || (answer.empty && time.Until(end) < time.Second/2) {
				return answer.lease, answer.err
			}
		case <-s.draining:
			close(gone)
			return nil, nil
		case <-ctx.Done():
			close(gone)
			return nil, nil // This is how a worker stops.
		}
	}
}

// queue finds where the handler's runs are offered.
func (s *Service) queue(ctx context.Context, c *op.Call, in protocol.Request) (string, error) {
	h, err := s.handlers.Find(ctx, s.db, c.Tenant, c.Namespace, in.Handler, in.HandlerVersion)
	if err == nil && (h.BuiltIn || h.Workflow != nil) {
		err = problem.NotFound("handler %q is built in or a Temporal workflow, and has no leases: register one of your own", in.Handler)
	}
	if problem.Is(err, "not_found") {
		// Deleting a handler does not strand the runs that it had.
		if queue, err := s.queueOfOpenRuns(ctx, c.Tenant, c.Namespace, in.Handler, in.HandlerVersion); queue != "" || err != nil {
			return queue, err
		}
	}
	return s.handlers.Queue(c.Tenant, h), err
}

type polled struct {
	lease *protocol.Lease
	empty bool // the queue was, rather than holding a task that needed no work
	err   error
}

func (s *Service) poll(queue string, taker Taker, wait time.Duration, answers chan<- polled, gone <-chan struct{}) {
	answer := s.take(queue, taker, wait, gone)
	select {
	case answers <- answer:
	case <-gone:
		if answer.lease != nil {
			s.giveBack(answer.lease)
		}
	}
}

func (s *Service) take(queue string, taker Taker, wait time.Duration, gone <-chan struct{}) polled {
	task, err := s.temporal.Poll(s.polling, queue, taker.Name, wait)
	if err != nil {
		s.log.Debug("polling Temporal failed", "queue", queue, "error", err)
		return polled{err: problem.New(http.StatusServiceUnavailable, "unavailable", "Temporal is not answering: try again")}
	}
	if task == nil {
		return polled{empty: true}
	}
	handBack := func(ctx context.Context) error { return s.temporal.HandBack(ctx, task.Token) }
	select {
	case <-gone:
		s.report(handBack)
		return polled{}
	default:
	}
	ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
	defer cancel()
	taker.TaskToken = task.Token
	grant, err := s.Grant(ctx, task.Work, taker)
	switch {
	case problem.Is(err, "not_found"):
		s.report(handBack)
		return polled{}
	case err != nil:
		s.report(handBack)
	case grant.Lease == nil:
		s.report(func(ctx context.Context) error { return s.temporal.Finish(ctx, task.RunID, task.Token, grant.Next) })
	}
	if err != nil {
		return polled{err: err}
	}
	return polled{lease: grant.Lease}
}

func (s *Service) giveBack(l *protocol.Lease) {
	s.report(func(ctx context.Context) error {
		_, err := s.ended(s.Release(ctx, protocol.Ref{Token: l.Token}))
		return err
	})
}

const reportTimeout = 5 * time.Second

// report does in the background what only saves time: if Temporal never hears of
// a task, it times the task out, and the workflow reads the truth in Postgres.
func (s *Service) report(tell func(context.Context) error) {
	s.polls.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), reportTimeout)
		defer cancel()
		if err := tell(ctx); err != nil {
			s.log.Debug("Temporal was not told of a lease", "error", err)
		}
	})
}

// ended passes the end of a lease on to Temporal.
func (s *Service) ended(e Ending, err error) (protocol.LeaseOutcome, error) {
	if err == nil && e.TaskToken != nil {
		s.report(func(ctx context.Context) error { return s.temporal.Finish(ctx, e.RunID, e.TaskToken, e.Next) })
	}
	return e.LeaseOutcome, err
}
