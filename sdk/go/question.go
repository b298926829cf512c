package tenure

import (
	"cmp"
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

// OthersOnly bars the subject who started the root run from answering a question.
func OthersOnly() WaitOption { return WaitOption{othersOnly: true} }

// Assignee labels a question, so that it can be listed among one person's or one team's. It bars nobody from answering.
func Assignee(label string) WaitOption { return WaitOption{assignee: label} }

// AnsweredBy returns the subject who answered or declined the question of that key, once the
// handler has been given its outcome. It is empty for a question whose time ran out.
func AnsweredBy(ctx *Context, key string) string { return ctx.pass.AnsweredBy(key) }

// Question is one of several that [AskAll] puts at once.
type Question[T any] struct {
	wait   protocol.Wait
	answer T
	err    error
}

// AnyQuestion is a *[Question] of any type.
type AnyQuestion interface {
	pose() (protocol.Wait, error)
	settle(*Context, json.RawMessage)
}

// NewQuestion returns a question whose answer is a T, as for [Ask].
func NewQuestion[T any](key, message string, options ...WaitOption) *Question[T] {
	w := newWait(key, options)
	w.Question = &protocol.Question{Message: message}
	for _, o := range options {
		w.Question.OthersOnly, w.Question.Assignee = w.Question.OthersOnly || o.othersOnly, cmp.Or(o.assignee, w.Question.Assignee)
	}
	return &Question[T]{wait: w, err: errors.New("tenure: the question has not been through AskAll")}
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
	q.wait.Question.Schema, err = json.Marshal(schema)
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
