package runs

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type acquireInput struct {
	op.Namespaced
	protocol.Request
}

func (in acquireInput) HandlerName() string { return in.Handler }

func (s *Service) acquire(ctx context.Context, c *op.Call, in acquireInput) (*protocol.Lease, error) {
	queue, err := s.queue(ctx, c, in.Handler, in.HandlerVersion)
	if err == nil && in.Journal {
		err = s.RequireUpgraded(ctx)
	}
	if err != nil {
		return nil, err
	}
	leases, err := s.awaitLeases(ctx, c, Taker{Name: in.Worker, Journal: in.Journal}, map[string]int{queue: 1}, in.WaitSeconds)
	if len(leases) == 0 {
		return nil, err
	}
	return &leases[0], nil
}

type pollInput struct {
	op.Namespaced
	protocol.Poll
}

func (s *Service) pollLeases(ctx context.Context, c *op.Call, in pollInput) (result protocol.PollResult, err error) {
	for _, h := range in.Handlers {
		if err := c.Require(authz.RunWork, authz.Scope{Namespace: c.Namespace, Handler: h.Handler}); err != nil {
			return result, err
		}
	}
	if err := s.RequireUpgraded(ctx); err != nil {
		return result, err
	}
	slots := make(map[string]int, len(in.Handlers))
	for i, h := range in.Handlers {
		queue := s.temporal.Queue(c.Tenant, c.Namespace, h.Handler, h.HandlerVersion)
		if slots[queue] > 0 {
			return result, problem.Invalid(fmt.Sprintf("handlers[%d]", i), "names version %d of %q again", h.HandlerVersion, h.Handler)
		}
		// A worker polls again after each lease, and would otherwise have all its handlers looked up each time.
		if !s.matcher.knows(queue) {
			if _, err := s.queue(ctx, c, h.Handler, h.HandlerVersion); problem.Is(err, "not_found") {
				result.Unknown = append(result.Unknown, h)
				continue
			} else if err != nil {
				return result, err
			}
		}
		slots[queue] = h.Slots
	}
	result.Leases, err = s.awaitLeases(ctx, c, Taker{Name: in.Worker, Journal: true}, slots, in.WaitSeconds)
	c.Idle = err == nil && len(result.Leases) == 0
	return result, err
}

// queue finds where the handler's runs are offered.
func (s *Service) queue(ctx context.Context, c *op.Call, handler string, version int) (string, error) {
	h, err := s.handlers.Find(ctx, s.db, c.Tenant, c.Namespace, handler, version)
	if err == nil && (h.BuiltIn || h.Workflow != nil) {
		err = problem.NotFound("handler %q is built in or a Temporal workflow, and has no leases: register one of your own", handler)
	}
	if problem.Is(err, "not_found") {
		// Deleting a handler does not strand the runs that it had.
		if queue, err := s.queueOfOpenRuns(ctx, c.Tenant, c.Namespace, handler, version); queue != "" || err != nil {
			return queue, err
		}
	}
	return s.handlers.Queue(c.Tenant, h), err
}

// awaitLeases offers a worker's free slots, by queue, until some are filled or the time is up.
func (s *Service) awaitLeases(ctx context.Context, c *op.Call, taker Taker, slots map[string]int, seconds float64) ([]protocol.Lease, error) {
	p := s.matcher.open(c.Caller, taker, slots)
	err := s.untilAnswered(ctx, p, max(protocol.Seconds(seconds), time.Second))
	leases := p.close()
	if ctx.Err() != nil { // This is how a worker stops.
		for _, l := range leases {
			s.giveBack(l)
		}
		return nil, nil
	}
	if len(leases) == 0 {
		return nil, err
	}
	c.RunID = leases[0].RunID
	return leases, nil
}

func (s *Service) untilAnswered(ctx context.Context, p *poll, wait time.Duration) error {
	for limit := time.After(wait); ; {
		if err := s.handlers.Polled(ctx, p.unrecorded()...); err != nil {
			return err
		}
		select {
		case err := <-p.answered:
			return err
		case <-time.After(handlers.PollInterval):
			continue
		case <-limit:
		case <-s.draining:
		case <-ctx.Done():
		}
		return nil
	}
}

const storeTimeout = 5 * time.Second

// giveBack releases a lease that did not reach its worker. If that fails, the lease runs out.
func (s *Service) giveBack(l protocol.Lease) {
	s.polls.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		if _, err := s.Release(ctx, protocol.Ref{Token: l.Token}); err != nil {
			s.log.Debug("a lease was not given back", "run", l.RunID, "error", err)
		}
	})
}
