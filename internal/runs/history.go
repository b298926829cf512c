package runs

import (
	"context"
	"strconv"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// HistoryEntry is one thing that happened to a run.
type HistoryEntry struct {
	Seq       int64              `json:"seq,omitzero" required:"true" doc:"Counts from 1 without gaps."`
	At        time.Time          `json:"at,omitzero" required:"true"`
	Type      string             `json:"type" doc:"created, attempt_started, attempt_failed, released, step, step_failed, struck_out, progress, wait_opened, suspended, event, answer, child_ended, wait_ended, closed, resumed, warning, cancel_requested, undo_started or ended. A later release may add more."`
	Status    string             `json:"status,omitzero" doc:"The run's status from here on, if this changed it."`
	Attempt   int                `json:"attempt,omitzero"`
	Worker    string             `json:"worker,omitzero"`
	Key       string             `json:"key,omitzero" doc:"Of a step, a wait or a question."`
	Keys      []string           `json:"keys,omitzero" doc:"Of the waits that a run is suspended on."`
	Name      string             `json:"name,omitzero" doc:"Of an event."`
	Action    string             `json:"action,omitzero" doc:"Of an answer."`
	Progress  *protocol.Progress `json:"progress,omitzero"`
	Error     *protocol.RunError `json:"error,omitzero"`
	Actor     *authz.Actor       `json:"actor,omitzero" doc:"Who did it."`
	Tries     int                `json:"tries,omitzero" doc:"Of a step, this one included."`
	Seconds   float64            `json:"seconds,omitzero" doc:"How long this try of a step took."`
	StartedAt time.Time          `json:"started_at,omitzero" doc:"When it began."`
	ChildID   string             `json:"child_id,omitzero" doc:"The child of a fan-out that ended."`
	Message   string             `json:"message,omitzero" doc:"Of a warning."`
}

// stored is the entry without what has a column of its own.
func (e HistoryEntry) stored() []byte {
	e.Seq, e.At = 0, time.Time{}
	text, _ := jsonv2.Marshal(e) // Its texts have been checked or cleaned.
	return text
}

type historyInput struct {
	Ref
	op.Paging
}

func (s *Service) history(ctx context.Context, _ *op.Call, in historyInput) (page op.Page[HistoryEntry], err error) {
	var after int64
	if err := in.After(&after); err != nil {
		return page, err
	}
	entries, err := s.entries(ctx, in.RunID, after, in.Fetch())
	if err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, entries, func(e HistoryEntry) int64 { return e.Seq })
}

func (s *Service) entries(ctx context.Context, id string, after int64, limit int) ([]HistoryEntry, error) {
	rows, _ := s.db.Query(ctx, `SELECT entry, seq, at FROM run_history WHERE run_id = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (e HistoryEntry, err error) {
		if err = row.Scan(&e, &e.Seq, &e.At); e.Tries > 0 {
			e.StartedAt = e.At.Add(-protocol.Seconds(e.Seconds)).Truncate(time.Microsecond)
		}
		return e, err
	})
}

const (
	// Steps and progress send no notification, which would slow every commit, so a stream polls for them.
	followInterval = 250 * time.Millisecond
	keepAlive      = 15 * time.Second
	// A stream ends after this and the client resumes it, which checks its credential again.
	longestStream = 5 * time.Minute
)

func (s *Service) follow(ctx context.Context, _ *op.Call, in historyInput, last string, send func(op.Event) error) (err error) {
	var after int64
	if err := in.After(&after); err != nil {
		return err
	}
	if last != "" {
		if after, err = strconv.ParseInt(last, 10, 64); err != nil {
			return problem.Invalid("Last-Event-ID", "is not the id of an event of this stream")
		}
	}
	var spoke time.Time
	var over bool
	err = s.watchers.await(ctx, in.RunID, every(followInterval), time.After(longestStream), func() (bool, error) {
		var total int64
		var ended bool
		if err := s.db.QueryRow(ctx, `SELECT entries, ended_at IS NOT NULL FROM runs WHERE id = $1`, in.RunID).Scan(&total, &ended); err != nil {
			return false, err
		}
		for after < total {
			entries, err := s.entries(ctx, in.RunID, after, 500)
			if err != nil || len(entries) == 0 {
				return false, err
			}
			for _, e := range entries {
				if err := send(op.Event{ID: strconv.FormatInt(e.Seq, 10), Data: e}); err != nil {
					return false, context.Canceled
				}
				after, spoke = e.Seq, time.Now()
			}
		}
		if over = ended; !over && time.Since(spoke) > keepAlive {
			if spoke = time.Now(); send(op.Event{}) != nil {
				return false, context.Canceled
			}
		}
		return over, nil
	})
	if err == nil && !over {
		return errDraining
	}
	return err
}
