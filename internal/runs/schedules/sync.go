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
)

const (
	// catchUpWindow is how late a time may still fire, and catchUpBatch how many one check asks for.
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
	err = s.Temporal.PutSchedule(ctx, temporal.Schedule{
		ID: r.ID, Tenant: r.Tenant, Spec: spec, Paused: paused, CatchUpWindow: catchUpWindow,
		Note: fmt.Sprintf("Schedule %s in %s/%s (%.8x). Change it through Tenure.", r.Name, r.Tenant, r.Namespace, op.Hash(fmt.Sprint(spec))),
	})
	if err == nil && !paused {
		r.FiredUntil, err = s.catchUp(ctx, r, t)
	}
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

// catchUp has Temporal fire the earliest times that are overdue. It returns the time up to which there is none.
func (s *Service) catchUp(ctx context.Context, r row, t timing) (firedUntil time.Time, err error) {
	rows, _ := s.DB.Query(ctx, `
		WITH forgotten AS (DELETE FROM schedule_firings WHERE schedule_id = $1 AND due_at <= $2)
		SELECT due_at FROM schedule_firings WHERE schedule_id = $1 AND due_at > $2 ORDER BY due_at`, r.ID, r.FiredUntil)
	fired, err := pgx.CollectRows(rows, pgx.RowTo[time.Time])
	if err != nil {
		return firedUntil, err
	}
	firedUntil = slices.MaxFunc([]time.Time{r.FiredUntil, r.Now.Add(-catchUpWindow)}, time.Time.Compare)
	var overdue []time.Time
	for at, span := t.next(firedUntil), 0; !at.IsZero() && at.Before(r.Now) && span < catchUpBatch; at = t.next(at) {
		if _, done := slices.BinarySearchFunc(fired, at, time.Time.Compare); !done {
			overdue = append(overdue, at)
		}
		if overdue == nil {
			firedUntil = at
		} else {
			span++
		}
	}
	if overdue != nil {
		err = s.Temporal.Backfill(ctx, r.ID, overdue[0], overdue[len(overdue)-1])
	}
	return firedUntil, err
}

func (s *Service) remove(ctx context.Context, id string) error {
	if err := s.Temporal.DeleteSchedule(ctx, id); err != nil {
		return err
	}
	_, err := s.DB.Exec(ctx, `DELETE FROM schedules WHERE id = $1`, id)
	return err
}
