package runs

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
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
	RunID      string    `json:"run_id" doc:"The run that got it, which may be a successor of the one that was named."`
	Name       string    `json:"name"`
	Seq        int64     `json:"seq" doc:"The event's entry in the run's history."`
	AcceptedAt time.Time `json:"accepted_at"`
}

// Owner keeps the idempotency receipt for as long as the run.
func (e EventReceipt) Owner() string { return e.RunID }

func (s *Service) raise(ctx context.Context, c *op.Call, in eventInput) (EventReceipt, error) {
	if len(in.Payload) > s.limits.EventBytes {
		return EventReceipt{}, problem.TooLarge("payload", len(in.Payload), s.limits.EventBytes)
	}
	return transact(ctx, s, c, func(t *txn) (receipt EventReceipt, err error) {
		r, err := t.lockLatest(ctx, in.RunID)
		if err == nil {
			err = t.settle(ctx, r)
		}
		switch {
		case err != nil:
			return receipt, err
		case r.ended():
			return receipt, runEnded(r)
		case r.Job != "":
			return receipt, problem.Invalid("run_id", "is a run of %s, which takes no events", r.Handler)
		}
		defer r.wakeIfMoved()
		return t.giveEvent(ctx, r, c.Actor(), in.Name, in.Payload)
	})
}

// giveEvent ends a wait of a settled run with an event, or else keeps it.
func (t *txn) giveEvent(ctx context.Context, r *state, from authz.Actor, name string, payload json.RawMessage) (EventReceipt, error) {
	r.HadEvents = true
	receipt := EventReceipt{r.ID, name, r.record(HistoryEntry{Type: "event", Name: name, Actor: &from}), r.Now}
	// settle has given each wait any older event of its name, so this one is next.
	i := slices.IndexFunc(r.Waits, func(w protocol.Wait) bool { return slices.Contains(eventNames(w), name) })
	if i < 0 {
		return receipt, t.keepEvent(ctx, r, receipt, orNull(payload))
	}
	r.endWait(i, eventOutcome(r.Waits[i], r.Now, []takenEvent{{receipt.Seq, name}}, []json.RawMessage{orNull(payload)}))
	return receipt, nil
}

func (t *txn) keepEvent(ctx context.Context, r *state, e EventReceipt, payload json.RawMessage) error {
	kept, err := t.tx.Exec(ctx, `
		INSERT INTO run_events (run_id, seq, name, payload, accepted_at) SELECT $1, $2, $3, $4, $5
		WHERE (SELECT count(*) FROM run_events WHERE run_id = $1) < $6`, r.ID, e.Seq, e.Name, payload, e.AcceptedAt, t.limits.PendingEvents)
	if err == nil && kept.RowsAffected() == 0 {
		return problem.Invalid("run_id", "already has %d events that no wait has taken, which is the limit", t.limits.PendingEvents)
	}
	if r.WorkflowType != "" && r.busy() {
		r.commands = append(r.commands, signal)
	}
	return err
}

// eventNames lists the events that end a wait.
func eventNames(w protocol.Wait) []string {
	if w.Event != "" {
		return []string{w.Event}
	}
	return w.Events
}

// eventOutcome is what a wait gets for the events that it takes: one, unless it takes all.
func eventOutcome(w protocol.Wait, at time.Time, events []takenEvent, payloads []json.RawMessage) outcome {
	var value protocol.Outcome
	switch {
	case w.TakeAll:
		value.Payloads = append([]json.RawMessage{}, payloads...)
	case w.Event == "":
		value.Name, value.Payload = events[0].Name, payloads[0]
	default:
		value.Payload = payloads[0]
	}
	return outcome{key: w.Key, at: at, value: mustJSON(value), events: events}
}

type keptEvent struct {
	Seq        int64
	Name       string
	AcceptedAt time.Time
	Size       int
}

// eventOutcomes gives each wait the oldest kept event that it can take.
func (t *txn) eventOutcomes(ctx context.Context, r *state) (outcomes []outcome, err error) {
	var names []string
	for _, w := range r.Waits {
		names = append(names, eventNames(w)...)
	}
	if len(names) == 0 {
		return nil, nil
	}
	rows, _ := t.tx.Query(ctx, `
		SELECT seq, name, accepted_at, octet_length(payload::text) AS size FROM run_events WHERE run_id = $1 AND name = ANY($2) ORDER BY seq`, r.ID, names)
	kept, err := pgx.CollectRows(rows, pgx.RowToStructByName[keptEvent])
	if err != nil {
		return nil, err
	}
	for _, w := range r.Waits {
		var taken []takenEvent
		at, size := r.Now, 0
		kept = slices.DeleteFunc(kept, func(e keptEvent) bool {
			if !slices.Contains(eventNames(w), e.Name) || !inTime(w, e.AcceptedAt) {
				return false
			}
			if size += e.Size; len(taken) > 0 && (!w.TakeAll || size > t.limits.CheckpointBytes) {
				return false
			}
			taken, at = append(taken, takenEvent{e.Seq, e.Name}), e.AcceptedAt
			return true
		})
		if len(taken) == 0 && !w.TakeAll {
			continue
		}
		payloads, err := t.takeEvents(ctx, r, taken)
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, eventOutcome(w, at, taken, payloads))
	}
	return outcomes, nil
}

func (t *txn) takeEvents(ctx context.Context, r *state, events []takenEvent) ([]json.RawMessage, error) {
	seqs := make([]int64, len(events))
	for i, e := range events {
		seqs[i] = e.Seq
	}
	rows, _ := t.tx.Query(ctx, `
		WITH taken AS (DELETE FROM run_events WHERE run_id = $1 AND seq = ANY($2) RETURNING seq, payload)
		SELECT payload FROM taken ORDER BY seq`, r.ID, seqs)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (payload json.RawMessage, err error) {
		err = row.Scan((*[]byte)(&payload))
		return payload, err
	})
}

// putEventsBack keeps again the events of an outcome that the handler was never given.
func (t *txn) putEventsBack(ctx context.Context, r *state, key string) error {
	var text []byte
	var d detail
	err := t.tx.QueryRow(ctx, `SELECT value, coalesce(detail, '{}') FROM run_checkpoints WHERE run_id = $1 AND key = $2`, r.ID, key).Scan(&text, &d)
	if err != nil || len(d.Events) == 0 {
		return err
	}
	var value protocol.Outcome
	if err := jsonv2.Unmarshal(text, &value); err != nil {
		return err
	}
	if value.Payloads == nil {
		value.Payloads = []json.RawMessage{value.Payload}
	}
	var batch pgx.Batch
	for i, e := range d.Events {
		batch.Queue(`
			INSERT INTO run_events (run_id, seq, name, payload, accepted_at) SELECT $1, $2, $3, $4, at FROM run_history WHERE run_id = $1 AND seq = $2`,
			r.ID, e.Seq, e.Name, orNull(value.Payloads[i]))
	}
	return t.tx.SendBatch(ctx, &batch).Close()
}

// closePending closes the waits that took events which the handler returned without being given: those with the keys, and those after an entry.
func (t *txn) closePending(ctx context.Context, r *state, keys []string, after *int64) error {
	rows, _ := t.tx.Query(ctx, `
		SELECT key FROM run_checkpoints
		WHERE run_id = $1 AND (key = ANY($2) OR seq > $3) AND kind = 'value' AND NOT by_worker AND detail->'events' IS NOT NULL`, r.ID, keys, after)
	took, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, key := range took {
		if r.close(key, 0); err == nil {
			err = t.putEventsBack(ctx, r, key)
		}
	}
	return err
}
