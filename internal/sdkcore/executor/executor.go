// Package executor calls a Go handler once for one lease, in a user's worker or in Tenure's own.
//
// Whatever the handler does with the errors that it is given, a wait is not lost,
// a finished step is not run again, and the lease ends with exactly one outcome.
package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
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

// Failure is an error that says how the attempt is to be recorded.
type Failure struct {
	Code      string
	Err       error
	Retryable bool
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// ErrInterrupted is what steps and waits return once the pass must end.
var ErrInterrupted = errors.New("tenure: the run is waiting, cancelled or moving to another worker: return this error")

// Runner runs handlers for a worker.
type Runner struct {
	Service protocol.Service
	Log     *slog.Logger
	// Draining is closed when the worker is to stop. A pass then ends before its next step.
	Draining <-chan struct{}
}

// Run calls the handler and ends the lease. When ctx is done it gives the run
// back at once, whether or not the handler has returned. The lease was granted no earlier than asked.
func (r Runner) Run(ctx context.Context, h Handler, l protocol.Lease, asked time.Time) {
	p := newPass(ctx, r, l)
	p.renewed.Store(&asked)
	defer p.cancel(nil)
	stopHeartbeats := p.heartbeats()

	type returned struct {
		result json.RawMessage
		err    error
	}
	done := make(chan returned, 1)
	go func() {
		out := returned{err: &Failure{"panic", errors.New("the handler ended its goroutine"), true}}
		defer func() {
			if v := recover(); v != nil {
				r.Log.Error("a handler panicked", "handler", l.Handler, "run", l.RunID, "stack", string(debug.Stack()))
				out.err = &Failure{"panic", fmt.Errorf("panic: %v", v), true}
			}
			done <- out
		}()
		out.result, out.err = h.call(p)
	}()

	var out returned
	select {
	case out = <-done:
	case <-ctx.Done():
		out.err = p.halt(halt{})
	}
	stopHeartbeats()
	if err := p.finish(out.result, out.err); err != nil {
		r.Log.Warn("a lease ended without its outcome", "handler", l.Handler, "run", l.RunID, "error", err)
	}
}

// finish ends the lease. Why the pass was halted outranks what the handler made of that.
func (p *Pass) finish(result json.RawMessage, err error) error {
	halted := p.halted()
	switch {
	case halted != nil && halted.lost != nil:
		return halted.lost
	case halted != nil && halted.failure != nil:
		return p.fail(halted.failure)
	case halted != nil && halted.waits != nil:
		return p.failIfRefused("invalid_wait", "the handler's wait", call(p, p.Service.Suspend, protocol.Suspend{Ref: p.ref, Waits: halted.waits}))
	case halted != nil || (err != nil && p.ctx.Err() != nil):
		return call(p, p.Service.Release, p.ref)
	case err != nil:
		return p.fail(err)
	}
	return p.failIfRefused("invalid_result", "the handler's result", call(p, p.Service.Complete, protocol.Complete{Ref: p.ref, Result: result}))
}

func (p *Pass) failIfRefused(code, what string, err error) error {
	if failure := refused(code, what, err); failure != nil {
		return p.fail(failure)
	}
	return err
}

// refused returns a final failure if the server will never take what the handler made, and otherwise nil.
func refused(code, what string, err error) *Failure {
	p := problem.As(err)
	if p == nil || p.Retryable || p.Code == protocol.Lost || p.Code == "unauthenticated" || p.Code == "internal" {
		return nil
	}
	return &Failure{Code: code, Err: fmt.Errorf("%s was refused: %w", what, err)}
}

func (p *Pass) fail(err error) error {
	failure, ok := errors.AsType[*Failure](err)
	if !ok {
		failure = &Failure{Code: "handler_error", Retryable: true}
	}
	return call(p, p.Service.Fail, protocol.Fail{
		Ref: p.ref, Retryable: &failure.Retryable,
		Error: protocol.RunError{Code: problem.Clean(failure.Code, 128), Message: problem.Clean(err.Error(), 8192)},
	})
}

// shutdownGrace is how long a worker that must exit goes on trying to end its leases.
const shutdownGrace = 3 * time.Second
