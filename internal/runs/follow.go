package runs

import (
	"context"
	"strconv"
	"time"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	keepAlive = 15 * time.Second
	// A stream ends after this and the client resumes it, which spreads streams over new instances.
	longestStream = 5 * time.Minute
)

// resumeAt reads the id of an event, or returns start if there is none.
func resumeAt(location, last string, start int64) (int64, error) {
	if last == "" {
		return start, nil
	}
	after, err := strconv.ParseInt(last, 10, 64)
	if err != nil {
		return 0, problem.Invalid(location, "is not the id of an event of this stream")
	}
	return after, nil
}

// follow calls sendNew at once and whenever the run changes, until it reports the end. With chunks, new chunks are a change.
func (w *watchers) follow(ctx context.Context, id string, chunks bool, send op.Send, sendNew func() (ended bool, err error)) error {
	changed, stop, err := w.watch(ctx, id, chunks)
	if err != nil {
		return err
	}
	defer stop()
	ended, err := sendNew()
	limit, comment := time.After(longestStream), time.After(0)
	for err == nil && !ended {
		select {
		case <-changed:
			ended, err = sendNew()
		case <-comment:
			comment, err = time.After(keepAlive), send()
		case <-limit:
			return errDraining
		case <-w.draining:
			return errDraining
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}
