package runs

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// CallOperations declares what a frontend needs to present a run as one call that stays open.
func (s *Service) CallOperations() []*op.Operation {
	return op.Group("runs",
		op.Define(op.Spec{
			ID: "await_run", Internal: true, Timeout: 90 * time.Second,
			Needs: authz.RunRead, Starter: true, Jobs: true, Effect: op.Read,
			Summary: "Wait until a run or its latest successor ends, or its progress or the questions under it change.",
		}, s.await, Located[awaitInput](s)),
		op.Define(op.Spec{
			ID: "find_own_run", Internal: true, Needs: authz.Credential, Effect: op.Read,
			Summary: "Give the id of the newest open run with a tag that the caller's subject started, or an empty one.",
		}, s.findOwn),
	)
}

type awaitInput struct {
	Ref
	WaitSeconds float64 `json:"wait_seconds,omitzero" minimum:"0" maximum:"60"`
	Seen        string  `json:"seen,omitzero" maxBytes:"64"`
}

// Snapshot is a run with the open questions of its own and of its descendants.
type Snapshot struct {
	Run
	Asked []TreeQuestion
	// Mark is the "seen" of a call that waits for the next change. It is empty without progress and questions.
	Mark string
}

// TreeQuestion is an open question of a run or of one of its descendants.
type TreeQuestion struct {
	protocol.Question
	RunID, Handler, Key string
	// Answerable is whether the caller's answer would be authorized.
	Answerable bool
}

const (
	// maxTreeQuestions is how many a snapshot holds. The rest follow as those are answered.
	maxTreeQuestions = 100
	// treePoll is for what the sweep does not see: a lost notification of a descendant's question.
	treePoll = 5 * time.Second
)

// HasChildren reports whether the run waits for another.
func (r RunSummary) HasChildren() bool { return slices.ContainsFunc(r.Waiting, hasChildren) }

func (s *Service) await(ctx context.Context, c *op.Call, in awaitInput) (now Snapshot, err error) {
	id, limit, looks := in.RunID, time.After(protocol.Seconds(in.WaitSeconds)), 0
	look := func() (_ bool, err error) {
		looks++
		now, err = s.snapshot(ctx, c, id)
		return now.EndedAt != nil || now.Mark != in.Seen, err
	}
	for {
		if in.WaitSeconds > 0 {
			err = s.watchers.await(ctx, id, func() time.Duration { return treePoll }, limit, look)
		} else {
			_, err = look()
		}
		if err != nil || now.ContinuedAs == nil {
			break
		}
		if id, err = latestOf(ctx, s.db, now.scope.Lineage.ChainID); err != nil || id == "" || id == now.ID {
			break
		}
	}
	if err == nil && looks > 1 {
		err = c.Recheck(ctx)
	}
	return now, err
}

func (s *Service) snapshot(ctx context.Context, c *op.Call, id string) (now Snapshot, err error) {
	run, err := s.read(ctx, id, false)
	if err != nil {
		return now, err
	}
	if now.Run = run.ShownTo(c.Caller); now.HasChildren() || len(now.Questions()) > 0 {
		now.Asked, err = s.questionsUnder(ctx, c, now.RunSummary)
	}
	if now.Progress != nil || len(now.Asked) > 0 {
		now.Mark = hex.EncodeToString(op.Hash([]any{now.Progress, now.Asked}))
	}
	return now, err
}

// questionsUnder gives whoever started a run all the questions under it, and others those of the runs that they may read.
func (s *Service) questionsUnder(ctx context.Context, c *op.Call, run RunSummary) (open []TreeQuestion, err error) {
	rows, _ := s.db.Query(ctx, `
		SELECT id, handler, subject, origin_subject, waits FROM runs
		WHERE id = ANY(ARRAY(SELECT run_id FROM run_questions q WHERE closed_at IS NULL AND `+inTree+`)) ORDER BY created_at, id LIMIT @limit`,
		pgx.NamedArgs{"run": run.ID, "limit": maxTreeQuestions})
	defer rows.Close()
	for len(open) < maxTreeQuestions && rows.Next() {
		var id, starter, firstStarter string
		var waits []protocol.Wait
		scope := authz.Scope{Namespace: run.Namespace, StartedBy: run.scope.StartedBy}
		if err := rows.Scan(&id, &scope.Handler, &starter, &firstStarter, &waits); err != nil {
			return nil, err
		}
		if !c.SeesContent(scope) {
			continue
		}
		for _, w := range questions(waits) {
			answerable := c.Can(authz.RunAnswer, scope) && (!w.Question.OthersOnly || c.RequireOtherThan(starter, firstStarter) == nil)
			open = append(open, TreeQuestion{*w.Question, id, scope.Handler, w.Key, answerable})
		}
	}
	return open[:min(len(open), maxTreeQuestions)], rows.Err()
}

type findOwnInput struct {
	Tag string `json:"tag" maxBytes:"256"`
}

func (s *Service) findOwn(ctx context.Context, c *op.Call, in findOwnInput) (id string, err error) {
	err = s.db.QueryRow(ctx, `
		SELECT id FROM runs WHERE tags <> '{}' AND tags @> ARRAY[$3] AND tenant = $1 AND subject = $2 AND ended_at IS NULL
		ORDER BY created_at DESC LIMIT 1`, c.Tenant, c.Subject, in.Tag).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return id, err
}
