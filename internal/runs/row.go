package runs

import (
	"context"
	"errors"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// row is the columns of a run that its transitions read or change. The migrations describe them.
type row struct {
	// Now is by Postgres's clock, the only one that decides.
	Now time.Time

	ID, Tenant, Namespace, Handler   string
	HandlerVersion                   int
	Job                              authz.Capability
	ParentID                         *string
	Depth                            int
	Subject, Credential, Traceparent string
	TaskQueue, WorkflowType          string
	Retry                            protocol.RetryPolicy
	LeaseSeconds                     float64
	Deadline                         *time.Time

	Status               string
	Error                *protocol.RunError
	Waits                []protocol.Wait
	Attempt, Failures    int
	CancelRequested      bool
	Fence                int64
	LeaseHash            []byte
	LeaseExpiresAt       *time.Time
	NotBefore, UpdatedAt time.Time
	EndedAt              *time.Time
	Entries              int64
	Checkpoints          int

	Journaled               bool
	JournalSeq, LeasedAtSeq int64
	UndoDeclared            bool
	Ending                  *ending
	UndoUntil               *time.Time
}

// ending is how a run will end once its undo steps have run.
type ending struct {
	Status  string             `json:"status"`
	Error   *protocol.RunError `json:"error"`
	Attempt int                `json:"attempt"`
}

func (r *row) actor() authz.Actor {
	return authz.Actor{SubjectID: r.Subject, CredentialID: r.Credential}
}

func noSuchRun(id string) error { return problem.NotFound("there is no run %q", id) }

func (s *Service) load(ctx context.Context, db postgres.Querier, id, locking string) (*state, error) {
	// The clock is read outside the subquery, and so after any wait for the lock.
	rows, _ := db.Query(ctx, `SELECT clock_timestamp() AS now, r.* FROM (`+loadRunSQL+locking+`) r`, id)
	loaded, err := pgx.CollectOneRow(rows, pgx.RowToStructByName[row])
	if errors.Is(err, pgx.ErrNoRows) {
		err = noSuchRun(id)
	}
	return &state{row: loaded, statusBefore: loaded.Status, undoTime: time.Duration(s.limits.UndoSeconds) * time.Second}, err
}

// queueWrites adds to a batch all that has changed since the run was loaded.
func (r *state) queueWrites(batch *pgx.Batch) error {
	if r.changed {
		waits, err := jsonv2.Marshal(r.Waits)
		if err != nil {
			return err
		}
		batch.Queue(saveRunSQL, pgx.StrictNamedArgs{
			"id": r.ID, "now": r.Now, "status": r.Status, "error": r.Error, "result": r.result, "waits": waits,
			"attempt": r.Attempt, "failures": r.Failures, "cancel_requested": r.CancelRequested, "fence": r.Fence,
			"lease_hash": r.LeaseHash, "lease_expires_at": r.LeaseExpiresAt, "not_before": r.NotBefore,
			"updated_at": r.UpdatedAt, "ended_at": r.EndedAt, "entries": r.Entries, "checkpoints": r.Checkpoints,
			"journaled": r.Journaled, "journal_seq": r.JournalSeq, "leased_at_seq": r.LeasedAtSeq,
			"undo_declared": r.UndoDeclared, "ending": r.Ending, "undo_until": r.UndoUntil,
		})
	}
	for _, e := range r.history {
		queueHistory(batch, r.ID, e)
	}
	for _, e := range r.journal {
		value, detail := orNull(e.value), e.detail.stored()
		batch.Queue(putEntrySQL, r.ID, e.key, e.seq, e.kind, e.byWorker, value, detail, len(value)+len(detail), r.Now)
	}
	for _, key := range r.settled {
		batch.Queue(`UPDATE run_checkpoints SET settled = true WHERE run_id = $1 AND key = $2 AND kind = 'failure'`, r.ID, key)
	}
	for _, kind := range r.commands {
		queueCommand(batch, r.ID, kind)
	}
	return nil
}

func queueHistory(batch *pgx.Batch, runID string, e HistoryEntry) {
	batch.Queue(`INSERT INTO run_history (run_id, seq, at, entry) VALUES ($1, $2, $3, $4)`, runID, e.Seq, e.At, e.stored())
}

func queueCommand(batch *pgx.Batch, runID string, kind command) {
	batch.Queue(`INSERT INTO run_commands (run_id, kind) VALUES ($1, $2)`, runID, kind)
}
