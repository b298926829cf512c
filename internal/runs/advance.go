package runs

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// Advance takes the workflow's news and tells it what to do next.
func (s *Service) Advance(ctx context.Context, news workflows.News) (workflows.Next, error) {
	r, err := transact(ctx, s, nil, func(t *txn) (*state, error) {
		r, err := t.lock(ctx, news.RunID)
		if problem.Is(err, "not_found") {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		r.raiseFence(news.GaveUp)
		if news.Cancel {
			r.requestCancel(nil)
		}
		if news.Started && r.Status == Queued {
			r.beginAttempt("")
			r.commands = append(r.commands, signal)
		}
		if news.Finished != nil && !r.ended() {
			err = t.finishDelegated(ctx, r, *news.Finished)
		}
		if err == nil {
			err = t.settle(ctx, r)
		}
		return r, err
	})
	switch {
	case err != nil:
		return workflows.Next{}, err
	case r == nil:
		return workflows.Next{End: &workflows.End{Status: Failed, ErrorCode: "internal", ErrorMessage: "this installation's database has no such run"}}, nil
	}
	return r.next(), nil
}

// finishDelegated ends a run as the user's own workflow ended. That has its own retries, so it gets none here.
func (t *txn) finishDelegated(ctx context.Context, r *state, end workflows.End) error {
	switch end.Status {
	case Cancelled:
		r.end(Cancelled, nil)
	case Failed:
		r.failAttempt(attemptFailure{err: protocol.RunError{Code: end.ErrorCode, Message: end.ErrorMessage}, final: true})
	default:
		result := orNull(end.Result)
		err := problem.Invalid("result", "is not valid JSON")
		if jsontext.Value(result).IsValid() {
			refusal := t.acceptResult(ctx, r, result)
			if err = problem.As(refusal); err == nil && refusal != nil {
				return refusal
			}
		}
		if err != nil {
			r.failAttempt(attemptFailure{err: protocol.RunError{Code: "invalid_result", Message: "the workflow's result was refused: " + err.Detail}, final: true})
		} else {
			r.succeed(result)
		}
	}
	return nil
}
