package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/workflows"
)

// command is something that Temporal must be told of a run. Each is safe to send
// twice, so senders need no lock: any of them sends a run's commands from the
// oldest on, and so none goes before those ahead of it have arrived.
type command string

const (
	start  command = "start"
	wake   command = "wake"
	cancel command = "cancel"
	signal command = "signal" // passes the run's events on to the user's own workflow
)

// sendSoon sends the runs' commands in the background. What it drops or fails to send is the relay's.
func (s *Service) sendSoon(ids []string) {
	for _, id := range ids {
		select {
		case s.sending <- struct{}{}:
		default:
			return
		}
		s.background.Go(func() {
			defer func() { <-s.sending }()
			if err := s.send(s.alive, id); err != nil {
				s.log.Debug("a command is left for the relay", "run", id, "error", err)
			}
		})
	}
}

func (s *Service) send(ctx context.Context, runID string) error {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	rows, _ := s.db.Query(ctx, `SELECT id, kind FROM run_commands WHERE run_id = $1 ORDER BY id`, runID)
	pending, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		ID   int64
		Kind command
	}])
	if err != nil {
		return err
	}
	for _, c := range pending {
		if err := s.sendOne(ctx, runID, c.Kind); err != nil {
			return fmt.Errorf("%s: %w", c.Kind, err)
		}
		// Losing this to a crash costs only a repeat, so it need not wait for the disk.
		sent, err := s.db.Exec(ctx, `DELETE FROM run_commands WHERE id = $1 AND set_config('synchronous_commit', 'off', true) = 'off'`, c.ID)
		if err == nil && sent.RowsAffected() == 0 && c.Kind == start {
			// Another sender got past the start, and its later commands may have found no workflow.
			err = s.temporal.Wake(ctx, runID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) sendOne(ctx context.Context, runID string, kind command) error {
	switch kind {
	case start:
		return s.startWorkflow(ctx, runID)
	case cancel:
		return s.temporal.Cancel(ctx, runID)
	case signal:
		return s.forwardEvents(ctx, runID)
	default:
		return s.temporal.Wake(ctx, runID)
	}
}

func (s *Service) startWorkflow(ctx context.Context, runID string) error {
	r, err := s.load(ctx, s.db, runID, "")
	if err != nil || r.ended() {
		return err
	}
	p := workflows.Params{Handler: r.Handler, TaskQueue: r.TaskQueue, Workflow: r.WorkflowType, Lease: protocol.Seconds(r.LeaseSeconds), Next: r.next()}
	err = s.db.QueryRow(ctx, `SELECT CASE WHEN workflow_type <> '' OR octet_length(input::text) <= $2 THEN input END FROM runs WHERE id = $1`,
		runID, shownBytes).Scan((*[]byte)(&p.Input))
	if err != nil {
		return err
	}
	return s.temporal.Start(ctx, runID, r.Tenant, r.Namespace, p)
}

func (s *Service) forwardEvents(ctx context.Context, runID string) error {
	for {
		var seq int64
		var name string
		var payload json.RawMessage
		rows, _ := s.db.Query(ctx, `SELECT seq, name, payload FROM run_events WHERE run_id = $1 ORDER BY seq LIMIT 1`, runID)
		found, err := pgx.ForEachRow(rows, []any{&seq, &name, (*[]byte)(&payload)}, func() error { return nil })
		if err != nil || found.RowsAffected() == 0 {
			return err
		}
		if err := s.temporal.Signal(ctx, runID, seq, name, payload); err != nil {
			return err
		}
		if _, err := s.db.Exec(ctx, `DELETE FROM run_events WHERE run_id = $1 AND seq = $2`, runID, seq); err != nil {
			return err
		}
	}
}

// Relay sends the commands that their own frontends did not. Any number of workers may call it.
func (s *Service) Relay(ctx context.Context) error {
	for {
		// Moving relay_at on claims a command, and keeps one that fails from holding up the rest.
		rows, _ := s.db.Query(ctx, `
			WITH claimed AS (
				UPDATE run_commands SET relay_at = now() + interval '3 seconds'
				WHERE id IN (SELECT id FROM run_commands WHERE relay_at < now() ORDER BY relay_at LIMIT 64 FOR UPDATE SKIP LOCKED)
				RETURNING run_id)
			SELECT DISTINCT run_id FROM claimed`)
		ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := s.temporal.Ping(ctx); err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(8)
		for _, id := range ids {
			group.Go(func() error { return s.send(ctx, id) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}
