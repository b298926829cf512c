package op

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Outcome is a call that has ended. It holds nothing of the input or the answer.
type Outcome struct {
	Operation *Operation
	// Call has the fields that were set before the call ended. Its Scope is empty if the input was refused.
	Call *Call
	// Problem is nil for a success.
	Problem  *problem.Problem
	Started  time.Time
	Duration time.Duration
}

// Code is "ok" or the problem's code.
func (o Outcome) Code() string {
	if o.Problem == nil {
		return "ok"
	}
	return o.Problem.Code
}

// Observer is called as a call begins. It returns the call's context and a
// function that is called with the outcome. Neither may block.
type Observer func(context.Context, *Operation) (context.Context, func(Outcome))

// Observe adds an observer of every call on every surface, before the first is served.
func (r *Registry) Observe(observer Observer) { r.observers = append(r.observers, observer) }
