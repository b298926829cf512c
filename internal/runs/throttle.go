package runs

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// reserveRate returns the time at which a run may spend its cost. Reservations are spaced
// evenly, with no burst, so that any period holds the limit and at most one cost more.
func (t *txn) reserveRate(ctx context.Context, r *state, location string, rate protocol.Throttle) (at *time.Time, err error) {
	if rate.Cost > rate.Limit {
		return nil, problem.Invalid(location+".cost", "is %v, which is more than the limit of %v", rate.Cost, rate.Limit)
	}
	err = t.tx.QueryRow(ctx, `
		INSERT INTO throttles VALUES ($1, $2, $3, $4::timestamptz + make_interval(secs => $5))
		ON CONFLICT (tenant, namespace, name) DO UPDATE SET free_at = greatest(throttles.free_at, $4) + make_interval(secs => $5)
		RETURNING free_at - make_interval(secs => $5)`,
		r.Tenant, r.Namespace, rate.Name, r.Now, rate.PerSeconds*(rate.Cost/rate.Limit)).Scan(&at)
	return at, err
}

// ForgetIdleRates deletes the throttles that hold nothing back.
func (s *Service) ForgetIdleRates(ctx context.Context) error {
	_, err := s.db.Exec(ctx, `
		DELETE FROM throttles WHERE ctid = ANY (ARRAY(SELECT ctid FROM throttles WHERE free_at < now() - interval '1 minute' FOR UPDATE SKIP LOCKED))`)
	return err
}
