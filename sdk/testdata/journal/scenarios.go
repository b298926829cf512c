package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	tenure "github.com/tenure/tenure/sdk/go"
)

func scenarios() map[string]scenario {
	once, twice := tenure.Options{MaxAttempts: 1}, tenure.Options{MaxAttempts: 2}
	return map[string]scenario{
		"caught_failure":                      {handler: caughtFailure},
		"failure_keeps_its_class":             {handler: failureKeepsItsClass},
		"uncaught_failure_is_retried":         {handler: uncaughtFailure},
		"failure_beside_a_sibling_is_retried": {handler: failureBesideASibling},
		"many_failures_use_one_attempt":       {handler: manyFailures},
		"cleanup_then_raise":                  {handler: cleanupThenRaise},
		"fallback_that_fails_is_retried":      {handler: func(r run) (any, error) { return r.pay(1) }},
		"no_step_begins_after_a_raise":        {once, noStepAfterARaise},
		"error_has_stack_and_causes":          {once, errorWithCauses},
		"exit_fails_one_run":                  {once, panicInABranch},
		"race_of_steps":                       {handler: raceOfSteps},
		"race_outlives_a_new_step":            {handler: raceAfterANewStep},
		"race_of_timer_and_event":             {handler: raceOfTimerAndEvent},
		"race_of_failure_and_event":           {handler: raceOfFailureAndEvent},
		"renamed_step_is_passed_over":         {handler: renamedStep},
		"three_questions":                     {handler: threeQuestions},
		"reminder_beside_a_question":          {handler: reminder},
		"answer_reaches_a_running_run":        {handler: answerWhileRunning},
		"closed_wait_takes_no_event":          {handler: closedWait},
		"closed_wait_gives_its_event_back":    {handler: eventGivenBack},
		"returning_cancels_a_child":           {handler: returningCancelsAChild},
		"ticking_resets_no_attempts":          {handler: ticking},
		"wait_starts_the_count_again":         {twice, waitRestartsAttempts},
		"short_waits_keep_the_lease":          {handler: shortWaits},
		"durations_use_the_servers_clock":     {handler: func(r run) (any, error) { return nil, tenure.Sleep(r.Context, "hour", time.Hour) }},
		"throttle_spaces_branches":            {handler: throttledBranches},
		"throttle_spends_its_cost_once":       {handler: costlyThrottle},
		"outage_costs_no_lease":               {tenure.Options{MaxAttempts: 1, Lease: 10 * time.Second}, stepInAnOutage},
		"failure_fires_a_trigger":             {handler: func(run) (any, error) { return nil, tenure.Permanent("watched", errDown) }},
		"replay_fetches_only_what_is_new":     {handler: threeRounds},
		"wait_inside_a_step":                  {handler: waitInsideAStep},
		"step_retry":                          {once, stepRetry},
		"step_retry_is_counted_durably":       {tenure.Options{StepRetry: tenure.Retry{Attempts: 2, InitialBackoff: 4 * time.Second}}, givesUp},
		"step_timeout":                        {handler: stepTimeout},
		"retry_after_on_a_step":               {handler: func(r run) (any, error) { return nil, r.retrying(2).limited(time.Hour, always) }},
		"retry_after_on_a_run":                {handler: func(r run) (any, error) { return r.Attempt(), r.limited(1500*time.Millisecond, 1) }},
		"undo_on_failure":                     {twice, undoOnFailure},
		"undo_on_cancel":                      {handler: undoOnCancel},
		"undo_on_timeout":                     {handler: func(r run) (any, error) { return nil, errors.Join(r.undoable("a"), errorOf(r.event("go", "go"))) }},
		"no_undo_on_success":                  {handler: func(r run) (any, error) { return "ok", r.undoable("a") }},
		"wait_for_any":                        {handler: waitForAny},
		"take_events":                         {handler: takeEvents},
		"children":                            {handler: children},
		"children_with_a_failure":             {handler: childrenWithAFailure},
		"gathered_children_take_turns":        {handler: gatheredChildren},
	}
}

func (r run) pay(invoiceFailures int) (string, error) {
	how, err := r.step("card", 1)
	if errors.Is(err, errDown) {
		return r.step("invoice", invoiceFailures)
	}
	return how, err
}

func caughtFailure(r run) (any, error) {
	how, err := r.pay(0)
	if err != nil {
		return nil, err
	}
	return how, r.replay()
}

type declined struct {
	Why    string
	Reason int
}

func (d *declined) Error() string { return d.Why }

func failureKeepsItsClass(r run) (any, error) {
	_, err := tenure.Step(r.Context, "card", func(context.Context) (any, error) {
		r.note("card")
		return nil, fmt.Errorf("charging: %w", &declined{"no funds", 51})
	})
	if d, ok := errors.AsType[*declined](err); ok {
		return fmt.Sprint(d, " ", d.Reason), r.replay()
	}
	return nil, err
}

func uncaughtFailure(r run) (any, error) {
	if _, err := r.step("a", 0); err != nil {
		return nil, err
	}
	return r.Attempt(), errorOf(r.step("flaky", 2))
}

func failureBesideASibling(r run) (any, error) {
	return "ok", both(func() error {
		_, err := r.step("flaky", 1)
		if errors.Is(err, errDown) {
			r.note("failed")
		}
		return err
	}, func() error {
		return errors.Join(errorOf(r.awaiting("b", "failed")), errorOf(r.step("c", 0)))
	})
}

func manyFailures(r run) (any, error) {
	return r.Attempt(), errorOf(join(5, func(i int) (string, error) { return r.step(fmt.Sprint("s", i), 1) }))
}

func cleanupThenRaise(r run) (any, error) {
	if _, err := r.step("charge", 0); err != nil {
		return nil, err
	}
	_, err := tenure.Step(r.Context, "ship", func(context.Context) (any, error) {
		if r.note("ship") == 1 {
			return nil, errors.New("no courier")
		}
		return nil, nil
	})
	if err != nil {
		return nil, errors.Join(err, errorOf(r.step("refund", 0)))
	}
	return "shipped", nil
}

func noStepAfterARaise(r run) (any, error) {
	go func() {
		_, _ = tenure.Step(r.Context, "slow", func(ctx context.Context) (int, error) {
			r.note("began")
			err := r.await(ctx, "go")
			return r.note("ended"), err
		})
		_, _ = r.step("next", 0)
	}()
	if err := r.await(r, "began"); err != nil {
		return nil, err
	}
	r.note("raising")
	return nil, errors.New("the handler gives up")
}

func errorWithCauses(r run) (any, error) {
	return tenure.Step(r.Context, "lookup", func(context.Context) (any, error) {
		return nil, fmt.Errorf("lookup failed: %w", errors.Join(errors.New("no such customer"), errors.New("over quota")))
	})
}

func panicInABranch(r run) (any, error) {
	return tenure.Race(r.Context, func(ctx *tenure.Context) (any, error) {
		_, _ = tenure.Step(ctx, "cli", func(context.Context) (any, error) { panic("in a step") })
		panic("in a branch")
	})
}

func raceOfSteps(r run) (any, error) {
	winner, err := tenure.Race(r.Context,
		// It ignores that it has lost, so both steps are in the journal.
		func(*tenure.Context) (string, error) { return r.awaiting("slow", "fast") },
		func(ctx *tenure.Context) (string, error) {
			return tenure.Step(ctx, "fast", func(context.Context) (string, error) { return "fast", nil })
		})
	if err != nil {
		return nil, err
	}
	r.note(winner)
	return winner, errorOf(r.event("go", "go"))
}

func raceAfterANewStep(r run) (any, error) {
	if r.count("deployed") > 0 {
		if _, err := r.step("new", 0); err != nil {
			return nil, err
		}
	}
	return raceOfSteps(r)
}

func raceOfTimerAndEvent(r run) (any, error) {
	return tenure.Race(r.Context,
		func(ctx *tenure.Context) (string, error) { return "late", tenure.Sleep(ctx, "limit", time.Hour) },
		func(ctx *tenure.Context) (string, error) { return "paid", errorOf(r.in(ctx).event("paid", "paid")) })
}

func raceOfFailureAndEvent(r run) (any, error) {
	winner, err := tenure.Race(r.Context,
		func(ctx *tenure.Context) (string, error) {
			value, err := r.in(ctx).step("flaky", 1)
			if errors.Is(err, errDown) {
				return "failed", nil
			}
			return value, err
		},
		// Its wait stays open, so the event is in the journal too.
		func(*tenure.Context) (string, error) { return "event", errorOf(r.event("go", "go")) })
	if err != nil {
		return nil, err
	}
	return winner, errorOf(r.event("done", "done"))
}

func renamedStep(r run) (any, error) {
	deployed, first := r.count("deployed") > 0, "old"
	if deployed {
		first = "new"
	}
	last, err := r.steps(first, "b")
	if err == nil {
		_, err = r.event("go", "go")
	}
	if err == nil && deployed {
		return r.step("old", 0)
	}
	return last, err
}

func (r run) ask(key string) (bool, error) {
	answer, err := tenure.Ask[struct {
		OK bool `json:"ok"`
	}](r.Context, key, "Is it good?")
	return answer.OK, err
}

func threeQuestions(r run) (any, error) {
	return join(3, func(i int) (bool, error) {
		_, err := tenure.Step(r.Context, fmt.Sprint("draft-", i), func(ctx context.Context) (int, error) {
			if i == 0 {
				return i, nil
			}
			return i, r.await(ctx, "go")
		})
		if err != nil {
			return false, err
		}
		return r.ask(fmt.Sprint("ok-", i))
	})
}

func reminder(r run) (any, error) {
	var ok bool
	err := both(func() (err error) {
		ok, err = r.ask("ok")
		return err
	}, func() error {
		return errors.Join(tenure.Sleep(r.Context, "later", 1500*time.Millisecond), errorOf(r.step("remind", 0)))
	})
	return ok, err
}

func answerWhileRunning(r run) (any, error) {
	return "ok", both(func() error { return errorOf(r.awaiting("long", "answered")) }, func() error {
		if _, err := r.ask("ok"); err != nil {
			return err
		}
		return errorOf(tenure.Step(r.Context, "tell", func(context.Context) (int, error) { return r.note("answered"), nil }))
	})
}

func closedWait(r run) (any, error) {
	_, err := tenure.Race(r.Context,
		func(ctx *tenure.Context) (any, error) { return r.in(ctx).event("first", "paid") },
		func(ctx *tenure.Context) (any, error) { return nil, tenure.Sleep(ctx, "limit", 50*time.Millisecond) })
	if err = errors.Join(err, errorOf(r.event("go", "go"))); err != nil {
		return nil, err
	}
	return r.event("second", "paid")
}

func eventGivenBack(r run) (any, error) {
	winner, err := tenure.Race(r.Context,
		func(ctx *tenure.Context) (any, error) { return r.in(ctx).event("a", "a") },
		func(ctx *tenure.Context) (any, error) { return r.in(ctx).event("b", "b") })
	if err != nil {
		return nil, err
	}
	again, err := r.event("again", "b")
	return []any{winner, again}, err
}

func returningCancelsAChild(r run) (any, error) {
	go func() { _, _ = tenure.Child[any](r.Context, "stuck", "nobody", nil) }()
	return "ok", errorOf(r.event("go", "go"))
}

func ticking(r run) (any, error) {
	group, inner := errgroup.WithContext(r)
	ctx := r.WithContext(inner)
	group.Go(func() (err error) {
		for i := 0; err == nil; i++ {
			err = tenure.Sleep(ctx, fmt.Sprint("tick-", i), 10*time.Millisecond)
		}
		return err
	})
	group.Go(func() error {
		return errorOf(tenure.Step(ctx, "broken", func(context.Context) (any, error) {
			r.note("broken")
			time.Sleep(200 * time.Millisecond)
			return nil, errDown
		}))
	})
	return nil, group.Wait()
}

func waitRestartsAttempts(r run) (any, error) {
	_, err := r.step("before", 1)
	if err == nil {
		err = tenure.Sleep(r.Context, "nap", 10*time.Millisecond)
	}
	if err == nil {
		_, err = r.step("after", 1)
	}
	return r.Attempt(), err
}

func shortWaits(r run) (any, error) {
	r.note("pass")
	if _, err := r.awaiting("ready", "go"); err != nil {
		return nil, err
	}
	payload, err := r.event("there", "there")
	return payload, errors.Join(err, tenure.Sleep(r.Context, "nap", 400*time.Millisecond))
}

func threeRounds(r run) (any, error) {
	total := 0
	for round := range 3 {
		for i := range 10 {
			text, err := tenure.Step(r.Context, fmt.Sprint("s-", round, "-", i), func(context.Context) (string, error) { return strings.Repeat("x", 10_000), nil })
			if err != nil {
				return nil, err
			}
			total += len(text)
		}
		if _, err := r.event(fmt.Sprint("go-", round), "go"); err != nil {
			return nil, err
		}
	}
	return total, nil
}

func waitInsideAStep(r run) (any, error) {
	payload, err := tenure.Step(r.Context, "outer", func(context.Context) (any, error) {
		r.note("outer")
		return r.event("inner", "go")
	})
	return payload, errors.Join(err, r.replay())
}

func (r run) retrying(tries int) run {
	return r.in(r.WithOptions(tenure.StepOptions{Retry: tenure.Retry{Attempts: tries, InitialBackoff: 10 * time.Millisecond}}))
}

func stepRetry(r run) (any, error) {
	_, err := r.retrying(4).step("a", 3)
	if err == nil {
		_, err = r.retrying(4).step("b", 3)
	}
	return r.Attempt(), err
}

func givesUp(r run) (any, error) {
	_, err := r.step("broken", always)
	if errors.Is(err, errDown) {
		return "gave up", nil
	}
	return nil, err
}

func stepTimeout(r run) (any, error) {
	_, err := r.in(r.WithOptions(tenure.StepOptions{Timeout: 50 * time.Millisecond})).awaiting("hang", "never")
	if errors.Is(err, tenure.ErrStepTimeout) {
		return "timed out", r.replay()
	}
	return nil, err
}

func (r run) limited(pause time.Duration, failures int) error {
	return errorOf(tenure.Step(r.Context, "limited", func(context.Context) (any, error) {
		if r.note("limited") <= failures {
			return nil, tenure.RetryAfter(pause, errors.New("429"))
		}
		return nil, nil
	}))
}

func (r run) undo(key string, err error) {
	tenure.Undo(r.Context, key, func(context.Context) error {
		r.note("undo-" + key)
		return err
	})
}

func (r run) undoable(key string) error {
	_, err := r.step(key, 0)
	r.undo(key, nil)
	return err
}

func undoOnFailure(r run) (any, error) {
	if err := errors.Join(r.undoable("a"), r.undoable("b")); err != nil {
		return nil, err
	}
	r.undo("c", nil)
	return tenure.Step(r.Context, "c", func(context.Context) (int, error) { return r.note("c"), errors.New("no seats") })
}

func undoOnCancel(r run) (any, error) {
	err := errors.Join(r.undoable("a"), errorOf(r.step("b", 0)))
	r.retrying(2).undo("b", errDown)
	if err = errors.Join(err, errorOf(r.event("go", "go"))); err != nil {
		return nil, err
	}
	return r.step("c", 0)
}

func waitForAny(r run) (any, error) {
	_, err := r.event("go", "go")
	var pairs [][]any
	for _, key := range []string{"one", "two"} {
		name, payload, failed := tenure.WaitForAny[int](r.Context, key, []string{"a", "b"})
		pairs, err = append(pairs, []any{name, payload}), errors.Join(err, failed)
	}
	return pairs, err
}

func takeEvents(r run) (any, error) {
	_, err := r.event("go", "go")
	var lists [][]int
	for _, key := range []string{"first", "second"} {
		payloads, failed := tenure.TakeEvents[int](r.Context, key, "note")
		lists, err = append(lists, payloads), errors.Join(err, failed)
	}
	return lists, errors.Join(err, r.replay())
}

func children(r run) (any, error) {
	some, err := tenure.Children[int](r.Context, "fan", "double", []int{0, 1, 2, 3, 4, 5, 6}, tenure.Concurrency(2))
	if err != nil {
		return nil, err
	}
	none, err := tenure.Children[int](r.Context, "none", "double", []int{})
	return [][]int{some, none}, err
}

func childrenWithAFailure(r run) (any, error) {
	_, err := tenure.Children[int](r.Context, "fan", "double", []int{1, -1, 2})
	if failed, ok := errors.AsType[*tenure.ChildError](err); ok {
		return failed.Code, nil
	}
	return nil, err
}

func gatheredChildren(r run) (any, error) {
	doubled, err := join(105, func(i int) (int, error) { return tenure.Child[int](r.Context, fmt.Sprint("c", i), "double", i) })
	sum := 0
	for _, n := range doubled {
		sum += n
	}
	return sum, err
}

func throttledBranches(r run) (any, error) {
	quick := tenure.Rate{Name: "quick", Limit: 5, Per: 2 * time.Second}
	_, err := join(3, func(i int) (string, error) {
		if err := tenure.Throttle(r.Context, fmt.Sprint("t", i), quick, 1); err != nil {
			return "", err
		}
		return r.step(fmt.Sprint("s", i), 0)
	})
	return "ok", err
}

func costlyThrottle(r run) (any, error) {
	slow := tenure.Rate{Name: "slow", Limit: 60, Per: 2 * time.Hour}
	return nil, errors.Join(tenure.Throttle(r.Context, "first", slow, 30), r.replay(), tenure.Throttle(r.Context, "second", slow, 1))
}

func stepInAnOutage(r run) (any, error) {
	r.note("pass")
	return "ok", errorOf(r.awaiting("pay", "go"))
}
