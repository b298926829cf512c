package providers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
)

// endpoint is a provider. The built-in one has only a name and a Config.
type endpoint struct {
	Config
	name, key string
	log       *slog.Logger
	observer  Observer
	requests  *quota.Budget
}

// Observer is told of each request to a provider, with its retries, as it ends.
type Observer func(ctx context.Context, provider string, started time.Time, err error)

// Observe sets the observer, before the first request.
func (s *Service) Observe(observer Observer) {
	for _, e := range s.endpoints {
		e.observer = observer
	}
}

func newEndpoint(name string, c Config, log *slog.Logger) *endpoint {
	requests := quota.New(quota.Size{Total: int64(c.limits().Concurrency), Factor: 3})
	return &endpoint{Config: c, name: name, key: strings.TrimSpace(os.Getenv(c.APIKeyEnv)), log: log, requests: requests}
}

// call posts params to a path under the base URL, or gets the path if they are nil. It turns a failure into a problem.
func call[T any](ctx context.Context, e *endpoint, path string, params any) (answer *T, err error) {
	if started := time.Now(); e.observer != nil {
		defer func() { e.observer(ctx, e.name, started, err) }()
	}
	method, body := http.MethodGet, []byte(nil)
	if params != nil {
		method = http.MethodPost
		if body, err = json.Marshal(params); err != nil {
			return nil, err
		}
	}
	r, err := e.send(ctx, method, path, body)
	switch {
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case err != nil:
		e.log.WarnContext(ctx, "a provider did not answer", "provider", e.name, "request_id", op.RequestID(ctx), "error", err)
		return nil, problem.New(http.StatusServiceUnavailable, "provider_unavailable", "provider %q did not answer: try again", e.name)
	case r.status >= http.StatusBadRequest:
		return nil, e.refused(r)
	}
	if answer = decode[T](r.body); answer == nil || !r.isJSON() {
		return nil, e.malformed("is not the JSON of the OpenAI API")
	}
	return answer, nil
}

func (e *endpoint) refused(r reply) *problem.Problem {
	refusal := cmp.Or(decode[errorAnswer](r.body), &errorAnswer{}).Error // A proxy may answer in HTML.
	status, code, said := http.StatusBadGateway, "provider_error", string(refusal.Message)
	switch s := r.status; {
	case s == http.StatusUnauthorized || s == http.StatusForbidden:
		said = "its operator must check the API key" // The provider's message may quote part of the key.
	case refusal.Code == "insufficient_quota" || refusal.Type == "insufficient_quota":
		said = "the operator's quota is used up" // This is a 429, but retrying does not help.
	case s == http.StatusTooManyRequests:
		status, code, said = s, "provider_rate_limited", "try again later" // The provider's message names the operator's account.
	case temporary(s):
		status, code = http.StatusServiceUnavailable, "provider_unavailable"
	default:
		status, code = http.StatusBadRequest, "provider_refused"
	}
	if e.key != "" {
		said = strings.ReplaceAll(said, e.key, "[key]")
	}
	p := problem.New(status, code, "%s", strings.TrimSuffix("provider "+strconv.Quote(e.name)+" answered "+strconv.Itoa(r.status)+": "+said, ": "))
	if seconds, err := strconv.ParseUint(r.header.Get("Retry-After"), 10, 16); err == nil && p.Retryable {
		p.RetryAfter = max(time.Duration(seconds)*time.Second, p.RetryAfter)
	}
	return p
}

func (e *endpoint) malformed(fault string) *problem.Problem {
	return problem.New(http.StatusBadGateway, "provider_error", "the answer of provider %q %s", e.name, fault)
}

// Usage is what a provider reported. A count that it left out is null.
type Usage struct {
	InputTokens  *int64 `json:"input_tokens"`
	OutputTokens *int64 `json:"output_tokens"`
	TotalTokens  *int64 `json:"total_tokens"`
}

// orNull is nil if nothing is known.
func (u Usage) orNull() *Usage {
	if u == (Usage{}) {
		return nil
	}
	return &u
}

// plus adds the counts. A sum is null if either of its terms is.
func (u Usage) plus(v Usage) Usage {
	sum := func(a, b *int64) *int64 {
		if a == nil || b == nil {
			return nil
		}
		return new(*a + *b)
	}
	return Usage{sum(u.InputTokens, v.InputTokens), sum(u.OutputTokens, v.OutputTokens), sum(u.TotalTokens, v.TotalTokens)}
}
