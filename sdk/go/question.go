package tenure

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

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

func (q *Question[T]) settle(ctx *Context, value json.RawMessage) {
	outcome, err := readOutcome(ctx, q.wait.Key, value)
	if q.err = err; err == nil {
		q.answer, q.err = stored[T](ctx, q.wait.Key, outcome.Payload)
	}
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
	outcomes, err := ctx.pass.Wait(ctx.scope(), waits...)
	for i, outcome := range outcomes {
		questions[i].settle(ctx, outcome)
	}
	return err
}
