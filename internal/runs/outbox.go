package runs

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/platform/quota"
)

// outbox sends the commands that this process has stored, with tenants in turn. What it drops or fails to send is the relay's.
// A run has one sender at a time, so a hundred children that end together wake their parent twice.
type outbox struct {
	*Service
	// queued bounds the runs that have a sender, and inFlight those whose sender is at work.
	queued, inFlight *quota.Budget

	mu      sync.Mutex
	senders map[string]*sender
	// due has, for each tenant, when each of its senders became due, oldest first.
	due map[string]*list.List
	// sent is closed, and replaced, as each sender ends.
	sent chan struct{}
	// failing is set from a call to Temporal that failed until one that did not.
	failing bool
}

type sender struct {
	// again is set if more commands have come since the sender began.
	again bool
	timer *time.Timer
}

const (
	// With this many of a tenant's senders due, its eager starts slow down to Temporal's pace.
	crowdedOutbox = 32
	// With more than this lag, no lease is granted eagerly.
	longestLag = 3 * time.Second
)

func newOutbox(s *Service) *outbox {
	return &outbox{
		Service: s, senders: map[string]*sender{}, due: map[string]*list.List{}, sent: make(chan struct{}),
		queued: quota.New(quota.Size{Total: 1024, Factor: 1}), inFlight: quota.New(quota.Size{Total: 16, Factor: 1}),
	}
}

// sendAfter sends a run's commands in the background.
func (o *outbox) sendAfter(tenant, runID string, delay time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch s := o.senders[runID]; {
	case s != nil:
		if s.again = true; delay == 0 {
			s.hurry()
		}
	case o.queued.TryAcquire(quota.Claimant{Tenant: tenant}, 1):
		s = &sender{timer: time.NewTimer(delay)}
		o.senders[runID] = s
		o.background.Go(func() { o.sendUntilDone(tenant, runID, s) })
	}
}

func (s *sender) hurry() { s.timer.Reset(0) }

func (o *outbox) sendUntilDone(tenant, runID string, s *sender) {
	select {
	case <-s.timer.C:
	case <-o.alive.Done():
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.due[tenant] == nil {
		o.due[tenant] = list.New()
	}
	claimant, place := quota.Claimant{Tenant: tenant}, o.due[tenant].PushBack(time.Now())
	o.mu.Unlock()
	err := o.inFlight.Acquire(o.alive, claimant, 1)
	o.mu.Lock()
	if err == nil {
		for s.again = true; s.again && err == nil; {
			s.again = false
			o.mu.Unlock()
			err = o.send(o.alive, runID)
			o.mu.Lock()
		}
		o.inFlight.Release(claimant, 1)
	}
	if err != nil {
		o.log.Debug("a command is left for the relay", "run", runID, "error", err)
	}
	o.failing = err != nil
	if o.due[tenant].Remove(place); o.due[tenant].Len() == 0 {
		delete(o.due, tenant)
	}
	delete(o.senders, runID)
	o.queued.Release(claimant, 1)
	close(o.sent)
	o.sent = make(chan struct{})
}

// noteOutcome is told how a call to Temporal went that was not the outbox's own.
func (o *outbox) noteOutcome(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.failing = err != nil
}

// keepingUp reports whether Temporal is taking the tenant's commands about as fast as they come.
func (o *outbox) keepingUp(tenant string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	due := o.due[tenant]
	return !o.failing && (due == nil || (time.Since(due.Front().Value.(time.Time)) < longestLag && due.Len() < 8*crowdedOutbox))
}

// awaitRoom waits, for at most the given time, until the tenant's commands are few.
func (o *outbox) awaitRoom(ctx context.Context, tenant string, longest time.Duration) {
	o.await(ctx, longest, func() bool { return o.failing || o.due[tenant] == nil || o.due[tenant].Len() < crowdedOutbox })
}

// flush gives the senders that are left some time to finish.
func (o *outbox) flush(longest time.Duration) {
	o.await(o.alive, longest, func() bool {
		for _, s := range o.senders {
			s.hurry()
		}
		return o.failing || len(o.senders) == 0
	})
}

func (o *outbox) await(ctx context.Context, longest time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for {
		o.mu.Lock()
		over, sent := done(), o.sent
		o.mu.Unlock()
		if over {
			return
		}
		select {
		case <-sent:
		case <-ctx.Done():
			return
		}
	}
}
