package postgres

import (
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/platform/token"
)

const (
	groupSize = 64
	// groupMaxWait is how long a statement waits for the previous one, so that one stuck connection does not block all callers.
	groupMaxWait = 10 * time.Millisecond
	groupTimeout = 30 * time.Second
)

// Group batches concurrent calls: those that arrive while one statement runs share the next. Unlike with
// singleflight, a call never gets its result from a statement that began before the call.
type Group[In, Out any] struct {
	run func(context.Context, []In) ([]Out, error)
	// claimant gives the group a share of the pool to itself, since its statements are for many tenants.
	claimant quota.Claimant
	// pace is the least time from the start of one statement to the start of the next, unless that one is full.
	pace time.Duration

	mu      sync.Mutex
	filling *statement[In, Out]
	last    chan struct{}
	began   time.Time
}

type statement[In, Out any] struct {
	in   []In
	out  []Out
	err  error
	done chan struct{}
}

// NewGroup returns a group whose run gives one result for each input, in their order.
func NewGroup[In, Out any](run func(context.Context, []In) ([]Out, error)) *Group[In, Out] {
	g := &Group[In, Out]{run: run, claimant: quota.Own(token.New("group")), last: make(chan struct{})}
	close(g.last)
	return g
}

// Paced has the group start a statement at most once in each interval, for calls that come so often that fewer commits are worth the wait.
func (g *Group[In, Out]) Paced(interval time.Duration) *Group[In, Out] {
	g.pace = interval
	return g
}

// Do returns the result for in, or the error of the statement that it shared.
// The statement still runs if ctx ends first.
func (g *Group[In, Out]) Do(ctx context.Context, in In) (out Out, err error) {
	s, i := g.join(in)
	select {
	case <-ctx.Done():
		return out, ctx.Err()
	case <-s.done:
	}
	if s.err != nil {
		return out, s.err
	}
	return s.out[i], nil
}

func (g *Group[In, Out]) join(in In) (s *statement[In, Out], index int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.filling == nil || len(g.filling.in) == groupSize {
		g.filling = &statement[In, Out]{done: make(chan struct{})}
		go g.send(g.filling, g.last)
		g.last = g.filling.done
	}
	g.filling.in = append(g.filling.in, in)
	return g.filling, len(g.filling.in) - 1
}

func (g *Group[In, Out]) send(s *statement[In, Out], previous <-chan struct{}) {
	defer close(s.done)
	select {
	case <-previous:
	case <-time.After(groupMaxWait):
	}
	g.mu.Lock()
	if early := g.pace - time.Since(g.began); early > 0 && g.filling == s {
		g.mu.Unlock()
		time.Sleep(early)
		g.mu.Lock()
	}
	if g.began = time.Now(); g.filling == s {
		g.filling = nil
	}
	g.mu.Unlock()

	ctx, cancel := context.WithTimeout(quota.WithClaimant(context.Background(), g.claimant), groupTimeout)
	defer cancel()
	s.out, s.err = g.run(ctx, s.in)
}
