package runs

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// AskedQuestion is a question that a run has put to a person.
type AskedQuestion struct {
	RunID      string `json:"run_id"`
	QuestionID string `json:"question_id"`
	Namespace  string `json:"namespace"`
	Handler    string `json:"handler"`
	protocol.Question
	AskedAt  time.Time    `json:"asked_at"`
	Until    *time.Time   `json:"until" doc:"When its time runs out."`
	ClosedAt *time.Time   `json:"closed_at" doc:"When it was answered, ran out of time or was given up. Null while it is open."`
	Answer   *GivenAnswer `json:"answer"`
}

// GivenAnswer is the answer that stands.
type GivenAnswer struct {
	Action     string          `json:"action" enum:"accept,decline"`
	Payload    json.RawMessage `json:"payload"`
	Actor      authz.Actor     `json:"actor"`
	AcceptedAt time.Time       `json:"accepted_at"`
}

type questionsInput struct {
	op.Namespaced
	op.Paging
	Assignee   string `json:"assignee,omitzero" maxBytes:"256"`
	Handler    string `json:"handler,omitzero" maxBytes:"64"`
	RunID      string `json:"run_id,omitzero" maxBytes:"128" doc:"Those of this run, or of its latest successor, and of its descendants. The namespace is then the run's."`
	QuestionID string `json:"question_id,omitzero" maxBytes:"512" doc:"With run_id: that run's one question, even if it is over."`
}

func (s *Service) locateQuestions(ctx context.Context, c *op.Call, in questionsInput) (authz.Scope, error) {
	if in.RunID == "" {
		return authz.Scope{Namespace: c.Namespace}, nil
	}
	return s.scopeOf(ctx, c, in.RunID)
}

type questionPlace struct {
	At    time.Time `json:"at"`
	RunID string    `json:"run_id"`
	Key   string    `json:"key"`
}

// inTree holds for the questions of the run @run and of its descendants.
const inTree = `root_id = (SELECT coalesce(root_id, id) FROM runs WHERE id = @run) AND (root_id = @run OR EXISTS (
	WITH RECURSIVE above AS (SELECT q.run_id AS id UNION ALL SELECT parent_id FROM runs JOIN above USING (id))
	SELECT FROM above WHERE id = @run))`

func (s *Service) listQuestions(ctx context.Context, c *op.Call, in questionsInput) (page op.Page[AskedQuestion], err error) {
	var after questionPlace
	if err := in.After(&after); err != nil {
		return page, err
	}
	if in.RunID == "" && in.QuestionID != "" {
		return page, problem.Invalid("question_id", "needs run_id")
	}
	if in.RunID != "" && in.QuestionID == "" {
		latest, err := latestOf(ctx, s.db, c.Lineage.ChainID)
		if err != nil {
			return page, err
		}
		in.RunID = cmp.Or(latest, in.RunID)
	}
	visible := c.Handlers(c.Namespace, authz.RunRead, authz.RunAnswer)
	query := `
		SELECT run_id, namespace, handler, wait, asked_at, closed_at,
			CASE WHEN closed_at IS NOT NULL THEN (SELECT receipt FROM run_answers WHERE run_id = q.run_id AND question_id = q.key) END,
			CASE WHEN closed_at IS NOT NULL THEN (SELECT value FROM run_checkpoints WHERE run_id = q.run_id AND key = q.key) END
		FROM run_questions q WHERE tenant = @tenant AND namespace = @namespace AND (asked_at, run_id, key) > (@at, @after_run, @after_key)`
	for _, filter := range []struct {
		given bool
		sql   string
	}{
		{c.Token == nil && !slices.Contains(visible, authz.Any), `handler = ANY(@visible)`},
		{in.QuestionID == "", `closed_at IS NULL`},
		{in.QuestionID != "", `key = @key`},
		{in.QuestionID != "" || c.Token != nil, `run_id = @run`},
		{in.QuestionID == "" && c.Token == nil && in.RunID != "", inTree},
		{in.Assignee != "", `assignee = @assignee`},
		{in.Handler != "", `handler = @handler`},
	} {
		if filter.given {
			query += ` AND ` + filter.sql
		}
	}
	rows, _ := s.db.Query(ctx, query+` ORDER BY asked_at, run_id, key LIMIT @limit`, pgx.NamedArgs{
		"tenant": c.Tenant, "namespace": c.Namespace, "at": after.At, "after_run": after.RunID, "after_key": after.Key, "limit": in.Fetch(),
		"visible": visible, "key": in.QuestionID, "run": in.RunID, "assignee": in.Assignee, "handler": in.Handler,
	})
	defer rows.Close()
	place := func(q AskedQuestion) questionPlace { return questionPlace{q.AskedAt, q.RunID, q.QuestionID} }
	var list []AskedQuestion
	for size := 0; rows.Next(); {
		if size > pageBytes {
			return op.PageUpTo(list, place)
		}
		q, err := scanQuestion(rows)
		if err != nil {
			return page, err
		}
		list, size = append(list, q), size+len(q.Message)+len(q.Schema)
	}
	if err := rows.Err(); err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, list, place)
}

func scanQuestion(row pgx.Row) (q AskedQuestion, err error) {
	var w protocol.Wait
	var outcome *protocol.Outcome
	if err := row.Scan(&q.RunID, &q.Namespace, &q.Handler, &w, &q.AskedAt, &q.ClosedAt, &q.Answer, &outcome); err != nil {
		return q, err
	}
	q.QuestionID, q.Question, q.Until = w.Key, *w.Question, w.Until
	switch {
	case q.Answer == nil:
	case q.Answer.AcceptedAt.Before(q.AskedAt): // It was for an earlier asking, which the handler closed.
		q.Answer = nil
	case outcome != nil:
		q.Answer.Payload = outcome.Payload
	}
	return q, nil
}
