package tenure

import (
	"errors"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/executor"
)

var (
	// ErrInterrupted is what a step or a wait returns when the handler must return for
	// now: its run waits, was cancelled, or is moving to another worker.
	ErrInterrupted = executor.ErrInterrupted
	// ErrTimedOut means that a wait's [Timeout] came first.
	ErrTimedOut = errors.New("tenure: the wait timed out")
	// ErrDeclined means that the person declined to answer.
	ErrDeclined = errors.New("tenure: the question was declined")
	// ErrStepTimeout means that a step's try outlasted the Timeout of its [StepOptions].
	ErrStepTimeout = executor.ErrStepTimeout
)

// StepError is a step's failure as later passes get it, with the step's Key. [errors.Is] matches
// the sentinels that the first error did, by their type and message. [errors.As] gives the
// concrete types that it did, with their exported fields that hold no pointer or interface.
type StepError = executor.StepError

// Permanent marks an error that no retry would mend. The run fails at once, with that code.
func Permanent(code string, err error) error { return &executor.Failure{Code: code, Err: err} }

// RetryAfter marks an error, such as a 429, after which the next try must come no sooner than d.
// That is the step's next try if it has one left, and else the run's next attempt.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("try again in %v", d)
	}
	return &executor.Failure{Err: err, Retryable: true, RetryAfter: d}
}
