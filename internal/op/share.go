package op

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
)

// SmallBytes is how much memory a body, an answer or a buffer may take without counting against a budget.
const SmallBytes = 64 << 10

const (
	// maxLargeBodies is how many bodies of the largest size a process holds at once.
	maxLargeBodies = 8
	// How long a request waits for room.
	bodyWait, bufferWait = 2 * time.Second, time.Minute
)

// budgets are what the requests of all tenants share.
type budgets struct{ requests, bodies, answers, buffers, costly budget }

type budget struct {
	*quota.Budget
	// largest is the most that one amount counts for. That much fits in the reserve, and in what a tenant that is alone leaves free.
	largest int64
	// of says what the budget holds, for a refusal.
	of string
}

func newBudgets(l limits.Limits) budgets {
	// A quarter is for lease calls, and a tenant that is alone gets two thirds of each part.
	divide := func(total int, of string) budget {
		quarter := int64(total / 4)
		return budget{quota.New(quota.Size{Total: int64(total), Reserve: quarter, Factor: 2}), max(quarter, 1), of}
	}
	return budgets{
		requests: divide(l.OpenRequests, "open requests"),
		bodies:   divide(maxLargeBodies*l.BodyBytes, "memory for large requests"),
		answers:  divide(l.AnswerMemory, "memory for large answers"),
		buffers:  divide(l.BufferMemory, "memory for buffers"),
		// A tenant gets one, so its costly calls keep one of Postgres's cores busy and no more.
		costly: budget{quota.New(quota.Size{Total: 3, Factor: 1}), 1, "room for costly queries"},
	}
}

// ShareFull is the refusal of a call for which its tenant's share of something has no room.
func ShareFull(of string) *problem.Problem {
	return problem.New(http.StatusServiceUnavailable, "unavailable", "this tenant's share of the instance's %s is in use: try again", of)
}

// claim is what one request holds.
type claim struct {
	*budgets
	who quota.Claimant

	mu    sync.Mutex
	held  []holding
	ended bool
}

type holding struct {
	from   *quota.Budget
	amount int64
}

type claimKey struct{}

// anonymous is every request without a credential, such as a probe.
var anonymous = quota.Own("anonymous")

// KeepsLease reports whether workers call the operation. Such calls are urgent: a worker that cannot renew or end its lease repeats its work.
func (o *Operation) KeepsLease() bool { return o.Group == "leases" }

// Claim returns the context of a request that draws on the shares of the caller in ctx. A frontend
// calls it before it reads the body, and calls release once it has sent the answer.
func (r *Registry) Claim(ctx context.Context, urgent bool) (_ context.Context, release func(), err error) {
	c := &claim{budgets: &r.budgets, who: anonymous}
	if caller := authz.CallerFrom(ctx); caller != nil {
		c.who = quota.Claimant{Tenant: caller.Tenant, Urgent: urgent}
		if err := c.hold(ctx, c.requests, 1, 0); err != nil {
			return nil, nil, err
		}
	}
	return context.WithValue(quota.WithClaimant(ctx, c.who), claimKey{}, c), c.release, nil
}

// hold takes an amount until the request ends, and waits up to wait for room.
func (c *claim) hold(ctx context.Context, b budget, amount int64, wait time.Duration) error {
	amount = min(amount, b.largest)
	granted := b.TryAcquire(c.who, amount)
	if !granted && wait > 0 {
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		granted = b.Acquire(ctx, c.who, amount) == nil
	}
	if !granted {
		return ShareFull(b.of)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended { // An MCP call may outlive its request.
		b.Release(c.who, amount)
	} else {
		c.held = append(c.held, holding{b.Budget, amount})
	}
	return nil
}

func (c *claim) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.held {
		h.from.Release(c.who, h.amount)
	}
	c.held, c.ended = nil, true
}

// claimFor returns the claim that must account for size bytes. It is nil if they are few, or ctx is not a request's.
func claimFor(ctx context.Context, size int64) *claim {
	if size <= SmallBytes {
		return nil
	}
	c, _ := ctx.Value(claimKey{}).(*claim)
	return c
}

func holdBody(ctx context.Context, size int64) error {
	switch c := claimFor(ctx, size); {
	case c == nil:
		return nil
	case c.who == anonymous:
		return problem.TooLarge("body", int(size), SmallBytes)
	default:
		return c.hold(ctx, c.bodies, size, bodyWait)
	}
}

// slowBodyBytes is the size from which decoding may take ten milliseconds.
const slowBodyBytes = 256 << 10

// decodeOnShare is decode, which for a large body waits for the tenant's share of the processors. A lease call does not wait.
func (r *Registry) decodeOnShare(ctx context.Context, o *Operation, req Request) (in any, err error) {
	if len(req.Body) < slowBodyBytes || o.KeepsLease() {
		return r.decode(o, req)
	}
	if r.Processors.Run(ctx, quota.ClaimantOf(ctx).Tenant, func() { in, err = r.decode(o, req) }) != nil {
		return nil, ShareFull("processors")
	}
	return in, err
}

// Costly is an input that may make Postgres work hard for each row.
type Costly interface{ Costly() bool }

// call runs an authorized call. One that is costly first waits for its tenant's turn.
func (r *Registry) call(ctx context.Context, o *Operation, c *Call) (any, error) {
	if in, ok := c.input.(Costly); ok && in.Costly() {
		who, turns := quota.Claimant{Tenant: c.Tenant}, r.budgets.costly
		if turns.Acquire(ctx, who, 1) != nil {
			return nil, ShareFull(turns.of)
		}
		defer turns.Release(who, 1)
	}
	return o.call(ctx, c, c.input)
}

// HoldBuffer waits until the tenant's share has room for a buffer that the request keeps until it ends.
// Call it before taking a connection or a lock.
func HoldBuffer(ctx context.Context, size int64) error {
	if c := claimFor(ctx, size); c != nil {
		return c.hold(ctx, c.buffers, size, bufferWait)
	}
	return nil
}

// HoldAnswer counts an answer against the tenant's share until it has been sent. It does not wait, since the answer
// is in memory already. Without room it fails if the call is repeatable, and otherwise lets the answer go uncounted.
func HoldAnswer(ctx context.Context, size int, repeatable bool) error {
	if c := claimFor(ctx, int64(size)); c != nil {
		if err := c.hold(ctx, c.answers, int64(size), 0); repeatable {
			return err
		}
	}
	return nil
}

// HoldWhileSending is HoldAnswer for one part of a stream. The caller releases it once that is sent.
func HoldWhileSending(ctx context.Context, size int) (release func(), err error) {
	c := claimFor(ctx, int64(size))
	if c == nil {
		return func() {}, nil
	}
	part := &claim{budgets: c.budgets, who: c.who}
	return part.release, part.hold(ctx, c.answers, int64(size), 0)
}

// Repeatable reports whether the caller can get a response again by repeating its call, with nothing done twice.
func (o *Operation) Repeatable(r Response) bool {
	return o.Effect == Read || o.Effect == Idempotent || r.Replayed || r.Planned
}
