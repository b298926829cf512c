package runs_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// leaseCalls has a body for each route that takes a lease.
func leaseCalls(token string) map[string]Object {
	calls := map[string]Object{
		"heartbeat": {"progress": Object{"fraction": 0.5}}, "checkpoint": {"key": "k", "value": 1}, "checkpoint/read": {"key": "k"},
		"suspend": {"waits": []Object{{"key": "w", "event": "e"}}}, "complete": {"result": 1},
		"fail": {"error": Object{"code": "c", "message": "m"}, "retryable": false}, "release": {},
		"journal": {"records": []Object{{"kind": "step", "key": "j"}}}, "journal/read": {}, "park": {},
	}
	for _, body := range calls {
		body["lease_token"] = token
	}
	return calls
}

func TestWorkerPausedPastItsLeaseCanWriteNothing(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600, "retry": Object{"initial_seconds": 0.01}}).Want(200)
	id := s.Start("manual", nil)
	paused := s.Lease("manual").Text("lease_token")
	refusedEverywhere := func() {
		for route, body := range leaseCalls(paused) {
			s.Do("POST /v1/leases/"+route, body).Refused(409, "lease_lost")
		}
	}
	s.ExpireLease(id)
	s.Reaches(id, "queued")
	refusedEverywhere()
	second := s.Lease("manual")
	Equal(t, second.Raw("attempt"), "2")
	for _, route := range []string{"heartbeat", "checkpoint"} {
		s.Do("POST /v1/leases/"+route, leaseCalls(second.Text("lease_token"))[route]).Want(200)
	}
	s.Do("POST /v1/leases/complete", Object{"lease_token": second.Text("lease_token"), "result": "second"}).Want(200)
	refusedEverywhere()
	Equal(t, s.Run(id).Text("result"), "second")
	Equal(t, s.History(id), "created attempt_started attempt_failed attempt_started progress step ended")
}

func TestLeaseTokenWorksOnlyBesideItsCredential(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	s.Start("manual", nil)
	token := s.Lease("manual").Text("lease_token")
	wrongHandler, stranger := s.As("acme", "w", "run_work:default:another"), s.As("other", "w", "*")
	for route, body := range leaseCalls(token) {
		wrongHandler.Do("POST /v1/leases/"+route, body).Refused(403, "forbidden", "run_work")
		stranger.Do("POST /v1/leases/"+route, body).Refused(404, "not_found")
	}
	s.Do("POST /v1/leases", Object{"handler": "echo"}).Refused(404, "not_found", "built in")
	s.Do("POST /v1/leases/checkpoint", Object{"lease_token": token, "key": "k", "value": 1}).Want(200)
	s.Do("POST /v1/leases/checkpoint", Object{"lease_token": token, "key": "k", "value": 1}).Want(200)
	s.Do("POST /v1/leases/checkpoint", Object{"lease_token": token, "key": "k", "value": 2}).Refused(409, "checkpoint_conflict")
}

func TestRepeatingTheCallThatEndedALeaseGivesItsFirstAnswer(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	other := s.Frontend()
	for route, status := range map[string]string{"complete": "succeeded", "fail": "failed", "suspend": "waiting", "release": "queued"} {
		s.Do("PUT /v1/handlers/"+route, Object{}).Want(200)
		id := s.Start(route, nil)
		calls := leaseCalls(s.Lease(route).Text("lease_token"))
		Equal(t, s.Do("POST /v1/leases/"+route, calls[route]).Want(200).Text("status"), status)
		before := s.History(id)
		for again, body := range calls {
			if response := other.Do("POST /v1/leases/"+again, body); again == route {
				Equal(t, response.Want(200).Text("status"), status)
			} else {
				response.Refused(409, "lease_lost")
			}
		}
		Equal(t, s.History(id), before)
	}
	Equal(t, s.Lease("release").Raw("attempt"), "1")
}

func TestTwoWorkersHoldLeasesOnOneHandlerAtOnce(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	Equal(t, s.Do("POST /v1/leases", Object{"handler": "manual"}).Status, 204)
	ids := []string{s.Start("manual", 1), s.Start("manual", 2)}
	for _, held := range []Response{s.Lease("manual"), s.Frontend().Lease("manual")} {
		s.Do("POST /v1/leases/complete", `{"lease_token":`+held.Raw("lease_token")+`,"result":`+held.Raw("input")+`}`).Want(200)
	}
	Equal(t, []string{s.Run(ids[0]).Raw("result"), s.Run(ids[1]).Raw("result")}, []string{"1", "2"})
}

func TestPollerThatHangsUpCostsTheRunNoAttempt(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	// With one attempt and a lease of an hour, a stranded task would never come again.
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600, "retry": Object{"max_attempts": 1}}).Want(200)
	for range 5 {
		s.HangUp("manual", 200*time.Millisecond)
		// The frontend's poll of Temporal is still open, and is first in line for this run.
		id := s.Start("manual", nil)
		held := s.Lease("manual")
		Equal(t, []string{held.Text("run_id"), held.Raw("attempt")}, []string{id, "1"})
		s.Do("POST /v1/leases/complete", Object{"lease_token": held.Text("lease_token")}).Want(200)
	}
}

func TestStoppedWorkerFinishesItsStepAndGivesTheRunBack(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	began := make(chan int, 100)
	slow := tenure.NewHandler("slow", tenure.Options{MaxAttempts: 1}, func(ctx *tenure.Context, _ any) (any, error) {
		for i := range 20 {
			_, err := tenure.Step(ctx, strconv.Itoa(i), func(context.Context) (any, error) {
				began <- i
				time.Sleep(100 * time.Millisecond)
				return nil, nil
			})
			if err != nil {
				return nil, err
			}
		}
		return nil, nil
	})
	stop := s.Serve(slow)
	id := s.Start("slow", nil)
	Equal(t, Receive(t, began), 0)
	stop()
	Equal(t, s.Run(id).Text("status"), "queued")
	s.Serve(slow)
	s.Ended(id, "succeeded")
	Equal(t, len(began), 19)
}
