package tenure

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"os"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Client starts runs and follows them. Goroutines may share one. It repeats a call that fails for up
// to 30 s, in a way that does nothing twice. A refusal is an *[APIError].
type Client struct {
	rest      *client.Client
	namespace string
}

// ClientOptions have the defaults of a [Worker]'s. APIKey may also be a run's token.
type ClientOptions struct{ URL, APIKey, Namespace string }

// NewClient returns a client. It does not contact the server.
func NewClient(options ClientOptions) (*Client, error) {
	rest, err := client.New(options.URL, options.APIKey)
	if err != nil {
		return nil, fmt.Errorf("tenure: %w", err)
	}
	return &Client{rest, cmp.Or(options.Namespace, os.Getenv("TENURE_NAMESPACE"), "default")}, nil
}

// StartOptions change a start. Every zero value has a default.
type StartOptions struct {
	// Key joins the handler's open run for that key, if there is one.
	Key string
	// Event goes to the run, whether it is joined or started.
	Event *Event
	// Version is the handler's. Default: the highest.
	Version int
	// StartAt keeps the run queued until then, and Timeout bounds it from then, waits included.
	StartAt time.Time
	Timeout time.Duration
	// Priority is from 1, which goes first in a backlog, to 5. Default 3.
	Priority int
	Tags     []string
	// IdempotencyKey makes a repeat of the call give the same run.
	IdempotencyKey string
}

// Event is a message to a run. Its Payload may be any JSON.
type Event struct {
	Name    string `json:"name"`
	Payload any    `json:"payload,omitzero"`
}

// Start starts a run of a handler, or joins one, and returns at once.
func (c *Client) Start(ctx context.Context, handler string, input any, o StartOptions) (Run, error) {
	body := struct {
		Handler  string    `json:"handler"`
		Input    any       `json:"input,omitzero"`
		Key      string    `json:"key,omitzero"`
		Event    *Event    `json:"event,omitzero"`
		Version  int       `json:"handler_version,omitzero"`
		StartAt  time.Time `json:"start_at,omitzero"`
		Timeout  float64   `json:"timeout_seconds,omitzero"`
		Priority int       `json:"priority,omitzero"`
		Tags     []string  `json:"tags,omitzero"`
	}{handler, input, o.Key, o.Event, o.Version, o.StartAt, o.Timeout.Seconds(), o.Priority, o.Tags}
	var w wireRun
	err := c.call(ctx, http.MethodPost, "/v1/runs?namespace="+url.QueryEscape(c.namespace), cmp.Or(o.IdempotencyKey, rand.Text()), body, &w)
	return w.run(), err
}

// Get returns a run as it stands.
func (c *Client) Get(ctx context.Context, runID string) (Run, error) { return c.read(ctx, runID, "") }

// Wait returns a run once it has ended. If it is continued, Wait goes on with its successors.
func (c *Client) Wait(ctx context.Context, runID string) (Run, error) {
	for {
		if run, err := c.read(ctx, runID, "?latest=true&wait_seconds=30"); err != nil || !run.EndedAt.IsZero() {
			return run, err
		}
	}
}

// WaitForQuestion is [Client.Wait] that also returns once a question is open.
func (c *Client) WaitForQuestion(ctx context.Context, runID string) (Run, error) {
	for {
		if run, err := c.read(ctx, runID, "?latest=true&wait_seconds=30&until=question"); err != nil || !run.EndedAt.IsZero() || len(run.Questions) > 0 {
			return run, err
		}
	}
}

func (c *Client) read(ctx context.Context, runID, query string) (Run, error) {
	var w wireRun
	err := c.call(ctx, http.MethodGet, runPath(runID)+query, "", nil, &w)
	return w.run(), err
}

// FollowOptions choose part of a run's stream.
type FollowOptions struct {
	// Stream leaves out the chunks of other streams.
	Stream string
	// After is the ID of the last event that the caller has.
	After string
}

// FollowStream yields what a run writes, from its start until it ends. It resumes a broken
// connection, so each event comes once. An error is the last thing that it yields.
func (c *Client) FollowStream(ctx context.Context, runID string, o FollowOptions) iter.Seq2[StreamEvent, error] {
	return func(yield func(StreamEvent, error) bool) {
		for event, err := range c.rest.Follow(ctx, runPath(runID)+"/stream?stream="+url.QueryEscape(o.Stream), o.After, callRetryBudget) {
			e := StreamEvent{ID: event.ID, Reset: event.Name == protocol.EventReset}
			if err == nil {
				err = jsonv2.Unmarshal(event.Data, &e)
			}
			if !yield(e, exported(err)) || err != nil {
				return
			}
		}
	}
}

// Signal sends a run an event. One that arrives before its wait is kept.
func (c *Client) Signal(ctx context.Context, runID, name string, payload any) error {
	return c.call(ctx, http.MethodPost, runPath(runID)+"/events", rand.Text(), Event{name, payload}, nil)
}

// Answer answers an open question with a value that fits its schema. The first answer stands.
func (c *Client) Answer(ctx context.Context, runID, questionID string, answer any) error {
	return c.call(ctx, http.MethodPost, runPath(runID)+"/answers", "", map[string]any{"question_id": questionID, "action": "accept", "payload": answer}, nil)
}

// Decline declines to answer an open question.
func (c *Client) Decline(ctx context.Context, runID, questionID string) error {
	return c.call(ctx, http.MethodPost, runPath(runID)+"/answers", "", map[string]any{"question_id": questionID, "action": "decline"}, nil)
}

// Cancel asks a run and its children to stop, and returns the run as it then stands.
func (c *Client) Cancel(ctx context.Context, runID string) (Run, error) {
	var w wireRun
	err := c.call(ctx, http.MethodPost, runPath(runID)+"/cancel", "", nil, &w)
	return w.run(), err
}

// CreateToken returns the secret of a credential for one run, which a web page may hold.
// can holds any of "follow", "signal", "answer" and "cancel".
func (c *Client) CreateToken(ctx context.Context, runID string, expiresIn time.Duration, can ...string) (string, error) {
	var made struct {
		Secret string `json:"secret"`
	}
	// A repeat may make a second token, whose secret nobody ever has.
	err := c.call(ctx, http.MethodPost, runPath(runID)+"/tokens", "", map[string]any{"can": can, "expires_in_seconds": expiresIn.Seconds()}, &made)
	return made.Secret, err
}

func runPath(id string) string { return "/v1/runs/" + url.PathEscape(id) }

const callRetryBudget = 30 * time.Second

func (c *Client) call(ctx context.Context, method, path, idempotencyKey string, body, out any) error {
	r := client.Request{Method: method, Path: path}
	if idempotencyKey != "" {
		r.Header = http.Header{"Idempotency-Key": {idempotencyKey}}
	}
	if body != nil { // Users' values are encoded as a handler's are.
		text, err := encode(body)
		if err != nil {
			return fmt.Errorf("tenure: %w", err)
		}
		r.Body = text
	}
	return exported(client.Retry(ctx, callRetryBudget, func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return c.rest.Call(ctx, r, out)
	}))
}

func exported(err error) error {
	if p := problem.As(err); p != nil {
		return &APIError{p.Status, p.Code, p.Detail}
	}
	return err
}
