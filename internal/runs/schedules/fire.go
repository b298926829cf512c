package schedules

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/workflows"
)

const lastRunOpen = "last_run_open"

// Fire starts the run for one of a schedule's times, unless that time has been dealt with. It returns the id of a run that it starts.
func (s *Service) Fire(ctx context.Context, f workflows.Firing) (string, error) {
	return s.Runs.StartWithin(ctx, nil, func(tx pgx.Tx, start runs.Starter) (string, error) {
		rows, _ := tx.Query(ctx, `SELECT `+columns+` FROM schedules WHERE id = $1 AND NOT deleted AND NOT paused `+forUpdate, f.ScheduleID)
		r, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[row])
		if errors.Is(err, pgx.ErrNoRows) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		// Temporal may not have heard of a change yet.
		if t, err := r.timing(); err != nil || !t.includes(f.At) || !f.At.After(r.FiredUntil) {
			return "", err
		}
		first, err := tx.Exec(ctx, `INSERT INTO schedule_firings VALUES ($1, $2) ON CONFLICT DO NOTHING`, r.ID, f.At)
		if err != nil || first.RowsAffected() == 0 {
			return "", err
		}
		firing := ScheduleFiring{At: f.At.UTC(), Outcome: "started"}
		id, err := startRun(ctx, tx, r, "put_schedule", start)
		switch refusal := problem.As(err); {
		case problem.Is(err, lastRunOpen):
			firing.Outcome, firing.Reason = "skipped", refusal.Detail
		case refusal != nil:
			firing.Outcome, firing.Reason = "refused", refusal.Detail
		case err != nil:
			return "", err
		}
		if r.LastFiring != nil && r.LastFiring.At.After(f.At) {
			return id, nil
		}
		_, err = tx.Exec(ctx, `UPDATE schedules SET last_firing = $2 WHERE id = $1`, r.ID, firing)
		return id, err
	})
}

// startRun starts a run of a schedule that the transaction has locked.
func startRun(ctx context.Context, tx pgx.Tx, r row, operation string, start runs.Starter) (string, error) {
	if r.Overlap == skip {
		if last, open, err := lastRun(ctx, tx, r); err != nil {
			return "", err
		} else if open {
			return "", problem.Conflict(lastRunOpen, "the schedule's last run, %s, is still %s, and its overlap is skip", last.ID, last.Status)
		}
	}
	id, err := start(runs.Order{
		Tenant: r.Tenant, Namespace: r.Namespace, Handler: r.Handler, Operation: operation,
		Actor: r.actor(), Input: r.Input, Tags: []string{"schedule:" + r.Name},
	})
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE schedules SET last_run_id = $2 WHERE id = $1`, r.ID, id)
	}
	return id, err
}
