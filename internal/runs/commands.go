package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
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

// maxSenders bounds the runs whose commands are on their way to Temporal.
const maxSenders = 256

// senders holds the runs whose commands this process is sending, each with whether more have come since.
type senders struct {
	sync.Mutex
	again map[string]bool
}

// sendSoon sends the runs' commands in the background. What it drops or fails to send is the relay's.
// A run has one sender at a time, so a hundred children that end together wake their parent twice.
func (s *Service) sendSoon(ids []string) {
	s.senders.Lock()
	defer s.senders.Unlock()
	for _, id := range ids {
		if _, sending := s.senders.again[id]; sending {
			s.senders.again[id] = true
		} else if len(s.senders.again) < maxSenders {
			s.senders.again[id] = false
			s.background.Go(func() { s.sendUntilDone(id) })
		}
	}
}

func (s *Service) sendUntilDone(id string) {
	for again := true; again; {
		err := s.send(s.alive, id)
		if err != nil {
			s.log.Debug("a command is left for the relay", "run", id, "error", err)
		}
		s.senders.Lock()
		again = s.senders.again[id] && err == nil
		if s.senders.again[id] = false; !again {
			delete(s.senders.again, id)
		}
		s.senders.Unlock()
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
	var ids []int64
	for i, c := range pending {
		// One wake does for all that are in a row.
		if ids = append(ids, c.ID); c.Kind == wake && i+1 < len(pending) && pending[i+1].Kind == wake {
			continue
		}
		if err := s.sendOne(ctx, runID, c.Kind); err != nil {
			return fmt.Errorf("%s: %w", c.Kind, err)
		}
		// Losing this to a crash costs only a repeat, so it need not wait for the disk.
		sent, err := s.db.Exec(ctx, `DELETE FROM run_commands WHERE id = ANY($1) AND set_config('synchronous_commit', 'off', true) = 'off'`, ids)
		if ids = nil; err == nil && sent.RowsAffected() == 0 && c.Kind == start {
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
