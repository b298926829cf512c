package tenure

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/tenure/tenure/internal/sdkcore/executor"
)

// Context is a handler's view of its run. It is done when the run is cancelled or
// times out, or when the worker has lost it.
type Context struct {
	context.Context
	pass *executor.Pass
}

// RunID is the same for every attempt of a run.
func (c *Context) RunID() string { return c.pass.Lease.RunID }

// Attempt counts from 1, and again after each wait.
func (c *Context) Attempt() int { return c.pass.Lease.Attempt }

// Traceparent is the W3C trace context of the run, or empty.
func (c *Context) Traceparent() string { return c.pass.Lease.Traceparent }

// ErrInterrupted is what a step or a wait returns when the handler must return for
// now: its run waits, was cancelled, or is moving to another worker.
var ErrInterrupted = executor.ErrInterrupted

// Step returns the stored result of key. If there is none, it calls fn and stores
// what that returns, as JSON. An error is not stored. A key may be used once in a
// handler, so number the keys of a loop. Steps may run concurrently.
func Step[T any](ctx *Context, key string, fn func(context.Context) (T, error)) (T, error) {
	value, err := ctx.pass.Step(key, func() (json.RawMessage, error) {
		result, err := fn(ctx.Context)
		if err != nil {
			return nil, err
		}
		text, err := encode(result)
		if err != nil {
			return nil, ctx.pass.Abort("invalid_checkpoint", fmt.Errorf("the result of step %q cannot be JSON: %w", key, err))
		}
		return text, nil
	})
	if err != nil {
		return *new(T), err
	}
	// The first pass gets what a later one will, so that what JSON drops is missed at once.
	return stored[T](ctx, key, value)
}

func stored[T any](ctx *Context, key string, value json.RawMessage) (T, error) {
	v, err := decode[T](value)
	if err != nil {
		return v, Permanent("invalid_checkpoint", fmt.Errorf("what run %s holds for %q does not fit %T: %w", ctx.RunID(), key, v, err))
	}
	return v, nil
}

// Progress reports how far the run has come, from 0 to 1. It does not block, and
// of several reports in quick succession only the last is kept.
func Progress(ctx *Context, fraction float64, message string) { ctx.pass.Progress(fraction, message) }
