package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/toolschema"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type answerInput struct {
	Ref
	QuestionID string          `json:"question_id" minLength:"1" maxBytes:"512" doc:"The key of the wait."`
	Action     string          `json:"action" enum:"accept,decline"`
	Payload    json.RawMessage `json:"payload,omitzero" doc:"With accept: an object that fits the question's schema."`
}

// AnswerReceipt says who answered a question, and how.
type AnswerReceipt struct {
	RunID      string      `json:"run_id"`
	QuestionID string      `json:"question_id"`
	Action     string      `json:"action" enum:"accept,decline"`
	Actor      authz.Actor `json:"actor"`
	AcceptedAt time.Time   `json:"accepted_at"`
}

func (s *Service) answer(ctx context.Context, c *op.Call, in answerInput) (AnswerReceipt, error) {
	answer, err := s.outcomeOfAnswer(in)
	if err != nil {
		return AnswerReceipt{}, err
	}
	hash := op.Hash(answer)
	return transact(ctx, s, c, func(t *txn) (receipt AnswerReceipt, err error) {
		r, err := t.settled(ctx, in.RunID)
		if err != nil {
			return receipt, err
		}
		defer r.wakeIfMoved()
		i := slices.IndexFunc(r.Waits, func(w protocol.Wait) bool { return w.Key == in.QuestionID && w.Question != nil })
		if i < 0 {
			return t.answered(ctx, r, in.QuestionID, hash)
		}
		if r.Waits[i].Question.OthersOnly { // Children and successors have the subject of their root.
			if err := c.RequireOtherThan(r.Subject, r.OriginSubject); err != nil {
				return receipt, err
			}
		}
		answer := answer // The transaction may be run again.
		if !answer.Declined {
			if c.Surface == op.MCP {
				answer.Payload = toolschema.Answer(r.Waits[i].Question.Schema, answer.Payload)
			}
			if err := t.checks.Check("payload", r.Waits[i].Question.Schema, answer.Payload); err != nil {
				return receipt, err
			}
		}
		receipt = AnswerReceipt{r.ID, in.QuestionID, in.Action, c.Actor(), r.Now}
		// A question that was closed with its answer unread is asked again after a retry.
		t.writes.Queue(`
			INSERT INTO run_answers (run_id, question_id, answer_hash, receipt) VALUES ($1, $2, $3, $4)
			ON CONFLICT (run_id, question_id) DO UPDATE SET answer_hash = $3, receipt = $4`, r.ID, in.QuestionID, hash, receipt)
		r.record(HistoryEntry{Type: "answer", Key: in.QuestionID, Action: in.Action, Actor: &receipt.Actor})
		r.endWait(i, outcome{value: mustJSON(answer)})
		return receipt, nil
	})
}

func (s *Service) outcomeOfAnswer(in answerInput) (protocol.Outcome, error) {
	given := string(orNull(in.Payload)) != "null"
	switch {
	case len(in.Payload) > s.limits.EventBytes:
		return protocol.Outcome{}, problem.TooLarge("payload", len(in.Payload), s.limits.EventBytes)
	case in.Action == "decline" && given:
		return protocol.Outcome{}, problem.Invalid("payload", "goes only with action accept")
	case in.Action == "decline":
		return protocol.Outcome{Declined: true}, nil
	case given:
		return protocol.Outcome{Payload: in.Payload}, nil
	}
	return protocol.Outcome{Payload: json.RawMessage("{}")}, nil
}

// answered deals with an answer to a question that is not open.
func (t *txn) answered(ctx context.Context, r *state, questionID string, hash []byte) (first AnswerReceipt, err error) {
	var firstHash []byte
	err = t.tx.QueryRow(ctx, `SELECT answer_hash, receipt FROM run_answers WHERE run_id = $1 AND question_id = $2`, r.ID, questionID).Scan(&firstHash, &first)
	switch {
	case err == nil && !bytes.Equal(firstHash, hash):
		return first, problem.Conflict("already_answered", "question %q has another answer, given by %q, and the first one stands", questionID, first.Actor.SubjectID)
	case !errors.Is(err, pgx.ErrNoRows):
		return first, err
	case r.ended():
		return first, runEnded(r)
	}
	var open []string
	for _, w := range questions(r.Waits) {
		open = append(open, w.Key)
	}
	return first, problem.NotFound("run %s has no open question %q: it was never asked, its time ran out or the handler closed it; the open ones are %q", r.ID, questionID, open)
}
