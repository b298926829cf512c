// Package executor calls a Go handler once for one lease, in a user's worker or in Tenure's own.
//
// Whatever the handler does with the errors that it is given, a wait is not lost,
// a finished step is not run again, and the lease ends with exactly one outcome.
// docs/journal.md gives the rules, which the Python and TypeScript SDKs follow too.
package executor

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Handler is a function and what the server is told of it. Its fields are hidden
// so that sdk/go can give users this type and nothing of its insides.
type Handler struct {
	name         string
	registration protocol.Registration
	call         func(*Pass) (json.RawMessage, error)
}

// NewHandler returns a handler.
func NewHandler(name string, r protocol.Registration, call func(*Pass) (json.RawMessage, error)) Handler {
	return Handler{name, r, call}
}

// Name is what runs are started on.
func (h Handler) Name() string { return h.name }

// Registration is what the server is told.
func (h Handler) Registration() protocol.Registration { return h.registration }

// Runner runs handlers for a worker.
type Runner struct {
	Service protocol.Service
	Log     *slog.Logger
	Shared  *Shared
	// Draining is closed when the worker is to stop. A pass then ends before its next step.
	Draining <-chan struct{}
	// InProcess is for Tenure's own handlers, whose runs any release may have to serve during an upgrade.
	// They store no failure, and a wait ends their pass at once.
	InProcess bool
}

// Shared is what the passes of one worker have in common.
type Shared struct {
	journals *journalCache
	// stuck counts the handlers that still run though their leases have ended.
	stuck atomic.Int64
}

// NewShared returns the state of a worker that has run nothing yet.
func NewShared() *Shared { return &Shared{journals: newJournalCache()} }

const (
	// shutdownGrace is how long a worker that must exit goes on trying to end its leases.
	shutdownGrace = 3 * time.Second
	// unwindGrace is how long an interrupted handler gets to return, once no step is in flight.
	unwindGrace = 5 * time.Second
	// maxStuck is how many handlers may outlive their leases and hold no slot.
	maxStuck = 1000
)

// outcome is what a function returned.
type outcome struct {
	result json.RawMessage
	err    error
}

// Run calls the handler and ends the lease. When ctx is done it gives the run
// back at once, whether or not the handler has returned. The lease was granted no earlier than asked.
func (r Runner) Run(ctx context.Context, h Handler, l protocol.Lease, asked time.Time) {
	p := newPass(ctx, r, l)
	p.renewed.Store(&asked)
	defer p.cancel(nil)
	stopHeartbeats := p.heartbeats()
	defer context.AfterFunc(ctx, func() { _ = p.halt(halt{}) })()

	p.load()
	out, exited := p.supervise(ctx, h.call)
	if l.Journal.Undoing {
		due := p.beginUndo()
		out, exited = p.supervise(ctx, func(p *Pass) (json.RawMessage, error) { return p.runUndos(due) })
	}
	stopHeartbeats()
	ended, err := p.finish(out)
	if err != nil {
		r.Log.Warn("a lease ended without its outcome", "handler", l.Handler, "run", l.RunID, "error", err)
	}
	p.mu.Lock()
	p.finished = true
	if ended.Status == "" || ended.Status == "queued" || ended.Status == "waiting" {
		// The next pass owns it from here on, and a goroutine that was left behind must not see it change.
		r.Shared.journals.put(l.RunID, p.journal)
		p.journal, p.cursor = newJournal(), 0
	}
	p.mu.Unlock()
	p.cancel(ErrInterrupted)
	r.Shared.awaitExit(ctx, exited)
}

// awaitExit frees the slot of a handler that ignores its context, unless too many do.
func (s *Shared) awaitExit(ctx context.Context, exited <-chan struct{}) {
	select {
	case <-exited:
		return
	default:
	}
	if s.stuck.Add(1) > maxStuck {
		select {
		case <-exited:
		case <-ctx.Done():
		}
	}
	go func() {
		<-exited
		s.stuck.Add(-1)
	}()
}

// supervise calls fn, and returns once that has returned and its steps are stored, or there is no more use in waiting.
func (p *Pass) supervise(ctx context.Context, fn func(*Pass) (json.RawMessage, error)) (out outcome, exited <-chan struct{}) {
	done := make(chan struct{})
	var returned *outcome
	go func() {
		g, own := currentGoroutine(), outcome{err: &Failure{Code: "panic", Err: errors.New("the handler ended its goroutine"), Retryable: true}}
		defer close(done)
		defer func() {
			if own.err = orPanic(own.err, recover()); panicStack(own.err) != "" {
				p.Log.Error("a handler panicked", "handler", p.Lease.Handler, "run", p.Lease.RunID, "stack", panicStack(own.err))
			}
			p.mu.Lock()
			defer p.mu.Unlock()
			if returned = &own; p.main == g {
				p.returned, p.heldCloses = true, nil
				p.interruptPending()
			}
		}()
		p.mu.Lock()
		p.main = g
		stopped := p.stop != nil
		p.mu.Unlock()
		if stopped {
			own.err = ErrInterrupted
		} else {
			own.result, own.err = fn(p)
		}
	}()

	p.mu.Lock()
	defer p.mu.Unlock()
	var unwinding *time.Timer
	overdue := false
	for !p.lost() && ctx.Err() == nil && (p.inFlight > 0 || p.sending || (returned == nil && !overdue)) {
		if p.stop != nil && unwinding == nil && !p.busy() {
			unwinding = time.AfterFunc(unwindGrace, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				overdue = true
				p.changed.Broadcast()
			})
			defer unwinding.Stop()
		}
		p.changed.Wait()
	}
	if p.main = 0; returned == nil {
		return outcome{err: p.haltLocked(halt{})}, done
	}
	return *returned, done
}

// finish ends the lease. If the pass was halted, what the handler returned is ignored.
func (p *Pass) finish(out outcome) (protocol.LeaseOutcome, error) {
	halted := p.halted()
	switch {
	case halted != nil && halted.lost != nil:
		return protocol.LeaseOutcome{}, halted.lost
	case halted != nil && halted.failure != nil:
		return p.fail(halted.failure)
	case halted != nil && halted.park != nil:
		return request(p, p.Service.Park, protocol.Park{Ref: p.ref, After: *halted.park})
	case halted != nil && halted.waits != nil:
		ended, err := request(p, p.Service.Suspend, protocol.Suspend{Ref: p.ref, Waits: halted.waits})
		if isRefusal(err) {
			return p.fail(refused("invalid_wait", "the handler's wait", err))
		}
		return ended, err
	case halted != nil && halted.successor != nil:
		ended, err := request(p, p.Service.Complete, p.withUnread(protocol.Complete{Ref: p.ref, ContinueAs: halted.successor}))
		if isRefusal(err) {
			return p.fail(refused("invalid_continuation", "the run's successor", err))
		}
		return ended, err
	case halted != nil || (out.err != nil && p.ctx.Err() != nil):
		return request(p, p.Service.Release, p.ref)
	case out.err != nil:
		return p.fail(out.err)
	}
	ended, err := request(p, p.Service.Complete, p.withUnread(protocol.Complete{Ref: p.ref, Result: out.result}))
	if isRefusal(err) {
		return p.fail(refused("invalid_result", "the handler's result", err))
	}
	return ended, err
}

func (p *Pass) fail(err error) (protocol.LeaseOutcome, error) {
	return request(p, p.Service.Fail, p.failureReport(err))
}
