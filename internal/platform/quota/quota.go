// Package quota divides among tenants a resource that they all draw on.
//
// A tenant's share is a multiple of what would be left free, as with the dynamic thresholds of a switch's buffer.
// So a tenant that is alone gets most of a budget, shares shrink as others come, and a newcomer finds room.
package quota

import (
	"container/list"
	"context"
	"sync"
)

// Size describes a budget.
type Size struct {
	Total int64
	// Reserve is the part of Total that only urgent claimants may use, once their share of the rest is full. The two parts
	// are shared out separately, so a tenant's urgent calls cannot take the room that is left for other tenants' ordinary ones.
	// An amount comes from one part, and is never granted if it fits in neither.
	Reserve int64
	// Factor is how many times the room that stays free one tenant may hold. With 1 a tenant that is alone
	// gets half of a part, and with 3 three quarters. One that holds nothing of a part gets whatever fits.
	Factor int64
}

// Budget is an amount of something, such as connections or bytes.
type Budget struct {
	mu              sync.Mutex
	common, reserve part
	// urgentInCommon is how much of what each tenant holds in the common part is for urgent calls.
	urgentInCommon tally
	waiting        map[Claimant]*list.List
	// arrivals numbers the waiters.
	arrivals int64
}

// tally holds an amount for each tenant that has one.
type tally map[string]int64

func (t tally) add(tenant string, amount int64) {
	if t[tenant] += amount; t[tenant] == 0 {
		delete(t, tenant)
	}
}

// part is the reserve of a budget, or the rest.
type part struct {
	free, factor int64
	held         tally
}

func (p *part) fits(tenant string, amount int64) bool {
	left, held := p.free-amount, p.held[tenant]
	return left >= 0 && (held == 0 || held+amount <= p.factor*left)
}

func (p *part) add(tenant string, amount int64) {
	p.free -= amount
	p.held.add(tenant, amount)
}

type waiter struct {
	amount, arrival int64
	granted         chan struct{}
}

// New returns a budget of which nothing is used.
func New(size Size) *Budget {
	return &Budget{
		common: part{size.Total - size.Reserve, size.Factor, tally{}}, reserve: part{size.Reserve, size.Factor, tally{}},
		urgentInCommon: tally{}, waiting: map[Claimant]*list.List{},
	}
}

// TryAcquire takes an amount if c's share has room for it now.
func (b *Budget) TryAcquire(c Claimant, amount int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waiting[c] == nil && b.take(c, amount)
}

// Acquire waits until c's share has room for an amount, and takes it. A claimant's calls are served in order.
func (b *Budget) Acquire(ctx context.Context, c Claimant, amount int64) error {
	b.mu.Lock()
	if b.waiting[c] == nil {
		if b.take(c, amount) {
			b.mu.Unlock()
			return nil
		}
		b.waiting[c] = list.New()
	}
	b.arrivals++
	w := waiter{amount, b.arrivals, make(chan struct{})}
	place := b.waiting[c].PushBack(w)
	b.mu.Unlock()

	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-w.granted:
		return nil
	default:
		b.dequeue(c, place)
		b.serve()
		return ctx.Err()
	}
}

// Room is how much more c could take now, outside the reserve.
func (b *Budget) Room(c Claimant) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.common
	return max(0, (p.factor*p.free-p.held[c.Tenant])/(p.factor+1), min(p.free, 1-p.held[c.Tenant]))
}

// Release gives back an amount that c holds.
func (b *Budget) Release(c Claimant, amount int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	common := amount
	if c.Urgent {
		// The common part is freed first. Otherwise a stream of urgent calls would keep it from the tenant's other calls.
		common = min(amount, b.urgentInCommon[c.Tenant])
		b.urgentInCommon.add(c.Tenant, -common)
		b.reserve.add(c.Tenant, common-amount)
	}
	b.common.add(c.Tenant, -common)
	b.serve()
}

// roomFor returns the part from which c may take an amount, or nil.
func (b *Budget) roomFor(c Claimant, amount int64) *part {
	switch {
	case b.common.fits(c.Tenant, amount):
		return &b.common
	case c.Urgent && b.reserve.fits(c.Tenant, amount):
		return &b.reserve
	}
	return nil
}

func (b *Budget) take(c Claimant, amount int64) bool {
	p := b.roomFor(c, amount)
	if p == nil {
		return false
	}
	p.add(c.Tenant, amount)
	if c.Urgent && p == &b.common {
		b.urgentInCommon.add(c.Tenant, amount)
	}
	return true
}

// serve gives room to the waiters that fit: first to the tenant that holds least, and then to the one that came first.
func (b *Budget) serve() {
	for {
		var next Claimant
		var first *list.Element
		var least int64
		for c, line := range b.waiting {
			w := line.Front().Value.(waiter)
			if b.roomFor(c, w.amount) == nil {
				continue
			}
			held := b.common.held[c.Tenant] + b.reserve.held[c.Tenant]
			if first == nil || held < least || (held == least && w.arrival < first.Value.(waiter).arrival) {
				next, first, least = c, line.Front(), held
			}
		}
		if first == nil {
			return
		}
		w := first.Value.(waiter)
		b.take(next, w.amount)
		b.dequeue(next, first)
		close(w.granted)
	}
}

func (b *Budget) dequeue(c Claimant, place *list.Element) {
	if b.waiting[c].Remove(place); b.waiting[c].Len() == 0 {
		delete(b.waiting, c)
	}
}
