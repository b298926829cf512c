package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/executor"
)

// Context is a handler's view of its run. It is done when the run is cancelled or
// times out, or when the worker has lost it.
type Context struct {
	context.Context
	pass    *executor.Pass
	options StepOptions
}

// RunID is the same for every attempt of a run.
func (c *Context) RunID() string { return c.pass.Lease.RunID }

// OriginID is the first run's id in every retry of a run, and otherwise RunID. With a step's key it makes an idempotency key.
func (c *Context) OriginID() string { return cmp.Or(c.pass.Lease.OriginID, c.pass.Lease.RunID) }

// Attempt counts from 1, and again after each wait.
func (c *Context) Attempt() int { return c.pass.Attempt() }

// Traceparent is the W3C trace context of the run, or empty.
func (c *Context) Traceparent() string { return c.pass.Lease.Traceparent }

// Retry is how a step is tried again. Its tries are counted durably and use none of the run's attempts.
type Retry struct {
	// Attempts is the most tries, up to 1,000.
	Attempts int
	// InitialBackoff is the pause after the first failure, and doubles up to MaxBackoff. Defaults 1 s and 60 s.
	// Each pause is shortened by up to half at random.
	InitialBackoff, MaxBackoff time.Duration
}

// StepOptions change the steps that are made through a [Context].
type StepOptions struct {
	Retry Retry
	// Timeout fails a try with [ErrStepTimeout], and ends the context of its function.
	Timeout time.Duration
}

// WithOptions returns a context whose steps have those of the options that are not zero.
func (c *Context) WithOptions(options StepOptions) *Context {
	return &Context{c.Context, c.pass, StepOptions{cmp.Or(options.Retry, c.options.Retry), cmp.Or(options.Timeout, c.options.Timeout)}}
}

// WithContext returns a context that ends with inner, which must derive from c, as an errgroup's does.
// Its waits are closed when it ends: they return its error, and take no event or answer.
func (c *Context) WithContext(inner context.Context) *Context {
	return &Context{inner, c.pass, c.options}
}

func (c *Context) scope() executor.Scope {
	return executor.Scope{Context: c.Context, Retry: executor.Retry(c.options.Retry), Timeout: c.options.Timeout}
}

// ContinueAs ends the run and starts a successor with that input, an empty journal, the run's key
// and its unread events. Return its error.
func ContinueAs(ctx *Context, input any) error {
	text, err := encode(input)
	if err != nil {
		return ctx.pass.Abort("invalid_continuation", fmt.Errorf("the successor's input cannot be JSON: %w", err))
	}
	return ctx.pass.ContinueAs(text)
}

// Race runs the branches at once and returns what the first to return did, which is the same one
// on every pass. The others' contexts end, so their waits are closed. Use it in place of a select
// between goroutines, whose order the Go scheduler has a say in.
func Race[T any](ctx *Context, branches ...func(*Context) (T, error)) (T, error) {
	if len(branches) == 0 {
		return *new(T), ctx.pass.Abort("invalid_wait", errors.New("a race needs a branch"))
	}
	results := make([]T, len(branches))
	winner, err := ctx.pass.Fork(ctx.Context, len(branches), true, func(inner context.Context, i int) (err error) {
		results[i], err = branches[i](ctx.WithContext(inner))
		return err
	})
	return results[winner], err
}

// All runs the branches at once and returns their results in order. At the first error it
// ends the others' contexts and returns that error, which is the same one on every pass.
func All[T any](ctx *Context, branches ...func(*Context) (T, error)) ([]T, error) {
	results := make([]T, len(branches))
	if len(branches) == 0 {
		return results, nil
	}
	_, err := ctx.pass.Fork(ctx.Context, len(branches), false, func(inner context.Context, i int) (err error) {
		results[i], err = branches[i](ctx.WithContext(inner))
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}
