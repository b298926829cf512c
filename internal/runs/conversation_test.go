package runs_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/runs"
	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func message(handler, key string, payload any) Object {
	return Object{"handler": handler, "key": key, "event": Object{"name": "say", "payload": payload}}
}

// together sends the numbers up to n as messages, all at once and to the frontends in turn.
func together(frontends []Client, handler, key string, n int) []Response {
	answers, errs := make([]Response, n), make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			answers[i], errs[i] = frontends[i%len(frontends)].Try("POST /v1/runs", message(handler, key, i))
		})
	}
	all.Wait()
	Check(frontends[0].T, errors.Join(errs...))
	return answers
}

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func TestRacingFirstMessagesMakeOneRunThatSeesThemAll(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("chat", tenure.Options{}, func(ctx *tenure.Context, _ any) (heard []int, err error) {
		for n := 0; len(heard) < 12 && err == nil; heard = append(heard, n) {
			n, err = tenure.WaitForEvent[int](ctx, fmt.Sprint(len(heard)), "say")
		}
		return slices.Sorted(slices.Values(heard)), err
	}))
	frontends := []Client{s.Client, s.Frontend()}
	for _, key := range []string{"a", "b", "' OR ''='"} {
		answers, started := together(frontends, "chat", key, 12), 0
		id := answers[0].Want(202).Text("id")
		for _, answer := range answers {
			if Equal(t, answer.Want(202).Text("id"), id); answer.Raw("joined") == "false" {
				started++
			}
		}
		var heard []int
		s.Ended(id, "succeeded").Decode("result", &heard)
		Equal(t, []any{started, heard, s.Run(id).Raw("continued_as")}, []any{1, upTo(12), "null"})
	}
	Equal(t, len(s.Do("GET /v1/runs?key=a", nil).Each("items", "id")), 1)
}

// Each run takes one message and ends, so most messages race an end.
func TestMessageThatRacesItsRunsEndIsHeardOnceOrNamed(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("once", tenure.Options{}, func(ctx *tenure.Context, _ any) (int, error) {
		n, err := tenure.WaitForEvent[int](ctx, "say", "say")
		if err == nil && ctx.RunID()[len(ctx.RunID())-1]%8 == 0 {
			err = tenure.Permanent("unlucky", fmt.Errorf("%d", n))
		}
		return n, err
	}))
	frontends := []Client{s.Client, s.Frontend()}
	const rounds, senders = 10, 4
	for range rounds {
		for _, answer := range together(frontends, "once", "k", senders) {
			answer.Want(202)
		}
	}
	Eventually(t, "every run has ended", func() bool { return count(s, `SELECT count(*) FROM runs WHERE ended_at IS NULL`) == 0 })
	var all []runs.RunSummary
	s.Do("GET /v1/runs?key=k&limit=500", nil).Decode("items", &all)
	named := 0
	for _, run := range all {
		unread := strings.Count(s.History(run.ID), "event_unread")
		if named += unread; run.Status == "succeeded" {
			Equal(t, unread, 0)
		} else {
			Equal(t, []any{run.Error.Code, run.ContinuedAs}, []any{"unlucky", (*string)(nil)})
		}
	}
	Equal(t, len(all)+named, rounds*senders)
}

func TestUnreadEventsGoToOneSuccessorOrAreNamed(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	start := message("manual", "k", "unread")
	start["input"], start["tags"] = "first", []string{"vip"}
	id := s.Do("POST /v1/runs", start).Want(202).Text("id")
	s.Finish(s.LeaseWithJournal("manual").Response)
	next := s.Run(s.Run(id).Text("continued_as"))
	Equal(t, []string{next.Text("key"), next.Text("input"), next.Raw("tags")}, []string{"k", "first", `["vip"]`})
	Equal(t, s.History(id), "created event attempt_started continued ended")

	// A successor that does not read it either is the last.
	s.Finish(s.LeaseWithJournal("manual").Response)
	Equal(t, s.History(next.Text("id")), "created event attempt_started event_unread ended")

	id = s.Do("POST /v1/runs", start, "Idempotency-Key", "1").Want(202).Text("id")
	for range 2 {
		joined := s.Do("POST /v1/runs", message("manual", "k", "more"), "Idempotency-Key", "2").Want(202)
		Equal(t, []string{joined.Text("id"), joined.Raw("joined")}, []string{id, "true"})
	}
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	history := s.Do("GET /v1/runs/"+id+"/history", nil)
	Equal(t, s.History(id), "created event event cancel_requested event_unread event_unread ended")
	Equal(t, []string{history.Raw("items.4.event_seq"), history.Text("items.4.name")}, []string{"2", "say"})
}

func TestJoiningNeedsTheRightToSignalAndShowsNoMoreThanAReadWould(t *testing.T) {
	t.Parallel()
	s := New(t)
	id := s.Do("POST /v1/runs", Object{"handler": "echo", "key": "k", "input": "a secret"}).Want(202).Text("id")
	s.As("acme", "bob", "run_start").Do("POST /v1/runs", message("echo", "k", 1)).Refused(403, "forbidden", "run_signal")
	joined := s.As("acme", "bob", "run_start", "run_signal").Do("POST /v1/runs", message("echo", "k", 1)).Want(202)
	Equal(t, []string{joined.Text("id"), joined.Raw("input"), joined.Raw("redacted")}, []string{id, "null", "true"})
	Equal(t, s.As("other", "admin", "*").Do("POST /v1/runs", message("echo", "k", 1)).Want(202).Raw("joined"), "false")
	Equal(t, s.Do("POST /v1/runs?namespace=b", message("echo", "k", 1)).Want(202).Raw("joined"), "false")
	for _, key := range []string{"", "nul\x00", strings.Repeat("k", 257)} {
		s.Do("POST /v1/runs", message("echo", key, 1)).Refused(400, "invalid_request", "key")
	}

	Equal(t, s.Tool("tenure_start_run_v1", message("echo", "k", 1)).Raw("result.structuredContent.joined"), "true")
	s.Settings.MCPAllow = nil
	Contains(t, s.Frontend().Tool("tenure_start_run_v1", message("echo", "k", 1)).Text("result.structuredContent.detail"), "--mcp-allow")
}

// relay continues itself until its input is 0, and then asks a question.
var relay = tenure.NewHandler("relay", tenure.Options{MCP: true}, func(ctx *tenure.Context, in struct {
	Left int `json:"left"`
},
) (string, error) {
	_, err := tenure.Step(ctx, "spend", func(ctx context.Context) (any, error) { return nil, tenure.Usage(ctx, map[string]float64{"legs": 1}) })
	if err == nil && in.Left > 0 {
		err = tenure.ContinueAs(ctx, Object{"left": in.Left - 1})
	}
	if err != nil {
		return "", err
	}
	said, err := tenure.Ask[struct {
		Word string `json:"word"`
	}](ctx, "last", "The last word?")
	return said.Word, err
})

func TestParentsTasksTokensAndCancelsFollowARunThatContinues(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(relay, tenure.NewHandler("parent", tenure.Options{}, func(ctx *tenure.Context, _ any) (string, error) {
		return tenure.Child[string](ctx, "c", "relay", Object{"left": 2})
	}))
	asking := func(c Client, id string) string {
		run := c.Do("GET /v1/runs/"+id+"?latest=true&until=question&wait_seconds=60", nil).Want(200)
		Equal(t, run.Text("waiting.0.key"), "last")
		return run.Text("id")
	}
	firstChild := func(parent string) string { return s.Reaches(parent, "waiting").Text("waiting.0.child.run_id") }

	parent := s.Start("parent", nil)
	first := firstChild(parent)
	page := tokenFor(s.Client, first, "follow", "answer")
	last := asking(page, first)
	tokenFor(s.Client, last, "follow").Do("GET /v1/runs/"+first, nil).Refused(403, "forbidden")
	answer(page, last, "last", Object{"word": "done"}).Want(202)
	run := s.Ended(parent, "succeeded")
	Equal(t, []string{run.Text("result"), run.Raw("usage")}, []string{"done", `{"legs":3}`})

	parent = s.Start("parent", nil)
	last = asking(s.Client, firstChild(parent))
	s.Do("POST /v1/runs/"+parent+"/cancel", nil).Want(202)
	s.Ended(last, "cancelled")

	first = s.Start("relay", Object{"left": 1})
	last = asking(s.Client, first)
	Equal(t, raise(s.Client, first, 1).Want(202).Text("run_id"), last)
	Equal(t, s.Do("POST /v1/runs/"+first+"/cancel", nil).Want(202).Text("id"), last)
	s.Ended(last, "cancelled")

	task := s.Tool("relay_v1", Object{"left": 2}).Text("result.taskId")
	Equal(t, s.Task(task, "input_required").Text("result.taskId"), task)
	s.Elicited(task, "last", Object{"word": "over"}).Want(200)
	Contains(t, s.Task(task, "completed").Raw("result.result"), "over")
}
