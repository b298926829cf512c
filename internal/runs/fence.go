package runs

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Heartbeat renews a lease, though not past the deadline nor after a cancel request.
// It returns the task token when Temporal is due to hear that the worker lives.
func (s *Service) Heartbeat(ctx context.Context, in protocol.Heartbeat) (state protocol.LeaseState, taskToken []byte, err error) {
	l := parse(in.Ref)
	progress := in.Progress
	if progress != nil {
		progress = &protocol.Progress{Fraction: progress.Fraction, Message: problem.Clean(progress.Message, 1024)}
	}
	err = s.db.QueryRow(ctx, heartbeatSQL,
		l.runID, l.hash, progress, HistoryEntry{Type: "progress", Progress: progress}.stored(), TaskHeartbeatInterval.Seconds()).Scan(&state.CancelRequested, &taskToken)
	if errors.Is(err, pgx.ErrNoRows) {
		err = leaseLost()
	}
	return state, taskToken, err
}

// lockHeld locks the run of a lease that holds.
func (t *txn) lockHeld(ctx context.Context, l held) (*state, error) {
	r, err := t.lock(ctx, l.runID)
	if err == nil && !r.heldBy(l) {
		err = leaseLost()
	}
	return r, err
}

// Fenced runs work in a transaction that commits only if the lease holds, and gives it the run's id.
func (s *Service) Fenced(ctx context.Context, ref protocol.Ref, work func(tx pgx.Tx, runID string) error) error {
	l := parse(ref)
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		locked, err := tx.Exec(ctx, `SELECT FROM runs WHERE id = $1 AND lease_holds(runs, $2) FOR NO KEY UPDATE`, l.runID, l.hash)
		if err != nil {
			return err
		}
		if locked.RowsAffected() == 0 {
			return leaseLost()
		}
		return work(tx, l.runID)
	})
}
