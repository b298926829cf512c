package runs

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// leaseHolds is the fence on everything that a worker does in mid-lease, given the SQL for a run's id and a token's hash.
func leaseHolds(runID, hash string) string {
	return `id = ` + runID + ` AND lease_hash = ` + hash + ` AND lease_expires_at > clock_timestamp()`
}

// Heartbeat renews a lease, though not past the deadline nor after a cancel request.
// It returns the task token when Temporal is due to hear that the worker lives.
func (s *Service) Heartbeat(ctx context.Context, in protocol.Heartbeat) (state protocol.LeaseState, taskToken []byte, err error) {
	l := parse(in.Ref)
	progress := in.Progress
	if progress != nil {
		progress = &protocol.Progress{Fraction: progress.Fraction, Message: problem.Clean(progress.Message, 1024)}
	}
	err = s.db.QueryRow(ctx, `
		WITH before AS (
			SELECT id, coalesce($3::jsonb IS NOT NULL AND $3 IS DISTINCT FROM progress, false) AS moved,
				lease_relayed_at < now() - lease_seconds / 4 * interval '1 second' AS due
			FROM runs WHERE `+leaseHolds("$1", "$2")+` FOR NO KEY UPDATE
		), renewed AS (
			UPDATE runs r SET
				lease_expires_at = CASE WHEN cancel_requested THEN lease_expires_at
					ELSE least(clock_timestamp() + lease_seconds * interval '1 second', deadline) END,
				lease_relayed_at = CASE WHEN due THEN now() ELSE lease_relayed_at END,
				progress = coalesce($3, progress), entries = entries + moved::int,
				updated_at = CASE WHEN moved THEN clock_timestamp() ELSE updated_at END
			FROM before WHERE r.id = before.id RETURNING r.id, entries, updated_at, cancel_requested, moved, due
		), recorded AS (
			INSERT INTO run_history (run_id, seq, at, entry) SELECT id, entries, updated_at, $4 FROM renewed WHERE moved
		)
		SELECT cancel_requested, (SELECT task_token FROM run_leases WHERE token_hash = $2 AND due) FROM renewed`,
		l.runID, l.hash, progress, HistoryEntry{Type: "progress", Progress: progress}.stored()).Scan(&state.CancelRequested, &taskToken)
	if errors.Is(err, pgx.ErrNoRows) {
		err = leaseLost()
	}
	return state, taskToken, err
}

// Fenced runs work in a transaction that commits only if the lease holds, and gives it the run's id.
func (s *Service) Fenced(ctx context.Context, ref protocol.Ref, work func(tx pgx.Tx, runID string) error) error {
	l := parse(ref)
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		locked, err := tx.Exec(ctx, `SELECT FROM runs WHERE `+leaseHolds("$1", "$2")+` FOR NO KEY UPDATE`, l.runID, l.hash)
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return leaseLost()
		}
		return work(tx, l.runID)
	})
}
