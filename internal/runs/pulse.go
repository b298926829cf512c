package runs

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/platform/quota"
)

// Frontends note in Postgres that they are up. When none has, because they were down or Postgres
// was, workers could not renew their leases, and lease_spared_until keeps that from costing them.
const (
	pulseInterval = 750 * time.Millisecond
	// A gap of shortOutage is an outage if this frontend knows that it was down, and one of longOutage always.
	shortOutage = 1500 * time.Millisecond
	longOutage  = 5 * time.Second
)

// Pulse notes that this frontend is up, until ctx is done.
func (s *Service) Pulse(ctx context.Context) {
	ctx = quota.WithClaimant(ctx, quota.Own("pulse"))
	for outage := shortOutage; ctx.Err() == nil; {
		attempt, cancel := context.WithTimeout(ctx, longOutage)
		_, err := s.db.Exec(attempt, pulseSQL, outage)
		cancel()
		if outage = longOutage; err != nil {
			outage = shortOutage
		}
		select {
		case <-time.After(pulseInterval):
		case <-ctx.Done():
		}
	}
}
