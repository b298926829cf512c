package tenure

import (
	"context"
	"encoding/json"
	"fmt"
)

// Step returns the stored result of key. If there is none, it calls fn and stores
// what that returns, as JSON. A key may be used once in a handler, so number the
// keys of a loop. Steps may run concurrently.
//
// If fn fails, or panics, and the handler goes on to another step or wait, later passes
// get the failure again as a *[StepError]. If the handler returns it, the step is tried again.
func Step[T any](ctx *Context, key string, fn func(context.Context) (T, error)) (T, error) {
	value, err := ctx.pass.Step(ctx.scope(), key, func(try context.Context) (json.RawMessage, error) {
		result, err := fn(try)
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

// Undo says how to undo the step of that key. If the run is cancelled, times out or fails for
// good, the undos of its finished steps run as steps, the last first. Each gets 3 tries unless
// ctx has a [Retry]. It may be called before its step, which leaves no moment at which the step
// is done and its undo unknown.
func Undo(ctx *Context, stepKey string, fn func(context.Context) error) {
	ctx.pass.Undo(ctx.scope(), stepKey, fn)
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
