package tenure

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

var (
	// ErrTimedOut means that a wait's [Timeout] came first.
	ErrTimedOut = errors.New("tenure: the wait timed out")
	// ErrDeclined means that the person declined to answer.
	ErrDeclined = errors.New("tenure: the question was declined")
)

// WaitOption changes a wait.
type WaitOption struct{ timeout time.Duration }

// Timeout ends a wait with [ErrTimedOut] that long after it began.
func Timeout(d time.Duration) WaitOption { return WaitOption{d} }

func newWait(key string, options []WaitOption) protocol.Wait {
	w := protocol.Wait{Key: key}
	for _, o := range options {
		w.Until = new(time.Now().Add(o.timeout))
	}
	return w
}

// Sleep lets d pass without holding a worker.
func Sleep(ctx *Context, key string, d time.Duration) error {
	_, err := ctx.pass.Wait(newWait(key, []WaitOption{Timeout(d)}))
	return err
}

// WaitForEvent returns the payload of the run's oldest event of that name that no wait has taken.
func WaitForEvent[T any](ctx *Context, key, name string, options ...WaitOption) (T, error) {
	w := newWait(key, options)
	w.Event = name
	outcomes, err := ctx.pass.Wait(w)
	if err != nil {
		return *new(T), err
	}
	return payloadOf[T](ctx, key, outcomes[0])
}

func payloadOf[T any](ctx *Context, key string, value json.RawMessage) (payload T, err error) {
	outcome, err := stored[protocol.Outcome](ctx, key, value)
	switch {
	case err != nil:
		return payload, err
	case outcome.TimedOut:
		return payload, ErrTimedOut
	case outcome.Declined:
		return payload, ErrDeclined
	}
	return stored[T](ctx, key, outcome.Payload)
}

// Ask puts a question to a person and returns the answer, or [ErrDeclined]. T is
// the form to fill in: a struct of strings, numbers and booleans.
func Ask[T any](ctx *Context, key, message string, options ...WaitOption) (T, error) {
	q := NewQuestion[T](key, message, options...)
	if err := AskAll(ctx, q); err != nil {
		return *new(T), err
	}
	return q.Answer()
}

// Question is one of several that [AskAll] puts at once.
type Question[T any] struct {
	wait    protocol.Wait
	message string
	answer  T
	err     error
}

// AnyQuestion is a *[Question] of any type.
type AnyQuestion interface {
	pose() (protocol.Wait, error)
	settle(*Context, json.RawMessage)
}

// NewQuestion returns a question whose answer is a T, as for [Ask].
func NewQuestion[T any](key, message string, options ...WaitOption) *Question[T] {
	return &Question[T]{wait: newWait(key, options), message: message, err: errors.New("tenure: the question has not been through AskAll")}
}

// Answer returns what the person answered, or [ErrDeclined] or [ErrTimedOut].
func (q *Question[T]) Answer() (T, error) { return q.answer, q.err }

func (q *Question[T]) pose() (protocol.Wait, error) {
	schema, err := schemaOf[T]()
	if err != nil {
		return q.wait, err
	}
	// A form has no null: a pointer is a field that may be left out.
	for _, field := range schema.Properties {
		if len(field.Types) == 2 && field.Types[0] == "null" {
			field.Type, field.Types = field.Types[1], nil
		}
	}
	text, err := json.Marshal(schema)
	q.wait.Question = &protocol.Question{Message: q.message, Schema: text}
	return q.wait, err
}

func (q *Question[T]) settle(ctx *Context, outcome json.RawMessage) {
	q.answer, q.err = payloadOf[T](ctx, q.wait.Key, outcome)
}

// AskAll puts the questions at once, and returns nil when each is answered, declined or timed out.
func AskAll(ctx *Context, questions ...AnyQuestion) error {
	waits := make([]protocol.Wait, len(questions))
	for i, q := range questions {
		var err error
		if waits[i], err = q.pose(); err != nil {
			return ctx.pass.Abort("invalid_wait", fmt.Errorf("question %q: %w", waits[i].Key, err))
		}
	}
	outcomes, err := ctx.pass.Wait(waits...)
	for i, outcome := range outcomes {
		questions[i].settle(ctx, outcome)
	}
	return err
}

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
	w.Child = &protocol.ChildRun{Handler: handler}
	if w.Child.Input, err = encode(input); err != nil {
		return result, ctx.pass.Abort("invalid_wait", fmt.Errorf("the input of child %q cannot be JSON: %w", key, err))
	}
	outcomes, err := ctx.pass.Wait(w)
	if err != nil {
		return result, err
	}
	child, err := stored[protocol.ChildOutcome](ctx, key, outcomes[0])
	switch {
	case err != nil:
		return result, err
	case child.RunID == "":
		return result, ErrTimedOut
	case child.Status == "succeeded":
		return stored[T](ctx, key, child.Result)
	case child.Error == nil:
		return result, &ChildError{RunID: child.RunID, Status: child.Status}
	}
	return result, &ChildError{child.RunID, child.Status, child.Error.Code, child.Error.Message}
}
