package providers

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/respjson"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// endpoint is a provider. The built-in one has only a name and a Config.
type endpoint struct {
	Config
	name, key string
	options   []option.RequestOption
	log       *slog.Logger
	observer  Observer
}

// Observer is told of each request to a provider, with its retries, as it ends.
type Observer func(ctx context.Context, provider string, started time.Time, err error)

// Observe sets the observer, before the first request.
func (s *Service) Observe(observer Observer) {
	for _, e := range s.endpoints {
		e.observer = observer
	}
}

const maxAnswerBytes = 256 << 20

// newEndpoint prepares options for single services, as openai.NewClient would add
// OPENAI_API_KEY from the environment and send it to every provider.
func newEndpoint(name string, c Config, log *slog.Logger) *endpoint {
	e := &endpoint{Config: c, name: name, key: strings.TrimSpace(os.Getenv(c.APIKeyEnv)), log: log}
	e.options = []option.RequestOption{
		option.WithBaseURL(c.BaseURL),
		option.WithMaxRetries(c.limits().Retries),
		option.WithMaxRetryDelay(10 * time.Second),
		option.WithRequestTimeout(time.Duration(c.limits().TimeoutSeconds) * time.Second),
		option.WithMiddleware(func(r *http.Request, next option.MiddlewareNext) (*http.Response, error) {
			response, err := next(r)
			if err == nil {
				response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
			}
			return response, err
		}),
	}
	if e.key != "" {
		e.options = append(e.options, option.WithAPIKey(e.key))
	}
	return e
}

// call makes one request, with the client's retries, and turns its failure into a problem.
func call[T any](ctx context.Context, e *endpoint, send func(option.RequestOption) (*T, error)) (answer *T, err error) {
	if started := time.Now(); e.observer != nil {
		defer func() { e.observer(ctx, e.name, started, err) }()
	}
	// The client's error has no status when a proxy answers in HTML.
	var response *http.Response
	answer, err = send(option.WithResponseInto(&response))
	switch {
	case err == nil && answer != nil:
		return answer, nil
	case errors.Is(ctx.Err(), context.Canceled):
		return nil, ctx.Err()
	case response == nil || errors.Is(err, context.DeadlineExceeded):
		e.log.WarnContext(ctx, "a provider did not answer", "provider", e.name, "request_id", op.RequestID(ctx), "error", err)
		return nil, problem.New(http.StatusServiceUnavailable, "provider_unavailable", "provider %q did not answer: try again", e.name)
	case response.StatusCode < http.StatusBadRequest:
		return nil, e.malformed("is not the JSON of the OpenAI API")
	}
	refusal, ok := errors.AsType[*openai.Error](err)
	if !ok {
		refusal = &openai.Error{}
	}
	return nil, e.refused(response, refusal)
}

func (e *endpoint) refused(response *http.Response, refusal *openai.Error) *problem.Problem {
	status, code, said := http.StatusBadGateway, "provider_error", refusal.Message
	switch s := response.StatusCode; {
	case s == http.StatusUnauthorized || s == http.StatusForbidden:
		said = "its operator must check the API key" // The provider's own words quote part of it.
	case refusal.Code == "insufficient_quota" || refusal.Type == "insufficient_quota":
		said = "the operator's quota is used up" // A 429 that waiting does not cure.
	case s == http.StatusTooManyRequests:
		status, code, said = s, "provider_rate_limited", "try again later" // Its words name the operator's account.
	case s >= http.StatusInternalServerError || s == http.StatusRequestTimeout || s == http.StatusConflict:
		status, code = http.StatusServiceUnavailable, "provider_unavailable"
	default:
		status, code = http.StatusBadRequest, "provider_refused"
	}
	if e.key != "" {
		said = strings.ReplaceAll(said, e.key, "[key]")
	}
	p := problem.New(status, code, "%s", strings.TrimSuffix("provider "+strconv.Quote(e.name)+" answered "+strconv.Itoa(response.StatusCode)+": "+said, ": "))
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil && p.Retryable {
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

func reported(count int64, field respjson.Field) *int64 {
	if !field.Valid() {
		return nil
	}
	return &count
}

// orNull is nil if nothing is known.
func (u Usage) orNull() *Usage {
	if u == (Usage{}) {
		return nil
	}
	return &u
}

// plus is unknown wherever either part is.
func (u Usage) plus(v Usage) Usage {
	sum := func(a, b *int64) *int64 {
		if a == nil || b == nil {
			return nil
		}
		return new(*a + *b)
	}
	return Usage{sum(u.InputTokens, v.InputTokens), sum(u.OutputTokens, v.OutputTokens), sum(u.TotalTokens, v.TotalTokens)}
}
