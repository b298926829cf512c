package schedules

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
)

// Operations declares the schedule routes. Each is authorized against the schedule's handler.
func (s *Service) Operations() []*op.Operation {
	starters := []authz.Capability{authz.RunStart}
	located := op.Locate(func(ctx context.Context, c *op.Call, in ScheduleRef) (authz.Scope, error) {
		r, err := find(ctx, s.DB, c.Tenant, cmp.Or(in.Namespace, op.DefaultNamespace), in.Schedule, "")
		return r.scope(), err
	})
	return op.Group("schedules",
		op.Define(op.Spec{
			ID: "put_schedule", Route: "PUT /v1/schedules/{schedule}",
			Needs: authz.RunStart, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary:     "Make or replace a schedule that starts runs of a handler.",
			Description: "Its runs are started as the caller, and it stops when the caller's key is revoked.",
		}, s.put),
		op.Define(op.Spec{
			ID: "get_schedule", Route: "GET /v1/schedules/{schedule}",
			Needs: authz.RunRead, Or: starters, Effect: op.Read, MCP: op.OptInTool,
			Summary: "Give a schedule with its next times and its last run.",
		}, s.get, located),
		op.Define(op.Spec{
			ID: "list_schedules", Route: "GET /v1/schedules",
			Needs: authz.RunRead, Or: starters, FiltersByGrant: true, Effect: op.Read, MCP: op.OptInTool,
			Summary: "List schedules by name.",
		}, s.list),
		op.Define(op.Spec{
			ID: "delete_schedule", Route: "DELETE /v1/schedules/{schedule}",
			Needs: authz.RunStart, FiltersByGrant: true, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Delete a schedule. The runs that it started go on.",
		}, s.delete),
		op.Define(op.Spec{
			ID: "trigger_schedule", Route: "POST /v1/schedules/{schedule}/trigger", Status: http.StatusAccepted,
			Needs: authz.RunStart, Effect: op.Keyed, MCP: op.OptInTool,
			Summary:     "Start a schedule's run now, even if it is paused.",
			Description: "If its overlap is skip and its last run is open, that is a conflict.",
		}, s.trigger, located),
	)
}

// ScheduleRef is an input that names a schedule.
type ScheduleRef struct {
	op.Namespaced
	Schedule string `json:"schedule" is:"name"`
}

type putInput struct {
	ScheduleRef
	Handler      string          `json:"handler" is:"name"`
	Input        json.RawMessage `json:"input,omitzero" doc:"If omitted, null, or {} for a handler that takes an object."`
	Cron         string          `json:"cron,omitzero" maxBytes:"256" doc:"Five fields as in crontab, or a name such as @daily."`
	EverySeconds int             `json:"every_seconds,omitzero" minimum:"1" maximum:"315360000" doc:"In place of cron. It counts from when it is set."`
	Timezone     string          `json:"timezone,omitzero" maxBytes:"64" doc:"Of cron, such as Europe/Paris. UTC if omitted."`
	Overlap      string          `json:"overlap,omitzero" enum:"skip,allow" doc:"Whether a run starts while the last is open. skip if omitted."`
	Paused       bool            `json:"paused,omitzero"`
}

func (in putInput) HandlerName() string { return in.Handler }

type listInput struct {
	op.Namespaced
	op.Paging
}

func (s *Service) put(ctx context.Context, c *op.Call, in putInput) (Schedule, error) {
	r := row{
		Tenant: c.Tenant, Namespace: c.Namespace, Name: in.Schedule, Cron: in.Cron, EverySeconds: in.EverySeconds, Timezone: in.Timezone,
		Input: in.Input, Overlap: cmp.Or(in.Overlap, skip), Paused: in.Paused, Subject: c.Subject, Credential: c.CredentialID,
	}
	h, err := s.Handlers.Find(ctx, s.DB, c.Tenant, c.Namespace, in.Handler, 0)
	if err == nil {
		err = s.accept(s.Schemas.Direct(ctx), &r, h)
	}
	if err == nil {
		err = s.Runs.RequireUpgraded(ctx)
	}
	if err != nil {
		return Schedule{}, err
	}
	err = pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) error {
		return s.store(ctx, tx, &r, func(old row) error {
			if err := c.Require(authz.RunStart, old.scope()); err != nil {
				return err
			}
			if r.Declared = old.Declared; old.Declared && old.Handler != r.Handler {
				return declaredByHandler(old)
			}
			return nil
		})
	})
	if err != nil {
		return Schedule{}, err
	}
	return s.show(ctx, c.Caller, r)
}

func (s *Service) get(ctx context.Context, c *op.Call, in ScheduleRef) (Schedule, error) {
	r, err := find(ctx, s.DB, c.Tenant, c.Namespace, in.Schedule, "")
	if err != nil {
		return Schedule{}, err
	}
	return s.show(ctx, c.Caller, r)
}

func (s *Service) list(ctx context.Context, c *op.Call, in listInput) (page op.Page[Schedule], err error) {
	var after string
	if err := in.After(&after); err != nil {
		return page, err
	}
	rows, _ := s.DB.Query(ctx, `
		SELECT `+columns+` FROM schedules
		WHERE tenant = $1 AND namespace = $2 AND name > $3 AND NOT deleted AND ARRAY[handler, '*'] && $4 ORDER BY name LIMIT $5`,
		c.Tenant, c.Namespace, after, c.Handlers(c.Namespace, authz.RunRead, authz.RunStart), in.Fetch())
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[row])
	if err != nil {
		return page, err
	}
	shown := make([]Schedule, len(found))
	for i, r := range found {
		if shown[i], err = s.show(ctx, c.Caller, r); err != nil {
			return page, err
		}
	}
	return op.PageOf(in.Paging, shown, func(s Schedule) string { return s.Name })
}

func (s *Service) delete(ctx context.Context, c *op.Call, in ScheduleRef) (done op.Deletion, err error) {
	err = pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) error {
		r, err := find(ctx, tx, c.Tenant, c.Namespace, in.Schedule, forUpdate)
		if problem.Is(err, "not_found") {
			return nil
		}
		if err == nil {
			err = c.Require(authz.RunStart, r.scope())
		}
		if err == nil && r.Declared {
			err = declaredByHandler(r)
		}
		if err == nil {
			done.Deleted = 1
			_, err = tx.Exec(ctx, markDeleted+`id = $1`, r.ID)
		}
		return err
	})
	return done, err
}

func declaredByHandler(r row) error {
	return problem.Conflict("schedule_declared", "handler %q declares this schedule: pause it, or register the handler without cron", r.Handler)
}

func (s *Service) trigger(ctx context.Context, c *op.Call, in ScheduleRef) (runs.Run, error) {
	id, err := s.Runs.StartWithin(ctx, c, func(tx pgx.Tx, start runs.Starter) (string, error) {
		r, err := find(ctx, tx, c.Tenant, c.Namespace, in.Schedule, forUpdate)
		if err != nil {
			return "", err
		}
		// It may have been given another handler since the call was authorized.
		if err := c.Require(authz.RunStart, r.scope()); err != nil {
			return "", err
		}
		if stopped, err := s.whyStopped(ctx, tx, r); err != nil {
			return "", err
		} else if stopped != "" {
			return "", problem.Conflict("schedule_stopped", "schedule %q has stopped, since %s: put it again", r.Name, stopped)
		}
		return startRun(ctx, tx, r, c.Operation, start)
	})
	if err != nil {
		return runs.Run{}, err
	}
	c.RunID = id
	run, err := s.Runs.Read(ctx, id)
	run.Admission.Replayed = c.Replayed
	return run.ShownTo(c.Caller), err
}
