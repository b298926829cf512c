package runs_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// shop notes the steps that run, and fails those that are broken.
type shop struct {
	*Stack
	mu     sync.Mutex
	ran    []string
	broken string
}

func newShop(t *testing.T, broken string, handler func(*shop, *tenure.Context) error) *shop {
	t.Parallel()
	s := &shop{Stack: NewWorking(t), broken: broken}
	once := tenure.Options{MaxAttempts: 1}
	s.Serve(
		tenure.NewHandler("order", once, func(ctx *tenure.Context, _ any) (string, error) { return ctx.OriginID(), handler(s, ctx) }),
		tenure.NewHandler("part", once, func(ctx *tenure.Context, key string) (any, error) { return nil, s.steps(ctx, key) }))
	return s
}

func (s *shop) do(key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ran = append(s.ran, key); strings.Contains(s.broken, key) {
		return errors.New(key + " is down")
	}
	return nil
}

func (s *shop) steps(ctx *tenure.Context, keys ...string) (err error) {
	for i := 0; i < len(keys) && err == nil; i++ {
		_, err = tenure.Step(ctx, keys[i], func(context.Context) (string, error) { return keys[i], s.do(keys[i]) })
	}
	return err
}

// next gives the steps that have run since it was last called, and says which are broken from now on.
func (s *shop) next(broken string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	ran := strings.Join(s.ran, " ")
	s.ran, s.broken = nil, broken
	return ran
}

func (s *shop) failed() string { return s.Ended(s.Start("order", nil), "failed").Text("id") }

func retry(c Client, id string, body Object, headers ...string) Response {
	c.T.Helper()
	return c.Do("POST /v1/runs/"+id+"/retry", body, headers...)
}

func (s *shop) retried(id, from, status string) Response {
	s.T.Helper()
	return s.Ended(retry(s.Client, id, Object{"from_step": from}).Want(202).Text("id"), status)
}

func TestRetryRepeatsNoEarlierStepAndLeavesTheOldRunAsItWas(t *testing.T) {
	s := newShop(t, "pay", func(s *shop, ctx *tenure.Context) error { return s.steps(ctx, "load", "check", "pay", "ship") })
	first := s.Do("POST /v1/runs", Object{"handler": "order", "input": 7, "tags": []string{"t"}, "priority": 2, "timeout_seconds": 3600}).Text("id")
	s.Ended(first, "failed")
	Equal(t, s.next("ship"), "load check pay")
	stored := func() (all []string) {
		for _, part := range []string{"", "/history", "/checkpoints", "/steps"} {
			all = append(all, s.Do("GET /v1/runs/"+first+part, nil).Want(200).Raw(""))
		}
		return all
	}
	before := stored()

	var racing sync.WaitGroup
	ids := make([]string, 6)
	for i := range ids {
		racing.Go(func() { ids[i] = retry(s.Client, first, Object{}, "Idempotency-Key", "k").Text("id") })
	}
	racing.Wait()
	second := s.Ended(ids[0], "failed")
	Equal(t, s.Do("GET /v1/runs?retry_of="+first, nil).Each("items", "id"), ids[5:])
	retry(s.Client, first, Object{"from_step": "load"}, "Idempotency-Key", "k").Refused(409, "idempotency_conflict")
	Equal(t, s.next(""), "pay ship")
	Equal(t, []string{second.Text("retry_of"), second.Raw("input"), second.Raw("tags"), second.Raw("priority")}, []string{first, "7", `["t"]`, "2"})
	Equal(t, second.Raw("deadline") != "null", true)

	third := s.retried(ids[0], "", "succeeded")
	Equal(t, s.next(""), "ship")
	Equal(t, []string{third.Text("retry_of"), third.Text("origin_id"), third.Text("result")}, []string{ids[0], first, first})
	Equal(t, s.History(third.Text("id")), "created carried carried carried attempt_started step ended")

	retry(s.Client, third.Text("id"), Object{}).Refused(400, "invalid_request", "from_step")
	s.retried(third.Text("id"), "check", "succeeded")
	Equal(t, s.next(""), "check pay ship")
	s.retried(first, "pay", "succeeded")
	Equal(t, s.next(""), "pay ship")
	Equal(t, stored(), before)
}

func TestRetryBeginsAtTheEarliestStepThatWasUndone(t *testing.T) {
	s := newShop(t, "ship", func(s *shop, ctx *tenure.Context) error {
		tenure.Undo(ctx, "pay", func(context.Context) error { return s.do("refund") })
		return s.steps(ctx, "load", "pay", "pack", "ship")
	})
	id := s.failed()
	Equal(t, s.next(""), "load pay pack ship refund")
	retry(s.Client, id, Object{"from_step": "pack"}).Refused(400, "invalid_request", `"pay"`, "undone")
	s.retried(id, "", "succeeded")
	Equal(t, s.next(""), "pay pack ship")
}

func TestRetryKeepsAFailureThatTheHandlerCaught(t *testing.T) {
	s := newShop(t, "card ship", func(s *shop, ctx *tenure.Context) error {
		if s.steps(ctx, "card") != nil {
			return s.steps(ctx, "invoice", "ship")
		}
		return s.steps(ctx, "ship")
	})
	id := s.failed()
	Equal(t, s.next(""), "card invoice ship")
	again := s.retried(id, "", "succeeded").Text("id")
	Equal(t, s.next(""), "ship")
	Equal(t, s.Do("GET /v1/runs/"+again+"/steps", nil).Each("items", "status"), []string{"failed", "succeeded", "succeeded", "succeeded"})
}

func TestRetryStartsAgainOnlyTheChildThatFailed(t *testing.T) {
	s := newShop(t, "right", func(_ *shop, ctx *tenure.Context) error {
		_, err := tenure.Children[any](ctx, "all", "part", []string{"one"})
		for _, key := range []string{"left", "right"} {
			if err == nil {
				_, err = tenure.Child[any](ctx, key, "part", key)
			}
		}
		return err
	})
	id := s.failed()
	Equal(t, s.next(""), "one left right")
	s.retried(id, "", "succeeded")
	Equal(t, s.next(""), "right")
	s.retried(id, "all", "succeeded")
	Equal(t, s.next(""), "one left right")
}

func TestRetryOfAFanOutStartsOnlyTheChildrenThatFailedOrHaveAnotherInput(t *testing.T) {
	s := newShop(t, "c e", func(_ *shop, ctx *tenure.Context) error {
		inputs := []string{"a", "b", "c", "d", "e", "f", "g"}
		if ctx.OriginID() != ctx.RunID() {
			inputs[1] = "B"
		}
		_, err := tenure.Children[any](ctx, "all", "part", inputs, tenure.Concurrency(1))
		return err
	})
	id := s.failed()
	Equal(t, s.next("e"), "a b c d e f g")
	Equal(t, s.Do("GET /v1/runs/"+id+"/steps?start=2&limit=1", nil).Each("items", "status"), []string{"failed"})
	second := s.retried(id, "", "failed").Text("id")
	Equal(t, s.next(""), "B c e")
	s.retried(second, "", "succeeded")
	Equal(t, s.next(""), "e")
	s.retried(second, "all", "succeeded")
	Equal(t, s.next(""), "a B c d e f g")
}

func TestRetryWaitsAgainForWhatTimedOutAndKeepsAnEventThatCame(t *testing.T) {
	s := newShop(t, "", func(_ *shop, ctx *tenure.Context) error {
		if _, err := tenure.WaitForEvent[any](ctx, "first", "go"); err != nil {
			return err
		}
		patience := time.Hour
		if ctx.OriginID() == ctx.RunID() {
			patience = time.Millisecond
		}
		_, err := tenure.WaitForEvent[any](ctx, "second", "go", tenure.Timeout(patience))
		return err
	})
	start := Object{"handler": "order", "key": "k", "event": Object{"name": "go"}}
	id := s.Ended(s.Do("POST /v1/runs", start).Want(202).Text("id"), "failed").Text("id")
	again := s.Reaches(retry(s.Client, id, Object{}).Want(202).Text("id"), "waiting")
	Equal(t, again.Each("waiting", "key"), []string{"second"})
	retry(s.Client, id, Object{}).Refused(409, "key_in_use", again.Text("id"))
	Equal(t, s.Do("POST /v1/runs", start).Want(202).Text("id"), again.Text("id"))
	Equal(t, s.Ended(again.Text("id"), "succeeded").Raw("continued_as"), "null")
}

func TestRetryCarriesAnAnswerOnlyForThoseWhoMayAnswer(t *testing.T) {
	s := newShop(t, "pay", func(s *shop, ctx *tenure.Context) error {
		if _, err := tenure.Ask[struct{}](ctx, "approve", "Pay?", tenure.OthersOnly()); err != nil {
			return err
		}
		return s.steps(ctx, "by "+tenure.AnsweredBy(ctx, "approve"), "pay")
	})
	answer := func(c Client, id string) Response {
		s.Reaches(id, "waiting")
		return c.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": "approve", "action": "accept"})
	}
	id, grace := s.Start("order", nil), s.As("acme", "grace", "run_answer")
	answer(grace, id).Want(202)
	s.Ended(id, "failed")
	Equal(t, s.next(""), "by grace pay")
	s.retried(id, "by grace", "succeeded")
	Equal(t, s.next(""), "by grace pay")

	again := retry(s.As("acme", "ops", "run_start", "run_read"), id, Object{}).Want(202).Text("id")
	// Another's retry does not let whoever started the first run approve it.
	answer(s.Client, again).Refused(403, "forbidden", "others only")
	answer(grace, again).Want(202)
	s.Ended(again, "succeeded")
	Equal(t, s.next(""), "pay")
}

func TestRetryIsRefusedWithItsReason(t *testing.T) {
	s := newShop(t, "pay", func(s *shop, ctx *tenure.Context) error { return s.steps(ctx, "pay") })
	id := s.failed()
	retry(s.As("acme", "x", "run_start"), id, Object{}).Refused(403, "forbidden", "run_read")
	retry(s.As("acme", "x", "run_read"), id, Object{}).Refused(403, "forbidden", "run_start")
	retry(s.As("other", "x", "*"), id, Object{}).Refused(404, "not_found")
	retry(s.Client, id, Object{"from_step": "absent"}).Refused(400, "invalid_request", "absent")
	retry(s.Client, id, Object{"handler_version": 2}).Refused(404, "not_found")
	s.Do("PUT /v1/handlers/order", Object{"version": 2, "input_schema": Object{"type": "object"}}).Want(200)
	retry(s.Client, id, Object{"handler_version": 2}).Refused(400, "invalid_request", "input")
	s.Do("PUT /v1/handlers/order", Object{"version": 3}).Want(200)
	open := retry(s.Client, id, Object{"handler_version": 3}).Want(202)
	Equal(t, open.Raw("handler_version"), "3")
	retry(s.Client, open.Text("id"), Object{}).Refused(409, "run_open")
	Equal(t, s.Do("GET /v1/handlers/order", nil).Raw("backlog"), "1")
}
