// Package schedules starts runs at set times.
//
// A schedule is a row in Postgres, and a Temporal Schedule that is kept in step with it.
// Temporal may report a time twice, or drop one as its schedule changes. Postgres
// remembers which have come, so it starts one run for each and asks again for the rest.
package schedules

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/runs/temporal"
)

// Service keeps the schedules of all tenants.
type Service struct {
	DB       *pgxpool.Pool
	Runs     *runs.Service
	Handlers *handlers.Service
	Schemas  *userschema.Checker
	Temporal *temporal.Client
	// Max bounds the schedules of one tenant.
	Max int
	// RequireValidKey refuses an actor whose key has been revoked or has expired.
	RequireValidKey func(context.Context, postgres.Querier, authz.Actor) error
}

// Schedule starts runs of a handler's highest version.
type Schedule struct {
	Namespace     string          `json:"namespace"`
	Name          string          `json:"name"`
	Handler       string          `json:"handler"`
	Input         json.RawMessage `json:"input"`
	Redacted      bool            `json:"redacted" doc:"Whether the input is left out, since the caller neither made the schedule nor may read its runs."`
	Cron          *string         `json:"cron"`
	EverySeconds  *int            `json:"every_seconds"`
	Timezone      *string         `json:"timezone"`
	Overlap       string          `json:"overlap" enum:"skip,allow"`
	Paused        bool            `json:"paused"`
	Declared      bool            `json:"declared" doc:"Whether it comes from its handler's registration."`
	StoppedReason *string         `json:"stopped_reason" doc:"Set when the key that made it has ended. It fires again once it is put with another."`
	NextRuns      []time.Time     `json:"next_runs" doc:"Its next five times. Empty if it is paused or stopped."`
	LastRun       *ScheduledRun   `json:"last_run"`
	LastFiring    *ScheduleFiring `json:"last_firing" doc:"What came of the latest of its times."`
	CreatedAt     time.Time       `json:"created_at"`
	UpdatedAt     time.Time       `json:"updated_at"`
}

// ScheduledRun is a run that a schedule started.
type ScheduledRun struct {
	ID        string    `json:"id"`
	Status    string    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
}

// ScheduleFiring is one of a schedule's times.
type ScheduleFiring struct {
	At      time.Time `json:"at"`
	Outcome string    `json:"outcome" enum:"started,skipped,refused"`
	Reason  string    `json:"reason,omitzero" doc:"Why no run was started."`
}

type row struct {
	ID, Tenant, Namespace, Name, Handler         string
	Input                                        json.RawMessage
	Cron                                         string
	EverySeconds                                 int
	Timezone, Overlap                            string
	Paused, Declared, Deleted                    bool
	Subject, Credential                          string
	Revision                                     int64
	Since, FiredUntil, CreatedAt, UpdatedAt, Now time.Time
	LastFiring                                   *ScheduleFiring
	LastRunID                                    *string
}

const columns = `id, tenant, namespace, name, handler, input, cron, every_seconds, timezone, overlap, paused, declared, deleted,
	subject, credential, revision, since, fired_until, created_at, updated_at, clock_timestamp(), last_firing, last_run_id`

// find returns a schedule. lock is empty or a locking clause.
func find(ctx context.Context, db postgres.Querier, tenant, namespace, name, lock string) (row, error) {
	rows, _ := db.Query(ctx, `SELECT `+columns+` FROM schedules WHERE tenant = $1 AND namespace = $2 AND name = $3 AND NOT deleted `+lock, tenant, namespace, name)
	r, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[row])
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.NotFound("namespace %q has no schedule %q", namespace, name)
	}
	return r, err
}

func (r row) actor() authz.Actor {
	return authz.Actor{SubjectID: r.Subject, CredentialID: r.Credential}
}

func (r row) scope() authz.Scope {
	return authz.Scope{Namespace: r.Namespace, Handler: r.Handler, StartedBy: r.Subject}
}

func (r row) timing() (timing, error) {
	return parseTiming(r.Cron, r.EverySeconds, r.Timezone, r.Since)
}

// whyStopped is empty while the key that made a schedule holds.
func (s *Service) whyStopped(ctx context.Context, db postgres.Querier, r row) (string, error) {
	err := s.RequireValidKey(ctx, db, r.actor())
	if refusal := problem.As(err); refusal != nil {
		return refusal.Detail, nil
	}
	return "", err
}

// lastRun is nil if the schedule has started none, or retention has deleted it.
func lastRun(ctx context.Context, db postgres.Querier, r row) (run *ScheduledRun, open bool, err error) {
	if r.LastRunID == nil {
		return nil, false, nil
	}
	run = &ScheduledRun{ID: *r.LastRunID}
	err = db.QueryRow(ctx, `SELECT status, created_at, ended_at IS NULL FROM runs WHERE id = $1`, run.ID).Scan(&run.Status, &run.CreatedAt, &open)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, false, nil
	}
	return run, open, err
}

func (s *Service) show(ctx context.Context, caller *authz.Caller, r row) (Schedule, error) {
	shown := Schedule{
		Namespace: r.Namespace, Name: r.Name, Handler: r.Handler, Input: r.Input, Redacted: !caller.SeesContent(r.scope()),
		Cron: orNull(r.Cron), EverySeconds: orNull(r.EverySeconds), Timezone: orNull(r.Timezone), Overlap: r.Overlap,
		Paused: r.Paused, Declared: r.Declared, LastFiring: r.LastFiring, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
	}
	if shown.Redacted {
		// A refusal may quote the input.
		if shown.Input = nil; r.LastFiring != nil {
			shown.LastFiring = &ScheduleFiring{At: r.LastFiring.At, Outcome: r.LastFiring.Outcome}
		}
	}
	stopped, err := s.whyStopped(ctx, s.DB, r)
	if err != nil {
		return shown, err
	}
	if shown.StoppedReason = orNull(stopped); !r.Paused && stopped == "" {
		t, err := r.timing()
		if err != nil {
			return shown, err
		}
		for at := t.next(r.Now); len(shown.NextRuns) < 5 && !at.IsZero(); at = t.next(at) {
			shown.NextRuns = append(shown.NextRuns, at)
		}
	}
	shown.LastRun, _, err = lastRun(ctx, s.DB, r)
	return shown, err
}

func orNull[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}
