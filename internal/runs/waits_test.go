package runs_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/workflowservice/v1"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/server"
)

// collect returns the payloads of as many events as its input says.
var collect = tenure.NewHandler("collect", tenure.Options{}, func(ctx *tenure.Context, count int) ([]int, error) {
	seen := make([]int, count)
	for i := range seen {
		var err error
		if seen[i], err = tenure.WaitForEvent[int](ctx, fmt.Sprint("wait-", i), "number"); err != nil {
			return nil, err
		}
	}
	return seen, nil
})

func raise(c Client, id string, n int, headers ...string) Response {
	c.T.Helper()
	return c.Do("POST /v1/runs/"+id+"/events", Object{"name": "number", "payload": n}, headers...)
}

func answer(c Client, id, question string, payload Object) Response {
	c.T.Helper()
	return c.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": question, "action": "accept", "payload": payload})
}

func TestEventRaisedBeforeTheWaitIsKept(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(collect)()
	id := s.Start("collect", 3)
	raise(s.Client, id, 1, "Idempotency-Key", "once").Want(202)
	Equal(t, raise(s.Client, id, 1, "Idempotency-Key", "once").Want(202).Header.Get("Idempotent-Replayed"), "true")
	s.Do("POST /v1/runs/"+id+"/events", Object{"name": "another", "payload": 9, "run_id": id}).Want(202)
	s.Do("POST /v1/runs/"+id+"/events", Object{"name": "number", "run_id": "run_other"}).Refused(400, "invalid_request", "run_id")
	raise(s.Client, id, 2).Want(202)
	s.Serve(collect)
	Equal(t, s.Reaches(id, "waiting").Raw("waiting"), `[{"key":"wait-2","event":"number"}]`)
	raise(s.Client, id, 3).Want(202)
	Equal(t, s.Ended(id, "succeeded").Raw("result"), "[1,2,3]")
	raise(s.Client, id, 4).Refused(409, "run_ended")
	raise(s.Client, id, 1, "Idempotency-Key", "once").Want(202)
}

func TestEventsAreSeenOnceAndInOrderAcrossRollovers(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.Temporal.RolloverEvents = 10 })
	s.Serve(collect)
	id, want := s.Start("collect", 200), make([]int, 200)
	other := s.Frontend() // No worker polls it, so each wait that it ends goes through the workflow.
	for i := range want {
		// Some events find their wait open, and some come before it.
		if want[i] = i; i%20 == 0 {
			s.Reaches(id, "waiting")
		}
		raise(other, id, i).Want(202)
	}
	var got []int
	s.Ended(id, "succeeded").Decode("result", &got)
	Equal(t, got, want)
	temporal := s.Temporal()
	Eventually(t, "Temporal lists several executions", func() bool {
		count, err := temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: "WorkflowId = '" + id + "'"})
		return err == nil && count.Count > 5
	})
}

func TestWaitsInARowAllFinishAndRepeatNoStep(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	var steps atomic.Int32
	s.Serve(tenure.NewHandler("patient", tenure.Options{}, func(ctx *tenure.Context, _ any) (bool, error) {
		// Every error is ignored, and still no wait is lost.
		_, _ = tenure.Step(ctx, "first", func(context.Context) (int32, error) { return steps.Add(1), nil })
		_ = tenure.Sleep(ctx, "nap", 200*time.Millisecond)
		_ = tenure.Sleep(ctx, "another", 200*time.Millisecond)
		_, err := tenure.WaitForEvent[any](ctx, "event", "never", tenure.Timeout(200*time.Millisecond))
		return errors.Is(err, tenure.ErrTimedOut), nil
	}))
	id := s.Start("patient", nil)
	Equal(t, s.Ended(id, "succeeded").Raw("result"), "true")
	Equal(t, steps.Load(), 1)
	Equal(t, s.Do("GET /v1/runs/"+id+"/checkpoints", nil).Each("items", "key"), []string{"first", "nap", "another", "event"})
}

func TestTimeOfAcceptanceDecidesWhetherAnEventBeatItsDeadline(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	id := s.Start("manual", nil)
	token := s.Lease("manual").Text("lease_token")
	var between time.Time
	raise(s.Client, id, 1)
	raise(s.Client, id, 2).Decode("accepted_at", &between)
	s.Do("POST /v1/leases/suspend", Object{"lease_token": token, "waits": []Object{
		{"key": "a", "event": "number", "until": between}, {"key": "b", "event": "number", "until": between}, {"key": "c", "event": "number"},
	}}).Want(200)
	Equal(t, s.Do("GET /v1/runs/"+id+"/checkpoints", nil).Each("items", "value"), []string{`{"payload":1}`, `{"timed_out":true}`, `{"payload":2}`})
}

func TestAnswerSentTwiceAnswersOneQuestion(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	type form struct {
		N int `json:"n"`
	}
	s.Serve(tenure.NewHandler("twice", tenure.Options{}, func(ctx *tenure.Context, _ any) ([]int, error) {
		a, err := tenure.Ask[form](ctx, "a", "First?")
		if err != nil {
			return nil, err
		}
		b, err := tenure.Ask[form](ctx, "b", "Second?")
		return []int{a.N, b.N}, err
	}))
	id := s.Start("twice", nil)
	question := func() string {
		return s.Do("GET /v1/runs/"+id+"?wait_seconds=60&until=question", nil).Text("waiting.0.key")
	}
	Equal(t, question(), "a")
	answer(s.Client, id, "b", Object{"n": 1}).Refused(404, "not_found", `"b"`)
	answer(s.Client, id, "a", Object{"n": "one"}).Refused(400, "invalid_request", "payload.n")
	answer(s.As("acme", "bot", "run_signal"), id, "a", Object{"n": 1}).Refused(403, "forbidden", "run_answer")
	answer(s.As("acme", "approver", "run_answer"), id, "a", Object{"n": 1}).Want(202)
	Equal(t, question(), "b")
	Equal(t, answer(s.Client, id, "a", Object{"n": 1}).Want(202).Text("actor.subject_id"), "approver")
	answer(s.Client, id, "a", Object{"n": 2}).Refused(409, "already_answered", "approver")
	s.Do("POST /v1/runs/"+id+"/events", Object{"name": "b", "payload": Object{"n": 9}}).Want(202)
	Equal(t, question(), "b")
	answer(s.Client, id, "b", Object{"n": 3}).Want(202)
	Equal(t, s.Ended(id, "succeeded").Raw("result"), "[1,3]")
}

func TestDeclinedQuestionReachesTheHandler(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	id := s.Start("approval", Object{"message": "Ship it?"})
	Equal(t, s.Reaches(id, "waiting").Text("waiting.0.question.message"), "Ship it?")
	s.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": "approve", "action": "decline"}).Want(202)
	Equal(t, s.Ended(id, "succeeded").Raw("result"), `{"approved":false,"declined":true}`)
}
