package tenure

import (
	"encoding/json"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// WaitOption changes a wait.
type WaitOption struct {
	timeout              *time.Duration
	version, concurrency int
	othersOnly           bool
	assignee             string
}

// Timeout ends a wait with [ErrTimedOut] that long after it began, by the server's clock.
func Timeout(d time.Duration) WaitOption { return WaitOption{timeout: &d} }

func newWait(key string, options []WaitOption) protocol.Wait {
	w := protocol.Wait{Key: key}
	for _, o := range options {
		if o.timeout != nil {
			w.AfterSeconds = new(min(max(*o.timeout, 0), longestWait).Seconds())
		}
	}
	return w
}

const longestWait = 100 * 365 * 24 * time.Hour

// outcomeOf waits, and returns [ErrTimedOut] or [ErrDeclined] for those outcomes.
func outcomeOf(ctx *Context, w protocol.Wait) (protocol.Outcome, error) {
	values, err := ctx.pass.Wait(ctx.scope(), w)
	if err != nil {
		return protocol.Outcome{}, err
	}
	return readOutcome(ctx, w.Key, values[0])
}

func readOutcome(ctx *Context, key string, value json.RawMessage) (protocol.Outcome, error) {
	outcome, err := stored[protocol.Outcome](ctx, key, value)
	switch {
	case outcome.TimedOut:
		err = ErrTimedOut
	case outcome.Declined:
		err = ErrDeclined
	}
	return outcome, err
}

// Sleep lets d pass. One of a second or more holds no worker.
func Sleep(ctx *Context, key string, d time.Duration) error {
	_, err := ctx.pass.Wait(ctx.scope(), newWait(key, []WaitOption{Timeout(d)}))
	return err
}

// Rate allows Limit to be spent in each period of Per. The runs of a namespace share it by its Name.
type Rate struct {
	Name  string
	Limit float64
	Per   time.Duration
}

// Throttle reserves the next time at which the rate allows cost to be spent, and sleeps until then.
func Throttle(ctx *Context, key string, rate Rate, cost float64) error {
	throttle := protocol.Throttle{Name: rate.Name, Limit: rate.Limit, PerSeconds: rate.Per.Seconds(), Cost: cost}
	_, err := ctx.pass.Wait(ctx.scope(), protocol.Wait{Key: key, Throttle: &throttle})
	return err
}

// WaitForEvent returns the payload of the run's oldest event of that name that no wait has taken.
func WaitForEvent[T any](ctx *Context, key, name string, options ...WaitOption) (payload T, err error) {
	w := newWait(key, options)
	w.Event = name
	outcome, err := outcomeOf(ctx, w)
	if err != nil {
		return payload, err
	}
	return stored[T](ctx, key, outcome.Payload)
}

// WaitForAny takes the oldest event that has one of the names, and no other.
func WaitForAny[T any](ctx *Context, key string, names []string, options ...WaitOption) (name string, payload T, err error) {
	w := newWait(key, options)
	w.Events = append([]string{}, names...)
	outcome, err := outcomeOf(ctx, w)
	if err == nil {
		payload, err = stored[T](ctx, key, outcome.Payload)
	}
	return outcome.Name, payload, err
}

// TakeEvents returns the payloads of the events of that name that are there, oldest first. It waits for none.
func TakeEvents[T any](ctx *Context, key, name string) ([]T, error) {
	outcome, err := outcomeOf(ctx, protocol.Wait{Key: key, Event: name, TakeAll: true})
	payloads := make([]T, len(outcome.Payloads))
	for i, payload := range outcome.Payloads {
		if err == nil {
			payloads[i], err = stored[T](ctx, key, payload)
		}
	}
	return payloads, err
}
