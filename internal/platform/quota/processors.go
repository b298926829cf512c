package quota

import (
	"context"
	"runtime"
)

// maxProcessors bounds the memory of slow work on a machine of many cores.
const maxProcessors = 6

// Processors shares the cores among tenants, for work that takes more than a few milliseconds.
type Processors struct{ *Budget }

// NewProcessors returns a budget of about one turn for each core, of which a tenant gets half at most.
func NewProcessors() Processors {
	return Processors{New(Size{Total: int64(min(max(runtime.GOMAXPROCS(0), 2), maxProcessors)), Factor: 1})}
}

// Run does the work when the tenant's share has room. It fails only if ctx ends first.
func (p Processors) Run(ctx context.Context, tenant string, work func()) error {
	// Urgent work gets no share of its own, or one tenant could take two.
	who := Claimant{Tenant: tenant}
	if err := p.Acquire(ctx, who, 1); err != nil {
		return err
	}
	defer p.Release(who, 1)
	work()
	return nil
}
