package sdk_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func TestGoClientSteersARun(t *testing.T) {
	t.Parallel()
	s, ctx := NewWorking(t), t.Context()
	type form struct {
		OK bool `json:"ok"`
	}
	s.Serve(tenure.NewHandler("steered", tenure.Options{}, func(ctx *tenure.Context, name string) ([]any, error) {
		said, err := tenure.WaitForEvent[string](ctx, "say", "say")
		if err == nil {
			err = errors.Join(tenure.Write(ctx, name), tenure.WriteTo(ctx, "heard", said), tenure.Usage(ctx, map[string]float64{"usd": 0.5}))
		}
		first, second := tenure.NewQuestion[form]("first", "One?"), tenure.NewQuestion[form]("second", "Two?")
		if err := errors.Join(err, tenure.AskAll(ctx, first, second)); err != nil {
			return nil, err
		}
		answer, _ := first.Answer()
		_, err = second.Answer()
		return []any{answer.OK, errors.Is(err, tenure.ErrDeclined)}, nil
	}))
	connect := func(key string) *tenure.Client {
		client, err := tenure.NewClient(tenure.ClientOptions{URL: s.URL, APIKey: key})
		Check(t, err)
		return client
	}
	must := func(run tenure.Run, err error) tenure.Run {
		t.Helper()
		Check(t, err)
		return run
	}
	client := connect(s.Key)
	options := tenure.StartOptions{Tags: []string{"go"}, IdempotencyKey: "once", Timeout: time.Hour}
	run := must(client.Start(ctx, "steered", "<ann>", options))
	Equal(t, must(client.Start(ctx, "steered", "<ann>", options)).ID, run.ID)

	secret, err := client.CreateToken(ctx, run.ID, time.Hour, "follow", "signal", "answer")
	Check(t, err)
	page := connect(secret)
	Check(t, page.Signal(ctx, run.ID, "say", "hello"))
	questions := must(page.WaitForQuestion(ctx, run.ID)).Questions
	Equal(t, []string{questions[0].ID, questions[0].Message}, []string{"first", "One?"})
	Check(t, page.Answer(ctx, run.ID, "first", form{true}))
	Eventually(t, "the second question is open", func() bool { return len(must(page.Get(ctx, run.ID)).Questions) == 1 })
	Check(t, page.Decline(ctx, run.ID, "second"))
	for follow, want := range map[tenure.FollowOptions]string{{}: `"<ann>""hello"`, {Stream: "text"}: `"<ann>"`, {After: "1"}: `"hello"`} {
		text := ""
		for event, err := range page.FollowStream(ctx, run.ID, follow) {
			Check(t, err)
			text += string(event.Data)
		}
		Equal(t, text, want)
	}
	run = must(client.Wait(ctx, run.ID))
	Equal(t, []any{run.Status, string(run.Result), run.Usage["usd"], run.Tags}, []any{"succeeded", "[true,true]", 0.5, []string{"go"}})

	_, err = page.Cancel(ctx, run.ID)
	refusal, _ := errors.AsType[*tenure.APIError](err)
	Equal(t, []any{refusal.Status, refusal.Code}, []any{403, "forbidden"})
	later := must(client.Start(ctx, "steered", "", tenure.StartOptions{StartAt: time.Now().Add(time.Hour)}))
	Equal(t, must(client.Cancel(ctx, later.ID)).Status, "cancelled")
	var failures []error
	for _, err := range client.FollowStream(ctx, "run_unknown", tenure.FollowOptions{}) {
		failures = append(failures, err)
	}
	Contains(t, errors.Join(failures...).Error(), "not_found")
}
