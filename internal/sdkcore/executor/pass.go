package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Pass is one call of a handler, from the top. Its steps may run concurrently.
type Pass struct {
	Runner
	Lease protocol.Lease
	ref   protocol.Ref

	// ctx is the handler's. calls is for the server, and outlasts it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	calls  context.Context

	// renewed is when the call was sent that last renewed the lease.
	renewed atomic.Pointer[time.Time]
	beating sync.Mutex

	mu       sync.Mutex
	used     map[string]bool
	stop     *halt
	progress *protocol.Progress
	moved    chan struct{}
}

// halt is why a pass must end. With no field set, the run is to be given back.
type halt struct {
	waits   []protocol.Wait
	failure *Failure
	lost    error
}

func newPass(ctx context.Context, r Runner, l protocol.Lease) *Pass {
	p := &Pass{Runner: r, Lease: l, ref: protocol.Ref{Token: l.Token}, used: map[string]bool{}, moved: make(chan struct{}, 1)}
	var cancelHandler context.CancelCauseFunc
	var cancelCalls context.CancelFunc
	p.ctx, cancelHandler = context.WithCancelCause(ctx)
	p.calls, cancelCalls = context.WithCancel(context.WithoutCancel(ctx))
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

// halt records the first reason to end the pass.
func (p *Pass) halt(h halt) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop == nil {
		p.stop = &h
	}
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

func (p *Pass) retryBudget() time.Duration {
	return max(protocol.Seconds(p.Lease.LeaseSeconds), 10*time.Second)
}

// ask repeats a call to the server for as long as the lease could still be good.
func ask[In, Out any](p *Pass, method func(context.Context, In) (Out, error), in In) (out Out, err error) {
	retryBudget := p.retryBudget()
	err = client.Retry(p.calls, retryBudget, func() (err error) {
		ctx, cancel := context.WithTimeout(p.calls, retryBudget)
		defer cancel()
		out, err = method(ctx, in)
		return err
	})
	return out, err
}

func call[In, Out any](p *Pass, method func(context.Context, In) (Out, error), in In) error {
	_, err := ask(p, method, in)
	return err
}

// Refusal halts the pass for an error of the server's: for good if it refused
// what the handler made, and otherwise as a lease that is lost.
func (p *Pass) Refusal(code, what string, err error) error {
	if failure := refused(code, what, err); failure != nil {
		return p.halt(halt{failure: failure})
	}
	p.cancel(err)
	return p.halt(halt{lost: err})
}

// Abort fails the run for a mistake in the handler that no retry would mend.
func (p *Pass) Abort(code string, err error) error {
	return p.halt(halt{failure: &Failure{Code: code, Err: err}})
}

// claim takes a key for this pass and returns its checkpoint, or nil if it has none.
func (p *Pass) claim(key string) (json.RawMessage, error) {
	p.mu.Lock()
	stopped, twice := p.stop != nil, p.used[key]
	p.used[key] = true
	p.mu.Unlock()
	switch {
	case stopped:
		return nil, ErrInterrupted
	case twice:
		return nil, p.Abort("duplicate_key", fmt.Errorf("key %q is used twice in one pass: each step and wait needs its own", key))
	case key == "" || len(key) > 512:
		return nil, p.Abort("invalid_key", fmt.Errorf("a key must be 1 to 512 bytes, and one is %d", len(key)))
	case slices.Contains(p.Lease.LargeCheckpoints, key):
		c, err := ask(p, p.Service.ReadCheckpoint, protocol.Load{Ref: p.ref, Key: key})
		if err != nil {
			return nil, p.Refusal("invalid_checkpoint", fmt.Sprintf("reading checkpoint %q", key), err)
		}
		return c.Value, nil
	}
	return p.Lease.Checkpoints[key], nil
}

// Step returns the checkpoint of that key, and makes it with fn if there is none.
func (p *Pass) Step(key string, fn func() (json.RawMessage, error)) (json.RawMessage, error) {
	value, err := p.claim(key)
	if value != nil || err != nil {
		return value, err
	}
	p.confirm()
	select {
	case <-p.Draining:
		return nil, p.halt(halt{})
	case <-p.ctx.Done():
		return nil, p.halt(halt{})
	default:
	}
	if value, err = fn(); err != nil {
		return nil, err
	}
	state, err := ask(p, p.Service.Checkpoint, protocol.Save{Load: protocol.Load{Ref: p.ref, Key: key}, Value: value})
	if err != nil {
		return nil, p.Refusal("invalid_checkpoint", fmt.Sprintf("the result of step %q", key), err)
	}
	p.hear(state)
	return value, nil
}

// Wait returns the outcomes of the waits if all are over, and otherwise halts the pass on those that are not.
func (p *Pass) Wait(waits ...protocol.Wait) ([]json.RawMessage, error) {
	outcomes := make([]json.RawMessage, len(waits))
	var open []protocol.Wait
	for i, w := range waits {
		var err error
		if outcomes[i], err = p.claim(w.Key); err != nil {
			return nil, err
		}
		if outcomes[i] == nil {
			open = append(open, w)
		}
	}
	if open != nil {
		return nil, p.halt(halt{waits: open})
	}
	return outcomes, nil
}

func (p *Pass) hear(state protocol.LeaseState) {
	if state.CancelRequested {
		p.cancel(context.Canceled)
	}
}
