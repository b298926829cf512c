package schedules

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/runs/handlers"
)

const (
	skip        = "skip"
	forUpdate   = "FOR NO KEY UPDATE"
	markDeleted = `UPDATE schedules SET deleted = true, input = 'null', revision = revision + 1, check_at = '-infinity' WHERE `
)

// accept refuses a schedule that could start no run of h, and fills in its input if it has none.
func (s *Service) accept(checks *userschema.Checks, r *row, h handlers.Handler) error {
	r.Handler, r.Since = h.Name, time.Now()
	if _, err := r.timing(); err != nil {
		return err
	}
	if r.Input == nil {
		if r.Input = json.RawMessage("null"); s.Runs.AcceptInput(checks, "input", r.Tenant, h, r.Input) == nil {
			return nil
		}
		r.Input = json.RawMessage("{}")
	}
	return s.Runs.AcceptInput(checks, "input", r.Tenant, h, r.Input)
}

// store makes or replaces a schedule, and reads it back into r. replacing is first shown the one that has r's name, if one does.
func (s *Service) store(ctx context.Context, tx pgx.Tx, r *row, replacing func(old row) error) error {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('schedules ' || $1, 0))`, r.Tenant); err != nil {
		return err
	}
	var since *time.Time
	switch old, err := find(ctx, tx, r.Tenant, r.Namespace, r.Name, forUpdate); {
	case problem.Is(err, "not_found"):
		r.ID = token.New("sch")
		if err := s.checkRoom(ctx, tx, r.Tenant); err != nil {
			return err
		}
	case err != nil:
		return err
	default:
		if err := replacing(old); err != nil {
			return err
		}
		stopped, err := s.whyStopped(ctx, tx, old)
		if err != nil {
			return err
		}
		// Times that passed while it was paused or stopped are not made up for.
		if r.ID = old.ID; !old.Paused && stopped == "" && old.Cron == r.Cron && old.EverySeconds == r.EverySeconds && old.Timezone == r.Timezone {
			since = &old.Since
		}
	}
	rows, _ := tx.Query(ctx, `
		INSERT INTO schedules (id, tenant, namespace, name, handler, input, cron, every_seconds, timezone, overlap, paused, declared, subject, credential, since, check_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, coalesce($15, now()), '-infinity')
		ON CONFLICT (id) DO UPDATE SET
			handler = $5, input = $6, cron = $7, every_seconds = $8, timezone = $9, overlap = $10, paused = $11, declared = $12, subject = $13, credential = $14,
			since = excluded.since, check_at = excluded.check_at, revision = schedules.revision + 1, updated_at = now()
		RETURNING `+columns,
		r.ID, r.Tenant, r.Namespace, r.Name, r.Handler, r.Input, r.Cron, r.EverySeconds, r.Timezone, r.Overlap, r.Paused, r.Declared, r.Subject, r.Credential, since)
	stored, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[row])
	*r = stored
	return err
}

func (s *Service) checkRoom(ctx context.Context, tx pgx.Tx, tenant string) error {
	var count int
	if err := tx.QueryRow(ctx, `SELECT count(*) FROM schedules WHERE tenant = $1 AND NOT deleted`, tenant).Scan(&count); err != nil || count < s.Max {
		return err
	}
	return problem.Conflict("too_many_schedules", "tenant %q has %d schedules, which is the limit: delete one", tenant, count)
}

// Declare gives a handler the schedule that its highest version declares, or deletes the one that it no longer does.
func (s *Service) Declare(ctx context.Context, tx pgx.Tx, change handlers.Change) error {
	h := change.Highest
	if !change.Cron {
		return nil
	}
	if h == nil || h.Cron == "" {
		_, err := tx.Exec(ctx, markDeleted+`tenant = $1 AND namespace = $2 AND name = $3 AND declared AND NOT deleted`, change.Tenant, change.Namespace, change.Name)
		return err
	}
	r := row{
		Tenant: change.Tenant, Namespace: h.Namespace, Name: h.Name, Cron: h.Cron, Timezone: h.Timezone,
		Overlap: skip, Declared: true, Subject: h.Subject, Credential: h.Credential,
	}
	if err := s.accept(change.Checks, &r, *h); err != nil {
		if refusal := problem.As(err); refusal != nil && r.Input != nil {
			return problem.Invalid("cron", "starts runs with no input, which the handler refuses (%s): give its parameters defaults", refusal.Detail)
		}
		return err
	}
	return s.store(ctx, tx, &r, func(old row) error {
		if r.Paused = old.Paused; !old.Declared {
			return problem.Conflict("handler_conflict", "handler %q declares a schedule, and there is another of that name: delete it", h.Name)
		}
		return nil
	})
}
