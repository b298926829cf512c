package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// step is a checkpoint on its way to Postgres.
type step struct {
	held
	key   string
	value json.RawMessage
}

// Checkpoint stores a step's result. Steps that end together share a statement, and so a commit.
func (s *Service) Checkpoint(ctx context.Context, in protocol.Save) (state protocol.LeaseState, err error) {
	one := step{parse(in.Ref), in.Key, orNull(in.Value)}
	if len(one.value) > s.limits.CheckpointBytes {
		return state, problem.TooLarge("value", len(one.value), s.limits.CheckpointBytes)
	}
	if shared, err := s.steps.Do(ctx, one); err == nil && shared != nil {
		return *shared, nil
	}

	// The step was passed over, or the statement failed, perhaps for another step's sake.
	alone, err := s.saveSteps(ctx, []step{one}, "")
	if err == nil && alone[0] != nil {
		return *alone[0], nil
	}
	if violation, _ := errors.AsType[*pgconn.PgError](err); err != nil && (violation == nil || violation.ConstraintName != "run_checkpoints_pkey") {
		return state, err
	}

	// Nothing was stored. The call may be a repeat.
	first, state, err := s.readCheckpoint(ctx, in.Load)
	switch {
	case err != nil:
		return state, err
	case first.Value == nil:
		return state, s.tooManyCheckpoints()
	case !bytes.Equal(op.Hash(first.Value), op.Hash(one.value)):
		return state, problem.Conflict("checkpoint_conflict", "the run already has checkpoint %q, with another value", in.Key)
	}
	return state, nil
}

// saveTogether waits for no lock, so one busy run neither holds up the others nor deadlocks with them.
func (s *Service) saveTogether(ctx context.Context, steps []step) ([]*protocol.LeaseState, error) {
	return s.saveSteps(ctx, steps, "SKIP LOCKED")
}

// saveSteps stores at most one step of each run, if its lease holds. The state of a step that was not stored is nil.
func (s *Service) saveSteps(ctx context.Context, steps []step, locked string) ([]*protocol.LeaseState, error) {
	var runIDs, keys, values, entries []string
	var hashes [][]byte
	for _, one := range steps {
		runIDs, hashes, keys = append(runIDs, one.runID), append(hashes, one.hash), append(keys, one.key)
		values, entries = append(values, string(one.value)), append(entries, string(HistoryEntry{Type: "step", Key: one.key}.stored()))
	}
	states := make([]*protocol.LeaseState, len(steps))
	return states, postgres.EachByIndex(ctx, s.db, func(row pgx.Row) error {
		var n int
		var state protocol.LeaseState
		err := row.Scan(&n, &state.CancelRequested)
		if err == nil {
			states[n-1] = &state
		}
		return err
	}, `
		WITH step AS (
			SELECT step.* FROM unnest($1::text[], $2::bytea[], $3::text[], $4::text[], $5::text[]) WITH ORDINALITY step(run_id, hash, key, value, entry, n),
			LATERAL (
				SELECT FROM runs WHERE `+leaseHolds("run_id", "hash")+` AND checkpoints < $6
				FOR NO KEY UPDATE `+locked+`
			) held
		), run AS (
			UPDATE runs SET entries = entries + 1, checkpoints = checkpoints + 1, updated_at = clock_timestamp()
			FROM step WHERE id = run_id AND id = ANY($1) RETURNING step.*, entries, updated_at, cancel_requested
		), saved AS (
			INSERT INTO run_checkpoints (run_id, key, seq, value, size, created_at)
			SELECT run_id, key, entries, value::json, octet_length(value), updated_at FROM run
		), recorded AS (
			INSERT INTO run_history (run_id, seq, at, entry) SELECT run_id, entries, updated_at, entry::json FROM run
		)
		SELECT n, cancel_requested FROM run`,
		runIDs, hashes, keys, values, entries, s.limits.Checkpoints)
}

func (s *Service) tooManyCheckpoints() error {
	return problem.Invalid("key", "would take the run past its limit of %d checkpoints: split the work into child runs", s.limits.Checkpoints)
}

// ReadCheckpoint returns a checkpoint to the holder of a lease.
func (s *Service) ReadCheckpoint(ctx context.Context, in protocol.Load) (protocol.Checkpoint, error) {
	c, _, err := s.readCheckpoint(ctx, in)
	if err == nil && c.Value == nil {
		err = problem.NotFound("the run has no checkpoint %q", in.Key)
	}
	return c, err
}

func (s *Service) readCheckpoint(ctx context.Context, in protocol.Load) (c protocol.Checkpoint, state protocol.LeaseState, err error) {
	l := parse(in.Ref)
	c.Key = in.Key
	err = s.db.QueryRow(ctx, `
		SELECT value, coalesce(c.created_at, now()), cancel_requested
		FROM runs r LEFT JOIN run_checkpoints c ON c.run_id = r.id AND key = $3 WHERE `+leaseHolds("$1", "$2"),
		l.runID, l.hash, in.Key).Scan((*[]byte)(&c.Value), &c.CreatedAt, &state.CancelRequested)
	if errors.Is(err, pgx.ErrNoRows) {
		err = leaseLost()
	}
	return c, state, err
}
