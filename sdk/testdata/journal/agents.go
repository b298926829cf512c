package main

import (
	"context"
	"errors"
	"strings"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

func agentScenarios() map[string]scenario {
	return map[string]scenario{
		"stream_is_written_once":                   {handler: streamWrittenOnce},
		"stream_is_live":                           {handler: liveStream},
		"stream_resets_a_retried_step":             {handler: streamOfRetriedStep},
		"stream_resets_after_a_wait_inside":        {handler: streamWithAWaitInside},
		"stream_follows_a_retry_down_another_path": {handler: streamDownAnotherPath},
		"stream_ignores_a_try_that_timed_out":      {handler: streamOfLateTry},
		"stream_refuses_a_large_chunk":             {handler: largeChunk},
		"usage_counts_every_try_once":              {handler: usageOfEveryTry},
		"answered_by_another":                      {handler: answeredByAnother},
		"retry_asks_again_and_repeats_no_step":     {handler: retried},
		"continue_as":                              {handler: continueAs},
		"message_in_the_last_step":                 {handler: messageInLastStep},
		"message_after_the_race_is_lost":           {handler: messageAfterTheRace},
	}
}

func (r run) do(key string, fn func(context.Context) error) error {
	return errorOf(tenure.Step(r.Context, key, func(ctx context.Context) (any, error) { return nil, fn(ctx) }))
}

func (r run) write(chunks ...any) {
	for _, chunk := range chunks {
		_ = tenure.Write(r, chunk)
	}
}

func streamWrittenOnce(r run) (any, error) {
	r.write("hello")
	err := r.do("a", func(ctx context.Context) error {
		r.write("one")
		written := make(chan error)
		go func() { written <- tenure.WriteTo(ctx, "data", map[string]int{"n": 2}) }()
		return <-written
	})
	r.write("between")
	defer r.write("bye")
	return "ok", errors.Join(err, r.replay())
}

func liveStream(r run) (any, error) {
	return "ok", r.do("model", func(ctx context.Context) error {
		for i := range 2500 {
			r.write(i)
		}
		return errors.Join(r.await(ctx, "go"), tenure.Write(ctx, 2500))
	})
}

func streamOfRetriedStep(r run) (any, error) {
	return "ok", r.retrying(2).do("model", func(context.Context) error {
		call := r.note("model")
		if call != 2 {
			r.write(call)
		}
		if call <= 2 {
			return errDown
		}
		return nil
	})
}

func streamWithAWaitInside(r run) (any, error) {
	return "ok", r.do("outer", func(context.Context) error {
		r.write("x")
		return r.replay()
	})
}

func streamDownAnotherPath(r run) (any, error) {
	r.write("start")
	if _, err := r.step("flaky", 1); err != nil {
		r.write("sorry", "over")
		return nil, err
	}
	r.write("done", "over")
	return "ok", nil
}

func streamOfLateTry(r run) (any, error) {
	return "ok", r.in(r.retrying(2).WithOptions(tenure.StepOptions{Timeout: 2 * time.Second})).do("model", func(ctx context.Context) error {
		if r.note("model") > 1 {
			return errors.Join(r.await(ctx, "late"), tenure.Write(ctx, "fresh"))
		}
		for r.count("model") < 2 {
			time.Sleep(20 * time.Millisecond)
		}
		defer r.note("late")
		return tenure.Write(ctx, "late")
	})
}

func largeChunk(r run) (any, error) {
	err := r.do("model", func(context.Context) error {
		r.write("small", strings.Repeat("x", 300_000))
		return nil
	})
	return nil, errors.Join(err, r.replay())
}

func usageOfEveryTry(r run) (any, error) {
	_ = tenure.Usage(r, map[string]float64{"usd": 0.1})
	err := r.do("model", func(ctx context.Context) error {
		if _ = tenure.Usage(ctx, map[string]float64{"tokens": 10, "usd": 0.1}); r.note("model") == 1 {
			return errDown
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return "ok", errors.Join(errorOf(tenure.Child[any](r.Context, "c", "spend", 5)), r.replay())
}

func answeredByAnother(r run) (any, error) {
	_, err := tenure.Ask[struct {
		OK bool `json:"ok"`
	}](r.Context, "approve", "Go on?", tenure.OthersOnly())
	return tenure.AnsweredBy(r.Context, "approve"), errors.Join(err, r.replay())
}

func retried(r run) (any, error) {
	err := errorOf(r.step("a", 0))
	if err == nil {
		err = errorOf(tenure.Ask[struct {
			OK bool `json:"ok"`
		}](r.Context, "approve", "Go on?", tenure.Assignee("finance")))
	}
	if err == nil {
		err = errorOf(r.step("b", 0))
	}
	if err == nil && r.OriginID() == r.RunID() {
		err = tenure.Permanent("broken", errDown)
	}
	return tenure.AnsweredBy(r.Context, "approve"), err
}

func continueAs(r run) (any, error) {
	if _, err := r.step("turn", 0); err != nil {
		return nil, err
	}
	if said, err := r.event("say", "say"); err != nil || said == "stop" {
		return r.count("turn"), err
	}
	_ = tenure.ContinueAs(r.Context, map[string]string{"log": r.log})
	_, _ = r.step("after", 0)
	return "ignored", nil
}

func messageInLastStep(r run) (any, error) {
	said, err := tenure.WaitForEvent[string](r.Context, "say", "say")
	if err != nil {
		return nil, err
	}
	return said, r.do("reply", func(ctx context.Context) error {
		r.note(said)
		return r.await(ctx, "go")
	})
}

func messageAfterTheRace(r run) (any, error) {
	return tenure.Race(r.Context,
		func(ctx *tenure.Context) (any, error) { return r.in(ctx).event("say", "say") },
		func(ctx *tenure.Context) (any, error) { return r.in(ctx).event("idle", "idle") })
}
