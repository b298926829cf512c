package client

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
)

// Retry repeats a call that is safe to repeat, with backoff, until it succeeds, is
// refused for good, has failed for longer than retryBudget, or ctx is done.
func Retry(ctx context.Context, retryBudget time.Duration, call func() error) error {
	return retry(ctx, retryBudget, false, call)
}

// RetryThroughOutage is Retry for a call on a lease. The server spares leases
// through its own outages, so each answer that reports one starts the budget again.
func RetryThroughOutage(ctx context.Context, retryBudget time.Duration, call func() error) error {
	return retry(ctx, retryBudget, true, call)
}

func retry(ctx context.Context, retryBudget time.Duration, throughOutage bool, call func() error) error {
	var firstFailure time.Time
	for backoff := 50 * time.Millisecond; ; backoff = min(2*backoff, 2*time.Second) {
		err := call()
		p := problem.As(err)
		if err == nil || (p != nil && !p.Retryable) {
			return err
		}
		if firstFailure.IsZero() || (throughOutage && problem.Is(err, "unavailable")) {
			firstFailure = time.Now()
		}
		pause := backoff/2 + rand.N(backoff/2)
		if p != nil {
			pause = max(pause, p.RetryAfter)
		}
		if time.Since(firstFailure)+pause > retryBudget {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
