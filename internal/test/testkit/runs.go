package testkit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Start starts a run and returns its id. An input that is a string is JSON text.
func (c Client) Start(handler string, input any) string {
	c.T.Helper()
	if text, ok := input.(string); ok {
		return c.Do("POST /v1/runs", `{"handler":"`+handler+`","input":`+text+`}`).Want(202).Text("id")
	}
	return c.Do("POST /v1/runs", Object{"handler": handler, "input": input}).Want(202).Text("id")
}

// Run reads a run as it stands.
func (c Client) Run(id string) Response {
	c.T.Helper()
	return c.Do("GET /v1/runs/"+id, nil).Want(200)
}

// Ended waits for a run's end, and stops the test unless it ended with that status.
func (c Client) Ended(id, status string) (run Response) {
	c.T.Helper()
	Eventually(c.T, "the run ends", func() bool {
		run = c.Do("GET /v1/runs/"+id+"?wait_seconds=60", nil).Want(200)
		return run.Raw("ended_at") != "null"
	})
	if run.Text("status") != status {
		c.T.Fatalf("the run is not %s: %.2000s", status, run.Body)
	}
	return run
}

// Reaches waits until an open run has that status.
func (c Client) Reaches(id, status string) (run Response) {
	c.T.Helper()
	Eventually(c.T, "the run is "+status, func() bool {
		run = c.Run(id)
		if run.Text("status") != status && run.Raw("ended_at") != "null" {
			c.T.Fatalf("the run ended before it was %s: %.2000s", status, run.Body)
		}
		return run.Text("status") == status
	})
	return run
}

// History returns the types of a run's entries, with spaces between.
func (c Client) History(id string) string {
	c.T.Helper()
	return strings.Join(c.Do("GET /v1/runs/"+id+"/history?limit=500", nil).Want(200).Each("items", "type"), " ")
}

// Stream returns a run's events so far: a chunk as "STREAM STEP DATA", with - for no step, and a reset as "reset STEP".
func (c Client) Stream(id string) (events []string) {
	c.T.Helper()
	for cursor := new(""); cursor != nil; {
		var page op.Page[protocol.StreamEvent]
		c.Do("GET /v1/runs/"+id+"/stream?limit=500&cursor="+*cursor, nil, "Accept", "application/json").Want(200).Decode("", &page)
		for _, e := range page.Items {
			events = append(events, strings.TrimSpace(cmp.Or(e.Stream, e.Event)+" "+*cmp.Or(e.Step, new("-"))+" "+string(e.Data)))
		}
		cursor = page.NextCursor
	}
	return events
}

// Lease takes the handler's next run, as a worker over HTTP does.
func (c Client) Lease(handler string) Response {
	c.T.Helper()
	return c.Do("POST /v1/leases", Object{"handler": handler, "wait_seconds": 60}).Want(200)
}

// HangUp polls for a run of the handler, and hangs up after a while with no answer.
func (c Client) HangUp(handler string, after time.Duration) {
	c.T.Helper()
	body := strings.NewReader(`{"handler":"` + handler + `","wait_seconds":30}`)
	poll, err := http.NewRequestWithContext(c.T.Context(), http.MethodPost, c.URL+"/v1/leases", body)
	Check(c.T, err)
	poll.Header.Set("Authorization", "Bearer "+c.Key)
	_, err = (&http.Client{Timeout: after}).Do(poll) //nolint:bodyclose // There is no response.
	Equal(c.T, os.IsTimeout(err), true)
}

// Serve runs a user's Go worker over HTTP, and returns once its handlers are registered.
func (c Client) Serve(handlers ...tenure.Handler) (stop func()) {
	c.T.Helper()
	return c.ServeWith(tenure.Worker{}, handlers...)
}

// ServeWith is Serve for a worker with settings of its own.
func (c Client) ServeWith(w tenure.Worker, handlers ...tenure.Handler) (stop func()) {
	c.T.Helper()
	w.URL, w.APIKey = c.URL, c.Key
	w.Logger = slog.New(slog.NewTextHandler(c.T.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	for _, h := range handlers {
		c.Do("PUT /v1/handlers/"+executor.Handler(h).Name()+"?namespace="+cmp.Or(w.Namespace, "default"), executor.Handler(h).Registration()).Want(200)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx, handlers...) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			c.T.Errorf("the worker stopped with: %v", err)
		}
	})
	c.T.Cleanup(stop)
	return stop
}

// Temporal returns a client of the stack's Temporal, for what an operator would do there.
func (s *Stack) Temporal() client.Client {
	s.T.Helper()
	e, err := temporal.Open(s.Settings.Temporal, slog.New(slog.DiscardHandler))
	Check(s.T, err)
	s.T.Cleanup(e.Close)
	return e.SDK
}

// Finish completes a lease with no result.
func (c Client) Finish(lease Response) {
	c.T.Helper()
	c.Do("POST /v1/leases/complete", Object{"lease_token": lease.Text("lease_token")}).Want(200)
}

// Poll asks in the background for one run of a handler's first version. If the handler has
// not been polled before, it returns once the poll is open. answer waits for the poll's end.
func (c Client) Poll(handler string) (answer func() Response) {
	c.T.Helper()
	answered := make(chan Response, 1)
	go func() {
		r, _ := c.Try("POST /v1/leases/poll", Object{"handlers": []Object{{"handler": handler, "handler_version": 1, "slots": 1}}, "wait_seconds": 60})
		answered <- r
	}()
	Eventually(c.T, "the poll is open", func() bool { return c.Do("GET /v1/handlers/"+handler, nil).Want(200).Raw("polling") == "true" })
	return func() Response {
		c.T.Helper()
		r := Receive(c.T, answered)
		r.T = c.T
		return r
	}
}

// Revoke revokes the key of another client.
func (c Client) Revoke(other Client) {
	c.T.Helper()
	c.Do("DELETE /v1/keys/"+other.Do("GET /v1/whoami", nil).Want(200).Text("credential_id"), nil).Want(200)
}
