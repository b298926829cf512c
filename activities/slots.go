package activities

import (
	"context"
	"errors"
	"time"

	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/runs"
)

// Slots shares a worker's slots among tenants. One that is alone gets three quarters of them.
type Slots struct {
	runs   *runs.Service
	budget *quota.Budget
}

// NewSlots returns the slots of a worker that runs so many handlers at once.
func NewSlots(r *runs.Service, total int) *Slots {
	return &Slots{r, quota.New(quota.Size{Total: int64(total), Factor: 3})}
}

// OfferHeldJobs offers each tenant's held jobs, as many as there is room for here. The end of a job
// offers the next at once, so this is for the room that another tenant or a new worker has made.
func (s *Slots) OfferHeldJobs(ctx context.Context) error {
	tenants, err := s.runs.TenantsWithHeldJobs(ctx)
	for _, tenant := range tenants {
		if room := s.budget.Room(quota.Claimant{Tenant: tenant}); room > 0 {
			err = errors.Join(err, s.runs.OfferHeldJobs(ctx, tenant, int(room)))
		}
	}
	return err
}

// slot is what one activity holds.
type slot struct {
	*Slots
	holder *quota.Claimant
}

func (s *slot) take(tenant string) bool {
	if c := (quota.Claimant{Tenant: tenant}); s.holder == nil && s.budget.TryAcquire(c, 1) {
		s.holder = &c
	}
	return s.holder != nil
}

func (s *slot) free(ctx context.Context) {
	if s.holder == nil {
		return
	}
	s.budget.Release(*s.holder, 1)
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = s.runs.OfferHeldJobs(ctx, s.holder.Tenant, 1) // Slots.OfferHeldJobs makes up for a failure.
}
