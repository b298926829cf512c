package tenure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// ChildError is how a child run ended, if it did not succeed.
type ChildError struct {
	RunID string
	// Status is failed, cancelled or timed_out.
	Status string
	// Code and Message are the child's error. A cancelled child has none.
	Code, Message string
}

func (e *ChildError) Error() string {
	return fmt.Sprintf("child run %s ended as %s: %s", e.RunID, e.Status, e.Message)
}

// Child starts a run of another handler in the same namespace, once, and returns
// its result or a *[ChildError]. The worker's key needs run_start on that handler.
// The child is cancelled if this run ends first, or if the wait times out.
func Child[T any](ctx *Context, key, handler string, input any, options ...WaitOption) (result T, err error) {
	w := newWait(key, options)
	w.Child = &protocol.ChildRun{Handler: handler, HandlerVersion: merged(options).version}
	if w.Child.Input, err = encode(input); err != nil {
		return result, ctx.pass.Abort("invalid_wait", fmt.Errorf("the input of child %q cannot be JSON: %w", key, err))
	}
	outcomes, err := ctx.pass.Wait(ctx.scope(), w)
	if err != nil {
		return result, err
	}
	return childResult[T](ctx, key, outcomes[0])
}

func childResult[T any](ctx *Context, key string, outcome json.RawMessage) (result T, err error) {
	child, err := stored[protocol.ChildOutcome](ctx, key, outcome)
	switch {
	case err != nil:
		return result, err
	case child.Status == "":
		return result, ErrTimedOut
	case child.Status == "succeeded":
		return stored[T](ctx, key, child.Result)
	case child.Error == nil:
		return result, &ChildError{RunID: child.RunID, Status: child.Status}
	}
	return result, &ChildError{child.RunID, child.Status, child.Error.Code, child.Error.Message}
}

// Version has [Child] or [Children] run that version of the handler, and not the highest.
func Version(version int) WaitOption { return WaitOption{version: version} }

// Concurrency is how many of its runs [Children] has open at once, from 1 to 1,000. Default 100.
func Concurrency(n int) WaitOption { return WaitOption{concurrency: n} }

func merged(options []WaitOption) (all WaitOption) {
	for _, o := range options {
		all.version, all.concurrency = cmp.Or(o.version, all.version), cmp.Or(o.concurrency, all.concurrency)
	}
	return all
}

const maxChildren = 10_000

// Children starts a run of the handler for each of up to 10,000 inputs, and returns their results in
// that order once all have ended. The error joins a *[ChildError] for each that did not succeed, and
// the others' results are returned with it. The server starts the runs, so this one holds no worker meanwhile.
func Children[T, In any](ctx *Context, key, handler string, inputs []In, options ...WaitOption) (results []T, err error) {
	if len(inputs) > maxChildren {
		return nil, ctx.pass.Abort("invalid_wait", fmt.Errorf("the children %q are %d, and may be at most %d", key, len(inputs), maxChildren))
	}
	w, o := newWait(key, options), merged(options)
	w.Children = &protocol.ChildRuns{
		Handler: handler, HandlerVersion: o.version, Concurrency: o.concurrency, Count: len(inputs), Inputs: make([]json.RawMessage, len(inputs)),
	}
	for i, input := range inputs {
		if w.Children.Inputs[i], err = encode(input); err != nil {
			return nil, ctx.pass.Abort("invalid_wait", fmt.Errorf("input %d of the children %q cannot be JSON: %w", i, key, err))
		}
	}
	if _, err := outcomeOf(ctx, w); err != nil {
		return nil, err
	}
	parts := ctx.pass.Parts(key)
	results, failures := make([]T, len(parts)), make([]error, len(parts))
	for i, part := range parts {
		results[i], failures[i] = childResult[T](ctx, key, part)
	}
	return results, errors.Join(failures...)
}
