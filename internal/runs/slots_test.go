package runs_test

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func limited(c Client, handler string, limits ...Object) {
	c.T.Helper()
	c.Do("PUT /v1/handlers/"+handler, Object{"lease_seconds": 3600, "retry": Object{"initial_seconds": 0.01}, "limits": limits}).Want(200)
}

func TestBadLimitsNameTheField(t *testing.T) {
	t.Parallel()
	s := New(t)
	for says, limits := range map[string][]Object{
		"limits[0]: needs exactly one": {{"running": 1, "active": 1}},
		"limits[1]: needs exactly one": {{"running": 1}, {"by": "customer"}},
		"limits[1]: repeats":           {{"active": 1}, {"active": 2}},
		`limits[0].by: is "client"`:    {{"active": 1, "by": "client"}},
		"limits[0].running":            {{"running": -1}},
	} {
		s.Do("PUT /v1/handlers/h", Object{"limits": limits, "input_schema": Object{"properties": Object{"customer": Object{}}}}).Refused(400, "invalid_request", says)
	}
}

func TestActiveLimitHoldsForEachKeyOverTwoFrontendsAndALostWorker(t *testing.T) {
	t.Parallel()
	const keys, each = 50, 3
	s := NewWorking(t)
	frontends := []Client{s.Client, s.Frontend()}
	limited(s.Client, "manual", Object{"active": 1, "by": "key"})
	for n := range each {
		for key := range keys {
			frontends[(n+key)%2].Start("manual", Object{"key": key, "n": n})
		}
	}
	end := time.Now().Add(5 * time.Minute) // A stranded run fails the test, and does not hang it.
	var workers sync.WaitGroup
	var leased, done atomic.Int32
	for i := range 6 {
		c := frontends[i%2]
		workers.Go(func() {
			for done.Load() < keys*each && !t.Failed() && time.Now().Before(end) {
				held := c.Do("POST /v1/leases", Object{"handler": "manual"})
				switch {
				case held.Status != 200:
				case leased.Add(1)%25 == 0: // Its worker dies.
					s.ExpireLease(held.Text("run_id"))
				default:
					c.Finish(held)
					done.Add(1)
				}
			}
		})
	}
	workers.Wait()
	Equal(t, count(s, `SELECT count(*) FROM runs WHERE status = 'succeeded'`), keys*each)
	Equal(t, count(s, `SELECT count(*) FROM runs WHERE attempt > 1`) > 0, true)
	// No run was first leased before the one ahead of it had ended.
	Equal(t, count(s, `
		SELECT count(*) FROM runs ahead JOIN runs r ON r.input->>'key' = ahead.input->>'key' AND r.created_at > ahead.created_at
		WHERE ahead.ended_at < (SELECT min(at) FROM run_history WHERE run_id = r.id AND entry->>'type' = 'attempt_started')`), keys*each*(each-1)/2)
	Equal(t, count(s, `SELECT count(*) FROM run_slots`), 0)
}

func TestHeldRunsGoByPriorityAndBlockNoOtherKey(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	limited(s.Client, "manual", Object{"running": 1, "by": "key"})
	start := func(key string, priority int) Response {
		return s.Do("POST /v1/runs", Object{"handler": "manual", "input": Object{"key": key}, "priority": priority}).Want(202)
	}
	start("busy", 3)
	held := s.Lease("manual")
	low, cancelled, early, late, high := start("busy", 5), start("busy", 1), start("busy", 3), start("busy", 3), start("busy", 2)
	Equal(t, low.Text("queued_reason")+" "+s.Run(low.Text("id")).Text("queued_reason"), "limit limit")
	s.Do("POST /v1/runs/"+cancelled.Text("id")+"/cancel", nil).Want(202)
	expiring := s.Do("POST /v1/runs", Object{"handler": "manual", "input": Object{"key": "busy"}, "timeout_seconds": 0.1}).Want(202)
	s.Ended(expiring.Text("id"), "timed_out")

	other := start("other", 5)
	Equal(t, s.Lease("manual").Text("run_id"), other.Text("id"))
	for _, next := range []Response{high, early, late, low} {
		s.Finish(held)
		held = s.Lease("manual")
		Equal(t, held.Text("run_id"), next.Text("id"))
	}
}

func TestWaitingParentFreesARunningSlotAndSharesAnActiveOne(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	for _, kind := range []string{"running", "active"} {
		limited(s.Client, kind, Object{kind: 1})
		id := s.Start(kind, nil)
		held := s.LeaseWithJournal(kind)
		held.Append(wait(Object{"key": "c", "child": Object{"handler": kind}})).Want(200)
		child, stranger := s.Run(id).Text("waiting.0.child.run_id"), s.Start(kind, nil)
		Equal(t, s.Run(child).Text("queued_reason") == "limit", kind == "running")
		held.Call("park", Object{}).Want(200)
		order := map[string][]string{"running": {child, stranger, id}, "active": {child, id, stranger}}[kind]
		for _, next := range order {
			held = s.LeaseWithJournal(kind)
			Equal(t, held.Text("run_id"), next)
			s.Finish(held.Response)
		}
	}
}

func TestRaisingOrRemovingALimitLetsHeldRunsGo(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	limited(s.Client, "manual", Object{"active": 1})
	ids := []string{s.Start("manual", nil), s.Start("manual", nil), s.Start("manual", nil)}
	Equal(t, s.Lease("manual").Text("run_id"), ids[0])
	limited(s.Client, "manual", Object{"active": 2})
	Equal(t, s.Lease("manual").Text("run_id"), ids[1])
	Equal(t, s.Run(ids[2]).Text("queued_reason"), "limit")
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	Equal(t, s.Lease("manual").Text("run_id"), ids[2])
}

func TestQueuedRunSaysThatItWaitsForItsStartOrItsRetry(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"retry": Object{"initial_seconds": 3600}}).Want(200)
	Equal(t, s.Do("POST /v1/runs", Object{"handler": "manual", "start_at": time.Now().Add(time.Hour)}).Want(202).Text("queued_reason"), "start_time")
	id, held := s.Start("manual", nil), s.LeaseWithJournal("manual")
	Equal(t, s.Run(id).Raw("queued_reason"), "null")
	held.Call("fail", Object{"error": Object{"code": "c", "message": "m"}, "retryable": true}).Want(200)
	Equal(t, s.Run(id).Text("queued_reason"), "backoff")
}

func TestThrottleSpacesRunsByTheirCostsOverTwoFrontends(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	throttle := func(key string, cost float64) Object {
		return wait(Object{"key": key, "throttle": Object{"name": "model", "limit": 10, "per_seconds": 36000, "cost": cost}})
	}
	ids := []string{s.Start("manual", nil), s.Start("manual", nil)}
	leases := []HeldLease{s.LeaseWithJournal("manual"), s.Frontend().LeaseWithJournal("manual")}
	leases[0].Append(throttle("large", 11)).Refused(400, "invalid_request", "cost", "more than the limit")
	Contains(t, string(leases[0].Append(throttle("first", 2)).Want(200).Body), "first")
	var calls sync.WaitGroup
	for i := range 10 {
		// The second of each two is a repeat, which reserves nothing more.
		calls.Go(func() {
			for range 2 {
				leases[i%2].Append(throttle(fmt.Sprint(i), 2)).Want(200)
			}
		})
	}
	calls.Wait()
	var times []time.Time
	for _, id := range ids {
		var waits []struct{ Until time.Time }
		s.Run(id).Decode("waiting", &waits)
		for _, w := range waits {
			times = append(times, w.Until)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	Equal(t, len(times), 10)
	for i := 1; i < len(times); i++ {
		Equal(t, times[i].Sub(times[i-1]), 2*time.Hour)
	}
}

func TestOneTenantsJobsTakeOnlyItsShareOfAWorker(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.Concurrency, s.DrainTimeout = 4, 0 })
	var long []string
	for range 5 {
		long = append(long, s.Start("countdown", Object{"steps": 10000, "step_ms": 200}))
	}
	threeRunBeside := func(held int) {
		want := append(slices.Repeat([]string{"limit"}, held), "null", "null", "null")
		Eventually(t, fmt.Sprint("three run and ", held, " are held"), func() bool {
			return slices.Equal(slices.Sorted(slices.Values(s.Do("GET /v1/runs", nil).Each("items", "queued_reason"))), want)
		})
	}
	threeRunBeside(2) // Until then a short job could get a slot first.
	last := s.Start("echo", nil)
	threeRunBeside(3)
	other := s.As("other", "x", "*")
	other.Ended(other.Start("echo", nil), "succeeded")
	for _, id := range long {
		s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	}
	s.Ended(last, "succeeded")
}
