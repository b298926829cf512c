package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/workflows"
)

const (
	// A check fires a time itself once Temporal is overdueAfter late with it.
	overdueAfter = 2 * time.Second
	// catchUpWindow is how late a time may still fire, and catchUpBatch how many one check fires.
	catchUpWindow = 24 * time.Hour
	catchUpBatch  = 100
	// A schedule that has not changed is compared with Temporal's after checkInterval, or
	// later if there are so many that this would leave less than checkSpacing between two.
	checkInterval = 10 * time.Second
	checkSpacing  = 200 * time.Millisecond
)

// Sync brings Temporal in step with the schedules that have changed or are due for a check. Any number of workers may call it.
func (s *Service) Sync(ctx context.Context) error {
	for {
		rows, _ := s.DB.Query(ctx, `
			UPDATE schedules SET check_at = now() + $1
			WHERE id = ANY (ARRAY(SELECT id FROM schedules WHERE check_at <= now() ORDER BY check_at LIMIT 8 FOR NO KEY UPDATE SKIP LOCKED))
			RETURNING `+columns, checkInterval)
		due, err := pgx.CollectRows(rows, pgx.RowToStructByPos[row])
		for _, r := range due {
			err = errors.Join(err, s.sync(ctx, r))
		}
		if err != nil || len(due) == 0 {
			return err
		}
	}
}

func (s *Service) sync(ctx context.Context, r row) error {
	ctx, cancel := context.WithTimeout(ctx, checkInterval/2)
	defer cancel()
	if r.Deleted {
		return s.remove(ctx, r.ID)
	}
	t, err := r.timing()
	if err != nil {
		return err
	}
	stopped, err := s.whyStopped(ctx, s.DB, r)
	if err != nil {
		return err
	}
	spec, paused := t.spec(r.Now.Add(-catchUpWindow)), r.Paused || stopped != ""
	if !paused {
		if r.FiredUntil, err = s.catchUp(ctx, r, t); err != nil {
			return err
		}
	}
	err = s.Temporal.PutSchedule(ctx, temporal.Schedule{
		ID: r.ID, Tenant: r.Tenant, Spec: spec, Paused: paused, CatchUpWindow: catchUpWindow,
		Note: fmt.Sprintf("Schedule %s in %s/%s (%.8x). Change it through Tenure.", r.Name, r.Tenant, r.Namespace, op.Hash(fmt.Sprint(spec))),
	})
	if err != nil {
		return err
	}
	// If the row has changed meanwhile, Temporal may have been given the older revision last.
	checked, err := s.DB.Exec(ctx, `
		UPDATE schedules SET fired_until = CASE revision WHEN $2 THEN greatest(fired_until, $3) ELSE fired_until END,
			check_at = CASE revision WHEN $2 THEN now() + greatest($4, (SELECT count(*) FROM schedules) * $5::interval) ELSE now() END
		WHERE id = $1`, r.ID, r.Revision, r.FiredUntil, checkInterval, checkSpacing)
	if err == nil && checked.RowsAffected() == 0 {
		return s.remove(ctx, r.ID)
	}
	return err
}

// catchUp fires the earliest times that are overdue, and returns the time up to which all have fired.
// It does not ask Temporal for a backfill: a schedule that only lags would fire those times twice, and lag more.
func (s *Service) catchUp(ctx context.Context, r row, t timing) (firedUntil time.Time, err error) {
	rows, _ := s.DB.Query(ctx, `
		WITH forgotten AS (DELETE FROM schedule_firings WHERE schedule_id = $1 AND due_at <= $2)
		SELECT due_at FROM schedule_firings WHERE schedule_id = $1 AND due_at > $2 ORDER BY due_at`, r.ID, r.FiredUntil)
	fired, err := pgx.CollectRows(rows, pgx.RowTo[time.Time])
	if err != nil {
		return firedUntil, err
	}
	firedUntil = slices.MaxFunc([]time.Time{r.FiredUntil, r.Now.Add(-catchUpWindow)}, time.Time.Compare)
	for at, count := t.next(firedUntil), 0; !at.IsZero() && r.Now.Sub(at) > overdueAfter && count < catchUpBatch; at = t.next(at) {
		if _, done := slices.BinarySearchFunc(fired, at, time.Time.Compare); !done {
			if _, err := s.Fire(ctx, workflows.Firing{ScheduleID: r.ID, At: at}); err != nil {
				return firedUntil, err
			}
			count++
		}
		firedUntil = at
	}
	return firedUntil, nil
}

func (s *Service) remove(ctx context.Context, id string) error {
	if err := s.Temporal.DeleteSchedule(ctx, id); err != nil {
		return err
	}
	_, err := s.DB.Exec(ctx, `DELETE FROM schedules WHERE id = $1`, id)
	return err
}
