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
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type eventInput struct {
	RunID   string          `json:"run_id" in:"path,body" maxBytes:"128"`
	Name    string          `json:"name" minLength:"1" maxBytes:"256"`
	Payload json.RawMessage `json:"payload,omitzero"`
}

func (e eventInput) runID() string { return e.RunID }

// EventReceipt says that an event is stored.
type EventReceipt struct {
	RunID      string    `json:"run_id"`
	Name       string    `json:"name"`
	Seq        int64     `json:"seq" doc:"The event's entry in the run's history."`
	AcceptedAt time.Time `json:"accepted_at"`
}

// Owner keeps the idempotency receipt for as long as the run.
func (e EventReceipt) Owner() string { return e.RunID }

// settled locks a run and brings it up to now.
func (t *txn) settled(ctx context.Context, id string) (*state, error) {
	r, err := t.lock(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, t.settle(ctx, r)
}

func runEnded(r *state) error {
	return problem.Conflict("run_ended", "run %s has ended: it is %s", r.id, r.status)
}

func (s *Service) raise(ctx context.Context, c *op.Call, in eventInput) (EventReceipt, error) {
	if len(in.Payload) > s.limits.EventBytes {
		return EventReceipt{}, problem.TooLarge("payload", len(in.Payload), s.limits.EventBytes)
	}
	return transact(ctx, s, c, func(t *txn) (receipt EventReceipt, err error) {
		r, err := t.settled(ctx, in.RunID)
		switch {
		case err != nil:
			return receipt, err
		case r.ended():
			return receipt, runEnded(r)
		case r.job != "":
			return receipt, problem.Invalid("run_id", "is a run of %s, which takes no events", r.handler)
		}
		receipt = EventReceipt{r.id, in.Name, r.record(HistoryEntry{Type: "event", Name: in.Name, Actor: new(c.Actor())}), r.now}
		// settle has given each wait any older event of its name, so this one is next.
		if i := slices.IndexFunc(r.waits, func(w protocol.Wait) bool { return w.Event == in.Name }); i >= 0 {
			r.endWait(i, protocol.Outcome{Payload: orNull(in.Payload)})
		} else if err := t.keepEvent(ctx, r, receipt, orNull(in.Payload)); err != nil {
			return receipt, err
		}
		r.wakeIfMoved()
		return receipt, nil
	})
}

func (t *txn) keepEvent(ctx context.Context, r *state, e EventReceipt, payload json.RawMessage) error {
	kept, err := t.tx.Exec(ctx, `
		INSERT INTO run_events (run_id, seq, name, payload, accepted_at) SELECT $1, $2, $3, $4, $5
		WHERE (SELECT count(*) FROM run_events WHERE run_id = $1) < $6`, r.id, e.Seq, e.Name, payload, e.AcceptedAt, t.limits.PendingEvents)
	if err == nil && kept.RowsAffected() == 0 {
		return problem.Invalid("run_id", "already has %d events that no wait has taken, which is the limit", t.limits.PendingEvents)
	}
	if r.workflow != "" && r.busy() {
		r.commands = append(r.commands, signal)
	}
	return err
}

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
	outcome, err := s.outcomeOfAnswer(in)
	if err != nil {
		return AnswerReceipt{}, err
	}
	hash := op.Hash(outcome)
	return transact(ctx, s, c, func(t *txn) (receipt AnswerReceipt, err error) {
		r, err := t.settled(ctx, in.RunID)
		if err != nil {
			return receipt, err
		}
		defer r.wakeIfMoved()
		i := slices.IndexFunc(r.waits, func(w protocol.Wait) bool { return w.Key == in.QuestionID && w.Question != nil })
		if i < 0 {
			return t.answered(ctx, r, in.QuestionID, hash)
		}
		if !outcome.Declined {
			if err := s.schemas.Check("payload", r.waits[i].Question.Schema, outcome.Payload); err != nil {
				return receipt, err
			}
		}
		receipt = AnswerReceipt{r.id, in.QuestionID, in.Action, c.Actor(), r.now}
		t.writes.Queue(`INSERT INTO run_answers (run_id, question_id, answer_hash, receipt) VALUES ($1, $2, $3, $4)`, r.id, in.QuestionID, hash, receipt)
		r.record(HistoryEntry{Type: "answer", Key: in.QuestionID, Action: in.Action, Actor: &receipt.Actor})
		r.endWait(i, outcome)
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
	err = t.tx.QueryRow(ctx, `SELECT answer_hash, receipt FROM run_answers WHERE run_id = $1 AND question_id = $2`, r.id, questionID).Scan(&firstHash, &first)
	switch {
	case err == nil && !bytes.Equal(firstHash, hash):
		return first, problem.Conflict("already_answered", "question %q has another answer, given by %q, and the first one stands", questionID, first.Actor.SubjectID)
	case !errors.Is(err, pgx.ErrNoRows):
		return first, err
	case r.ended():
		return first, runEnded(r)
	}
	var open []string
	for _, w := range questions(r.waits) {
		open = append(open, w.Key)
	}
	return first, problem.NotFound("run %s has no open question %q: it was never asked, or its time ran out; the open ones are %q", r.id, questionID, open)
}

func (s *Service) cancelRun(ctx context.Context, c *op.Call, in Ref) (Run, error) {
	if err := s.change(ctx, func(t *txn) error { return t.cancel(ctx, in.RunID, new(c.Actor())) }); err != nil {
		return Run{}, err
	}
	return s.Read(ctx, in.RunID)
}

// cancel ends a run at once, unless a worker has it: that one learns of it at its next call.
func (t *txn) cancel(ctx context.Context, id string, actor *authz.Actor) error {
	r, err := t.lock(ctx, id)
	if err != nil || r.ended() || r.cancelRequested {
		return err
	}
	r.catchUp()
	r.requestCancel(actor)
	r.catchUp()
	r.commands = append(r.commands, cancel)
	return nil
}
