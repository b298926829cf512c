package quota

import (
	"context"
	"strings"
)

// Claimant is who draws on a budget. The zero value stands for Tenure's own work.
type Claimant struct {
	Tenant string
	// Urgent marks the calls that keep a lease alive. They may use the budget's
	// reserve, and do not wait behind the tenant's other calls.
	Urgent bool
}

// ownPrefix begins no tenant's name.
const ownPrefix = "/"

// Own returns the claimant of one part of Tenure's own work, which so has a share apart from the rest.
func Own(name string) Claimant { return Claimant{Tenant: ownPrefix + name} }

// IsTenant reports whether the work is a tenant's, and not Tenure's own.
func (c Claimant) IsTenant() bool { return c.Tenant != "" && !strings.HasPrefix(c.Tenant, ownPrefix) }

type claimantKey struct{}

// WithClaimant returns a context whose work draws on c's shares.
func WithClaimant(ctx context.Context, c Claimant) context.Context {
	return context.WithValue(ctx, claimantKey{}, c)
}

// ClaimantOf returns the claimant of WithClaimant, or the zero value.
func ClaimantOf(ctx context.Context) Claimant {
	c, _ := ctx.Value(claimantKey{}).(Claimant)
	return c
}
