package executor

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// ErrInterrupted is what steps and waits return once the pass must end.
var ErrInterrupted = errors.New("tenure: the run is waiting, cancelled or moving to another worker: return this error")

// Failure is an error that says how the attempt is to be recorded.
type Failure struct {
	Code      string
	Err       error
	Retryable bool
	// RetryAfter is the least time before the next try.
	RetryAfter time.Duration

	stack string
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

const longestPause = 365 * 24 * time.Hour

// failureOf returns the Failure in an error's chain, or else what any other error amounts to.
func failureOf(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	return &Failure{Retryable: true}
}

func isPermanent(err error) bool           { return !failureOf(err).Retryable }
func retryAfterOf(err error) time.Duration { return max(failureOf(err).RetryAfter, 0) }
func panicStack(err error) string          { return failureOf(err).stack }

// stackOf is where a step panicked, or else where it was called, since Go's errors have no stack.
func stackOf(err error) string {
	if stack := panicStack(err); stack != "" {
		return stack
	}
	return string(debug.Stack())
}

// orPanic returns err, unless there is a value that was recovered from a panic.
func orPanic(err error, recovered any) error {
	if recovered == nil {
		return err
	}
	return &Failure{Code: "panic", Err: fmt.Errorf("panic: %v", recovered), Retryable: true, stack: string(debug.Stack())}
}

func unwrap(err error) []error {
	switch wrapper := err.(type) { //nolint:errorlint // This is what walks the chain.
	case interface{ Unwrap() []error }:
		return wrapper.Unwrap()
	case interface{ Unwrap() error }:
		if cause := wrapper.Unwrap(); cause != nil {
			return []error{cause}
		}
	}
	return nil
}

const maxLinks = 32

// chain lists an error and what it wraps, outermost first.
func chain(err error, links []error) []error {
	if err == nil || len(links) == maxLinks {
		return links
	}
	links = append(links, err)
	for _, cause := range unwrap(err) {
		links = chain(cause, links)
	}
	return links
}

func describe(err error, step, stack string) protocol.RunError {
	described := protocol.RunError{Code: failureOf(err).Code, Message: fmt.Sprint(err), Step: step, Stack: stack}
	for _, link := range chain(err, nil) {
		switch name := typeName(link); {
		case name == typeName(&Failure{}):
		case described.Type == "":
			described.Type = name
		default:
			described.Causes = append(described.Causes, protocol.ErrorCause{Type: name, Message: fmt.Sprint(link)})
		}
	}
	return described.Cleaned()
}

// isRefusal reports whether the server will never take what the handler made.
func isRefusal(err error) bool {
	p := problem.As(err)
	return p != nil && !p.Retryable && p.Code != protocol.Lost && p.Code != "unauthenticated" && p.Code != "internal"
}

func refused(code, what string, err error) *Failure {
	return &Failure{Code: code, Err: fmt.Errorf("%s was refused: %w", what, err)}
}
