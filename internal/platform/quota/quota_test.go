package quota

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

var (
	acme, acmeUrgent   = Claimant{Tenant: "acme"}, Claimant{Tenant: "acme", Urgent: true}
	rival, rivalUrgent = Claimant{Tenant: "rival"}, Claimant{Tenant: "rival", Urgent: true}
	third              = Claimant{Tenant: "third"}
)

func TestEachClaimantInTurnGetsItsShare(t *testing.T) {
	pool := Size{Total: 15, Reserve: 3, Factor: 3}
	for name, c := range map[string]struct {
		size      Size
		amount    int64
		claimants []Claimant
		want      []int
	}{
		"half of what is left":            {Size{Total: 16, Factor: 1}, 1, []Claimant{acme, rival, third}, []int{8, 4, 2}},
		"three quarters of what is left":  {Size{Total: 64, Factor: 3}, 1, []Claimant{acme, rival, third}, []int{48, 12, 3}},
		"a newcomer takes the last":       {Size{Total: 2, Factor: 1}, 1, []Claimant{acme, rival, third}, []int{1, 1, 0}},
		"large amounts":                   {Size{Total: 48, Factor: 2}, 8, []Claimant{acme, rival, third}, []int{4, 1, 1}},
		"more than there is":              {pool, 13, []Claimant{acme, acmeUrgent}, []int{0, 0}},
		"the reserve is for urgent calls": {pool, 1, []Claimant{acme, rival, third, acmeUrgent, rivalUrgent}, []int{9, 2, 1, 2, 1}},
		"urgent calls leave others room":  {pool, 1, []Claimant{acmeUrgent, acme, rival, third, rivalUrgent}, []int{11, 0, 2, 1, 1}},
	} {
		b, got := New(c.size), make([]int, len(c.claimants))
		for i, claimant := range c.claimants {
			for b.TryAcquire(claimant, c.amount) {
				got[i]++
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// line starts waiters one after the other, and notes what becomes of them. It needs a synctest bubble.
type line struct {
	*Budget
	t        *testing.T
	outcomes chan string
}

func newLine(t *testing.T, size Size) line { return line{New(size), t, make(chan string, 16)} }

func (l line) join(name string, c Claimant, amount int64) (leave func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	go func() {
		if errors.Is(l.Acquire(ctx, c, amount), context.Canceled) {
			name += " left"
		}
		l.outcomes <- name
	}()
	synctest.Wait()
	return cancel
}

// want checks what has become of waiters since the last call, in alphabetical order.
func (l line) want(want ...string) {
	l.t.Helper()
	synctest.Wait()
	var got []string
	for len(l.outcomes) > 0 {
		got = append(got, <-l.outcomes)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		l.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestRoomGoesToTheTenantThatHoldsLeastAndThenToTheEarliest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(t, Size{Total: 10, Factor: 9})
		l.join("held", acme, 2)
		l.join("held", Own("other work"), 8)
		l.want("held", "held")
		l.join("acme", acme, 1)
		l.join("third", third, 2)
		l.join("rival", rival, 2)
		for _, next := range []string{"third", "rival", "acme"} {
			l.Release(Own("other work"), 2)
			l.want(next)
		}
	})
}

func TestATenantsCallsKeepTheirOrderUntilOneLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(t, Size{Total: 10, Factor: 1})
		l.join("first", acme, 2)
		leave := l.join("large", acme, 5)
		l.join("small", acme, 1)
		l.join("urgent", acmeUrgent, 1)
		l.want("first", "urgent")
		if l.TryAcquire(acme, 1) {
			t.Fatal("TryAcquire passed the waiters")
		}
		leave()
		l.want("large left", "small")
	})
}

func TestUrgentCallsDoNotStarveTheirTenantsOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine(t, Size{Total: 2, Reserve: 1, Factor: 1})
		l.join("held", acmeUrgent, 1)
		l.join("held", acmeUrgent, 1)
		l.want("held", "held")
		l.join("ordinary", acme, 1)
		l.join("urgent", acmeUrgent, 1)
		l.Release(acmeUrgent, 1)
		l.want("ordinary")
	})
}

func TestNoOrderOfCallsOverdrawsLeaksOrStrandsAWaiter(t *testing.T) {
	type call struct {
		who    Claimant
		amount int64
		leave  func()
		done   chan error
	}
	rapid.Check(t, func(t *rapid.T) {
		size := Size{Total: rapid.Int64Range(1, 30).Draw(t, "total"), Factor: rapid.Int64Range(1, 4).Draw(t, "factor")}
		size.Reserve = rapid.Int64Range(0, size.Total-1).Draw(t, "reserve")
		rapid.SyncTest(t, func(t *rapid.T) {
			b := New(size)
			var held, waiting []call
			settle := func() {
				synctest.Wait()
				waiting = slices.DeleteFunc(waiting, func(c call) bool {
					if len(c.done) == 0 {
						return false
					}
					if <-c.done == nil {
						held = append(held, c)
					}
					return true
				})
			}
			defer func() {
				for _, c := range waiting {
					c.leave()
				}
			}()
			for range rapid.IntRange(1, 40).Draw(t, "steps") {
				switch action, i := rapid.IntRange(0, 4).Draw(t, "action"), rapid.IntRange(0, 39).Draw(t, "which"); {
				case action == 0 && len(waiting) > 0:
					waiting[i%len(waiting)].leave()
				case action == 1 && len(held) > 0:
					i %= len(held)
					b.Release(held[i].who, held[i].amount)
					held = slices.Delete(held, i, i+1)
				default:
					ctx, leave := context.WithCancel(context.Background())
					who := []Claimant{acme, acmeUrgent, rival, rivalUrgent, third}[i%5]
					c := call{who, rapid.Int64Range(1, size.Total-size.Reserve).Draw(t, "amount"), leave, make(chan error, 1)}
					go func() { c.done <- b.Acquire(ctx, c.who, c.amount) }()
					waiting = append(waiting, c)
				}
				settle()

				var all, ordinary int64
				for _, c := range held {
					if all += c.amount; !c.who.Urgent {
						ordinary += c.amount
					}
				}
				if free := b.common.free + b.reserve.free; all > size.Total || ordinary > size.Total-size.Reserve || all+free != size.Total {
					t.Fatalf("%d is held, %d of it by ordinary calls, and %d is free", all, ordinary, free)
				}
				for who, line := range b.waiting {
					if b.roomFor(who, line.Front().Value.(waiter).amount) != nil {
						t.Fatalf("%v waits though it has room", who)
					}
				}
			}
			for len(held) > 0 {
				b.Release(held[0].who, held[0].amount)
				held = held[1:]
				settle()
			}
			if left := len(waiting) + len(b.waiting) + len(b.common.held) + len(b.reserve.held) + len(b.urgentInCommon); left > 0 {
				t.Fatalf("%d entries are left after everything was released", left)
			}
		})
	})
}

func TestOnlyATenantsWorkIsATenants(t *testing.T) {
	for c, want := range map[Claimant]bool{acme: true, acmeUrgent: true, Own("acme"): false, ClaimantOf(t.Context()): false} {
		if got := ClaimantOf(WithClaimant(t.Context(), c)); got != c || got.IsTenant() != want {
			t.Errorf("%v came back as %v, and IsTenant is %v", c, got, got.IsTenant())
		}
	}
}
