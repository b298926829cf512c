package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Pass is one call of a handler, from the top. Its steps and waits may run concurrently.
type Pass struct {
	Runner
	Lease protocol.Lease
	ref   protocol.Ref

	// ctx is the handler's. serverCtx is for calls to the server, and outlasts it.
	ctx       context.Context
	cancel    context.CancelCauseFunc
	serverCtx context.Context

	// renewed is when the call was sent that last renewed the lease.
	renewed atomic.Pointer[time.Time]
	beating sync.Mutex
	moved   chan struct{}

	// mu guards all that follows. changed is signalled when a record is stored, a step ends or the pass is halted.
	mu       sync.Mutex
	changed  *sync.Cond
	attempt  int
	progress *protocol.Progress
	stop     *halt
	// returned is set once the handler has, and finished once the lease is over.
	returned, finished bool

	journal *journal
	delivery
	branches
	outbox
	failures
	undos
	outputs
}

// halt is why a pass must end. With no field set, the run is to be given back.
type halt struct {
	// park holds the seq of the last entry that the handler was given.
	park    *int64
	waits   []protocol.Wait
	failure *Failure
	lost    error
	// successor is what the run continues as.
	successor *protocol.Successor
}

func newPass(ctx context.Context, r Runner, l protocol.Lease) *Pass {
	p := &Pass{
		Runner: r, Lease: l, ref: protocol.Ref{Token: l.Token}, moved: make(chan struct{}, 1), attempt: l.Attempt,
		journal:  r.Shared.journals.take(l.RunID, l.Journal.Seq),
		delivery: delivery{used: map[string]bool{}, pending: map[string]*call{}, consumed: map[string]bool{}, owedEvents: map[string]bool{}},
		branches: branches{inStep: map[goroutine]*call{}, tracked: map[goroutine]bool{}},
		outbox:   outbox{open: map[string]bool{}, written: map[string]protocol.JournalRecord{}},
		failures: failures{unacted: map[string]bool{}},
		undos:    undos{undoDeclared: l.Journal.UndoDeclared, replayOnly: l.Journal.Undoing},
		outputs:  outputs{streamed: map[string]bool{}, inTry: map[goroutine]*try{}},
	}
	p.changed = sync.NewCond(&p.mu)
	for _, key := range l.Journal.OpenWaits {
		p.open[key] = false
	}
	for _, key := range l.Journal.Streamed {
		p.streamed[key] = true
	}
	var cancelHandler context.CancelCauseFunc
	var cancelCalls context.CancelFunc
	p.ctx, cancelHandler = context.WithCancelCause(context.WithValue(ctx, passKey{}, p))
	p.serverCtx, cancelCalls = context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancelCalls) })
	p.cancel = func(cause error) {
		if cancelHandler(cause); cause == nil {
			forget()
			cancelCalls()
		}
	}
	return p
}

// Context is done when the run is cancelled, the lease is lost or the worker must exit.
func (p *Pass) Context() context.Context { return p.ctx }

// Attempt counts from 1, and again after a wait.
func (p *Pass) Attempt() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attempt
}

// halt records the first reason to end the pass, and returns the error for the handler.
func (p *Pass) halt(h halt) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.haltLocked(h)
}

func (p *Pass) haltLocked(h halt) error {
	if p.stop == nil || (h.lost != nil && p.stop.lost == nil) {
		p.stop = &h
	}
	if h.lost != nil {
		p.cancel(h.lost)
	}
	p.interruptPending()
	if h.failure != nil {
		return h.failure
	}
	return ErrInterrupted
}

func (p *Pass) halted() *halt {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stop
}

// ending reports whether it is too late for a step or a wait to begin.
func (p *Pass) ending() bool { return p.stop != nil || p.returned }

func (p *Pass) lost() bool { return p.stop != nil && p.stop.lost != nil }

func (p *Pass) draining() bool {
	select {
	case <-p.Draining:
		return true
	default:
		return false
	}
}

// Abort fails the run for a mistake in the handler that no retry would mend.
func (p *Pass) Abort(code string, err error) error {
	return p.halt(halt{failure: &Failure{Code: code, Err: err}})
}

// ContinueAs ends the pass, and the run with it, in favour of a successor.
func (p *Pass) ContinueAs(input json.RawMessage) error {
	g := currentGoroutine()
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.inStep[g]; c != nil {
		return p.haltLocked(halt{failure: &Failure{Code: "invalid_continuation", Err: fmt.Errorf("step %q continues the run: do so outside any step", c.key)}})
	}
	if p.returned {
		return ErrInterrupted
	}
	return p.haltLocked(halt{successor: &protocol.Successor{Input: input}})
}

func (p *Pass) retryBudget() time.Duration {
	return max(protocol.Seconds(p.Lease.LeaseSeconds), 10*time.Second)
}

// request repeats a call to the server for as long as the lease could still be good.
func request[In, Out any](p *Pass, method func(context.Context, In) (Out, error), in In) (out Out, err error) {
	budget := p.retryBudget()
	err = client.RetryThroughOutage(p.serverCtx, budget, func() (err error) {
		ctx, cancel := context.WithTimeout(p.serverCtx, budget)
		defer cancel()
		out, err = method(ctx, in)
		return err
	})
	return out, err
}
