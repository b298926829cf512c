package runs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// command is something that Temporal must be told of a run. Each is safe to send twice, so
// senders need no lock. Any of them sends all that a run has, and the start before the others.
type command string

const (
	start      command = "start"
	wake       command = "wake"
	childEnded command = "child_ended" // a wake that the worker which holds the parent may make needless
	signal     command = "signal"      // passes the run's events on to the user's own workflow
	cancel     command = "cancel"
)

type storedCommand struct {
	ID        int64
	Kind      command
	TaskToken []byte
	Failure   *protocol.RunError
}

// dispatch is a run's stored commands, and the run as it was after the last of them.
type dispatch struct {
	*state
	pending []storedCommand
	// sent are the commands that need not be sent again.
	sent []int64
}

func (s *Service) loadDispatch(ctx context.Context, runID string) (d dispatch, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT id, kind, task_token, failure FROM run_commands WHERE run_id = $1 ORDER BY id`, runID).Query(func(rows pgx.Rows) (err error) {
		d.pending, err = pgx.CollectRows(rows, pgx.RowToStructByPos[storedCommand])
		return err
	})
	batch.Queue(selectRun(""), runID).Query(func(rows pgx.Rows) (err error) {
		d.state, err = s.scanRun(rows, runID)
		return err
	})
	batch.Queue(`
		SELECT CASE WHEN workflow_type <> '' OR pg_column_size(input) <= $2 AND octet_length(input::text) <= $2 THEN input END,
			CASE WHEN pg_column_size(result) <= $2 THEN result END
		FROM runs WHERE id = $1`, runID, shownBytes,
	).QueryRow(func(row pgx.Row) error { return row.Scan((*[]byte)(&d.input), (*[]byte)(&d.result)) })
	return d, s.db.SendBatch(ctx, &batch).Close()
}

// ids lists the commands of some kinds, without those that end an activity.
func (d *dispatch) ids(kinds ...command) (ids []int64) {
	for _, c := range d.pending {
		if slices.Contains(kinds, c.Kind) && c.TaskToken == nil && !slices.Contains(d.sent, c.ID) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func (s *Service) send(ctx context.Context, runID string) error {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	d, err := s.loadDispatch(ctx, runID)
	switch {
	case len(d.pending) == 0 && d.state != nil:
		return nil
	case err != nil:
		return err
	case d.ids(cancel) != nil && !d.CancelRequested && (!d.ended() || d.ContinuedAs != nil):
		// Its parent's transaction left this to a later one, which sends the commands in its turn unless it cancels a successor.
		_, err := transact(ctx, s, nil, func(t *txn) (*state, error) { return t.cancel(ctx, runID, nil) })
		if err != nil || !d.ended() {
			return err
		}
	}
	started := false
	if starts := d.ids(start); starts != nil {
		if started, err = s.startWorkflow(ctx, &d); err != nil {
			return fmt.Errorf("%s: %w", start, err)
		}
		d.sent = append(d.sent, starts...)
	}
	err = s.sendTheRest(ctx, &d)
	// Losing this to a crash costs only a repeat, so it need not wait for the disk.
	deleted, deleteErr := s.db.Exec(ctx, `DELETE FROM run_commands WHERE id = ANY($1) AND set_config('synchronous_commit', 'off', true) = 'off'`, d.sent)
	if deleteErr == nil && started && !d.ended() && int(deleted.RowsAffected()) < len(d.sent) {
		// Another sender got past the start, and its later commands may have found no workflow.
		deleteErr = s.temporal.Wake(ctx, runID)
	}
	return errors.Join(err, deleteErr)
}

// sendTheRest sends one of each kind for all of that kind. One that fails holds up no other.
func (s *Service) sendTheRest(ctx context.Context, d *dispatch) (failures error) {
	try := func(kind command, ids []int64, call func(context.Context, string) error) {
		if ids == nil {
			return
		}
		err := call(ctx, d.ID)
		if temporal.RefusedForGood(err) {
			err = s.warn(ctx, d.ID, fmt.Sprintf("Temporal refused a %s for good: %v", kind, err))
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", kind, err))
		} else {
			d.sent = append(d.sent, ids...)
		}
	}
	for _, c := range d.pending {
		if c.TaskToken != nil && c.Failure != nil {
			try(wake, []int64{c.ID}, func(ctx context.Context, id string) error { return s.temporal.Fail(ctx, id, c.TaskToken, *c.Failure) })
		} else if c.TaskToken != nil {
			try(wake, []int64{c.ID}, func(ctx context.Context, id string) error { return s.temporal.Finish(ctx, id, c.TaskToken, d.next()) })
		}
	}
	try(wake, d.ids(wake, childEnded), s.temporal.Wake)
	try(signal, d.ids(signal), s.forwardEvents)
	try(cancel, d.ids(cancel), s.temporal.Cancel)
	return failures
}

// startWorkflow starts even that of a run that has ended, so that every run can be opened in the Temporal UI.
func (s *Service) startWorkflow(ctx context.Context, d *dispatch) (started bool, err error) {
	started, err = s.temporal.Start(ctx, d.ID, d.Tenant, d.Namespace, workflows.Params{
		Handler: d.Handler, Input: d.input, TaskQueue: d.TaskQueue, Workflow: d.WorkflowType, Lease: d.taskTimeout(), Priority: d.Priority, Next: d.next(),
	})
	switch {
	case temporal.RefusedForGood(err):
		refusal := &protocol.RunError{Code: "workflow_refused", Message: "Temporal refused to start the run's workflow: " + err.Error()}
		return false, s.change(ctx, func(t *txn) error {
			r, err := t.lock(ctx, d.ID)
			if err == nil && !r.ended() {
				r.end(Failed, clean(*refusal))
			}
			return err
		})
	case started && d.ended():
		d.sent = d.ids(wake, childEnded, signal, cancel)
	case started && len(d.Waits) == 0 && !d.AwaitingSlot: // It has been given all that a wake would have it find.
		d.sent = d.ids(wake)
	}
	return started, err
}

// forwardEvents takes at most half of the sender's time, which leaves the rest for a cancel.
func (s *Service) forwardEvents(ctx context.Context, runID string) error {
	ctx, stop := context.WithTimeout(ctx, 5*time.Second)
	defer stop()
	for {
		var seq int64
		var name string
		var payload json.RawMessage
		rows, _ := s.db.Query(ctx, `SELECT seq, name, payload FROM run_events WHERE run_id = $1 ORDER BY seq LIMIT 1`, runID)
		found, err := pgx.ForEachRow(rows, []any{&seq, &name, (*[]byte)(&payload)}, func() error { return nil })
		if err != nil || found.RowsAffected() == 0 {
			return err
		}
		refusal := s.temporal.Signal(ctx, runID, seq, name, payload)
		if refusal != nil && !temporal.RefusedForGood(refusal) {
			return refusal
		}
		taken, err := s.db.Exec(ctx, `DELETE FROM run_events WHERE run_id = $1 AND seq = $2`, runID, seq)
		if err == nil && refusal != nil && taken.RowsAffected() > 0 {
			err = s.warn(ctx, runID, fmt.Sprintf("event %q of entry %d was dropped, since Temporal refused it for good: %v", name, seq, refusal))
		}
		if err != nil {
			return err
		}
	}
}

func (s *Service) warn(ctx context.Context, runID, message string) error {
	return s.change(ctx, func(t *txn) error {
		r, err := t.lock(ctx, runID)
		if err == nil {
			r.warn(message)
		}
		return err
	})
}

// relayBatch is how many commands of one tenant the relay sends before it turns to the next.
const relayBatch = 8

// Relay sends the commands that their own frontends did not. Any number of workers may call it.
func (s *Service) Relay(ctx context.Context) error {
	// The runs that a limit holds back get their workflows one at a time.
	_, err := s.db.Exec(ctx, `
		UPDATE run_commands SET relay_at = now() WHERE id = (SELECT id FROM run_commands WHERE relay_at > now() + interval '5 seconds' ORDER BY id LIMIT 1)`)
	for pinged := false; err == nil; pinged = true {
		rows, _ := s.db.Query(ctx, claimCommandsSQL, relayBatch)
		var ids []string
		if ids, err = pgx.CollectRows(rows, pgx.RowTo[string]); len(ids) == 0 {
			break
		}
		if !pinged {
			if err := s.temporal.Ping(ctx); err != nil {
				return err
			}
		}
		err = s.sendAll(ctx, ids)
	}
	return err
}

// sendAll fails only if no run's commands could be sent, so that one run cannot stop the relay.
func (s *Service) sendAll(ctx context.Context, ids []string) error {
	failures := make([]error, len(ids))
	var group errgroup.Group
	group.SetLimit(8)
	for i, id := range ids {
		group.Go(func() error {
			failures[i] = s.send(ctx, id)
			return nil
		})
	}
	if _ = group.Wait(); slices.Contains(failures, nil) {
		return nil
	}
	return failures[0]
}
