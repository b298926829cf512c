package runs

import (
	"context"
	"strconv"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// HistoryEntry is one thing that happened to a run.
type HistoryEntry struct {
	Seq       int64              `json:"seq,omitzero" required:"true" doc:"Counts from 1 without gaps."`
	At        time.Time          `json:"at,omitzero" required:"true"`
	Type      string             `json:"type" doc:"created, carried, attempt_started, attempt_failed, released, step, step_failed, struck_out, progress, wait_opened, suspended, event, event_unread, answer, child_ended, wait_ended, closed, resumed, warning, cancel_requested, undo_started, continued or ended. A later release may add more."`
	Status    string             `json:"status,omitzero" doc:"The run's status from here on, if this changed it."`
	Attempt   int                `json:"attempt,omitzero"`
	Worker    string             `json:"worker,omitzero"`
	Key       string             `json:"key,omitzero" doc:"Of a step, a wait or a question."`
	Keys      []string           `json:"keys,omitzero" doc:"Of the waits that a run is suspended on."`
	Kind      string             `json:"kind,omitzero" doc:"Of a wait that is opened or an entry that is carried, as in a run's steps."`
	Outcome   string             `json:"outcome,omitzero" doc:"Of a wait that ended: timed_out, the status of its child run, or failed if any child of a fan-out did not succeed."`
	Name      string             `json:"name,omitzero" doc:"Of an event, or of the handler, the event or the throttle that a wait is for."`
	Action    string             `json:"action,omitzero" doc:"Of an answer."`
	Progress  *protocol.Progress `json:"progress,omitzero"`
	Error     *protocol.RunError `json:"error,omitzero"`
	Actor     *authz.Actor       `json:"actor,omitzero" doc:"Who did it."`
	Tries     int                `json:"tries,omitzero" doc:"Of a step, this one included."`
	Seconds   float64            `json:"seconds,omitzero" doc:"How long this try of a step took."`
	StartedAt time.Time          `json:"started_at,omitzero" doc:"When it began."`
	ChildID   string             `json:"child_id,omitzero" doc:"The child that a wait is for, or one of a fan-out that ended."`
	EventSeq  int64              `json:"event_seq,omitzero" doc:"Of an unread event: the entry of its arrival."`
	RunID     string             `json:"run_id,omitzero" doc:"The successor that a run is continued as. In a successor or a retry, the run that it or an event came from."`
	Message   string             `json:"message,omitzero" doc:"Of a warning, or of a release that no worker asked for."`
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

func (s *Service) follow(ctx context.Context, _ *op.Call, in historyInput, last string, send op.Send) (err error) {
	var after int64
	if err := in.After(&after); err != nil {
		return err
	}
	if after, err = resumeAt("Last-Event-ID", last, after); err != nil {
		return err
	}
	return s.watchers.follow(ctx, in.RunID, false, send, func() (ended bool, err error) {
		after, ended, err = s.sendEntries(ctx, in.RunID, after, send)
		return ended, err
	})
}

// sendEntries sends the entries that follow one, and returns the last. They are all that the run will have if it has ended.
func (s *Service) sendEntries(ctx context.Context, id string, after int64, send op.Send) (last int64, ended bool, err error) {
	var total int64
	if err := s.db.QueryRow(ctx, `SELECT entries, ended_at IS NOT NULL FROM runs WHERE id = $1`, id).Scan(&total, &ended); err != nil {
		return after, false, err
	}
	for after < total {
		entries, err := s.entries(ctx, id, after, 100)
		if err != nil || len(entries) == 0 {
			return after, false, err
		}
		events := make([]op.Event, len(entries))
		for i, e := range entries {
			events[i], after = op.Event{ID: strconv.FormatInt(e.Seq, 10), Data: e}, e.Seq
		}
		if err := send(events...); err != nil {
			return after, false, err
		}
	}
	return after, ended, nil
}
