// Package handlers keeps the handlers that tenants have registered.
//
// Versions coexist, and the schemas of one never change under its callers.
package handlers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Config is what the operator decides about handlers.
type Config struct {
	// BuiltIn exist in every tenant and namespace that has no handler of the same name.
	BuiltIn map[string]protocol.Registration
	// Replace lets a version's schemas change.
	Replace bool
	// TaskQueues lists, as TENANT:QUEUE, where tenants' own workflows may run. QUEUE may be *.
	TaskQueues []string
}

// Service keeps the handlers of all tenants.
type Service struct {
	Config
	// RequireUpgraded refuses, during an upgrade, what the older processes would ignore.
	RequireUpgraded func(context.Context) error
	// AcceptTriggers refuses a handler that could take no run that its triggers start.
	AcceptTriggers func(ctx context.Context, tenant string, h Handler) error
	// OnChange are called in the transaction that registers or deletes a handler.
	OnChange []Hook

	db       *pgxpool.Pool
	temporal *temporal.Client
	schemas  *userschema.Checker
	since    time.Time
}

// New returns the service.
func New(config Config, db *pgxpool.Pool, t *temporal.Client, schemas *userschema.Checker) *Service {
	return &Service{Config: config, db: db, temporal: t, schemas: schemas, since: time.Now().UTC().Truncate(time.Second)}
}

// Handler is one version of a function that runs can be started on.
type Handler struct {
	Namespace    string               `json:"namespace"`
	Name         string               `json:"name"`
	Version      int                  `json:"version"`
	Description  string               `json:"description"`
	InputSchema  json.RawMessage      `json:"input_schema"`
	OutputSchema json.RawMessage      `json:"output_schema"`
	Retry        protocol.RetryPolicy `json:"retry"`
	LeaseSeconds float64              `json:"lease_seconds"`
	MCP          bool                 `json:"mcp"`
	Workflow     *protocol.Workflow   `json:"workflow"`
	Limits       []protocol.Limit     `json:"limits"`
	On           []protocol.Trigger   `json:"on"`
	Cron         string               `json:"cron" doc:"Empty if it declares no schedule."`
	Timezone     string               `json:"timezone"`
	CreatedAt    time.Time            `json:"created_at"`
	UpdatedAt    time.Time            `json:"updated_at"`
	BuiltIn      bool                 `json:"built_in" db:"-"`
	Polling      *bool                `json:"polling" db:"-" doc:"Whether a worker has asked for work in the last 15 seconds. Null for a workflow, whose workers are Temporal's."`
	Backlog      *int                 `json:"backlog,omitzero" db:"-" doc:"The queued runs whose time has come, counted up to 100."`

	// Its triggers and its schedule act as whoever registered it last.
	Subject, Credential string `json:"-"`
}

// Registrant is who registered the version last.
func (h Handler) Registrant() authz.Actor {
	return authz.Actor{SubjectID: h.Subject, CredentialID: h.Credential}
}

const columns = `namespace, name, version, description, input_schema, output_schema, retry, lease_seconds, mcp, workflow,
	limits, triggers, cron, timezone, created_at, updated_at, subject, credential`

// Complete fills in what a registration leaves out.
func Complete(namespace, name string, r protocol.Registration) Handler {
	initial := cmp.Or(r.Retry.InitialSeconds, min(1, cmp.Or(r.Retry.MaxSeconds, 1)))
	orNone := func(schema json.RawMessage) json.RawMessage {
		if string(schema) == "null" {
			return nil
		}
		return schema
	}
	return Handler{
		Namespace: namespace, Name: name, Version: cmp.Or(r.Version, 1), Description: r.Description,
		InputSchema: orNone(r.InputSchema), OutputSchema: orNone(r.OutputSchema),
		Retry: protocol.RetryPolicy{
			MaxAttempts: cmp.Or(r.Retry.MaxAttempts, 3), InitialSeconds: initial, MaxSeconds: cmp.Or(r.Retry.MaxSeconds, max(60, initial)),
		},
		LeaseSeconds: cmp.Or(r.LeaseSeconds, 30), MCP: r.MCP, Workflow: r.Workflow,
		Limits: append([]protocol.Limit{}, r.Limits...), On: append([]protocol.Trigger{}, r.On...), Cron: r.Cron, Timezone: r.Timezone,
	}
}

func (s *Service) builtIn(namespace, name string) (Handler, bool) {
	r, ok := s.BuiltIn[name]
	h := Complete(namespace, name, r)
	h.BuiltIn, h.CreatedAt, h.UpdatedAt = true, s.since, s.since
	return h, ok
}

// Find returns that version of a handler, or with version 0 the highest.
func (s *Service) Find(ctx context.Context, db postgres.Querier, tenant, namespace, name string, version int) (Handler, error) {
	rows, _ := db.Query(ctx, `
		SELECT `+columns+` FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = $3
		ORDER BY version = $4 DESC, version DESC LIMIT 1`, tenant, namespace, name, version)
	h, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Handler])
	if errors.Is(err, pgx.ErrNoRows) {
		var ok bool
		if h, ok = s.builtIn(namespace, name); !ok {
			advice := "start its worker, which registers it"
			if slices.Contains([]string{"echo", "countdown", "approval"}, name) {
				advice += ", or give the server --examples"
			}
			return h, problem.NotFound("namespace %q has no handler %q: %s", namespace, name, advice)
		}
	} else if err != nil {
		return h, err
	}
	if version != 0 && h.Version != version {
		return h, problem.NotFound("handler %q has no version %d; its highest is %d", name, version, h.Version)
	}
	return h, nil
}

// Watching lists the handlers whose highest versions are triggered by an event of a handler's run.
func (s *Service) Watching(ctx context.Context, db postgres.Querier, tenant, namespace, event, handler string) ([]Handler, error) {
	rows, _ := db.Query(ctx, `
		SELECT `+columns+` FROM handlers h
		WHERE tenant = $1 AND namespace = $2 AND triggers <> '[]'
			AND EXISTS (SELECT FROM jsonb_array_elements(triggers) t WHERE t->>'event' = $3 AND coalesce(t->>'handler', $4) = $4)
			AND NOT EXISTS (SELECT FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = h.name AND version > h.version)
		ORDER BY name`, tenant, namespace, event, handler)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Handler])
}

// Queue is the Temporal task queue on which the handler's runs are offered.
func (s *Service) Queue(tenant string, h Handler) string {
	switch {
	case h.Workflow != nil:
		return h.Workflow.TaskQueue
	case h.BuiltIn:
		return s.temporal.TaskQueue
	}
	return s.temporal.Queue(tenant, h.Namespace, h.Name, h.Version)
}

// Allowed refuses a workflow on a task queue that the operator has not given the tenant.
func (s *Service) Allowed(tenant string, h Handler) error {
	if h.Workflow == nil {
		return nil
	}
	queue := h.Workflow.TaskQueue
	if s.temporal.Owns(queue) {
		return problem.Forbidden("task queue %q is Tenure's own", queue)
	}
	if !slices.Contains(s.TaskQueues, tenant+":"+queue) && !slices.Contains(s.TaskQueues, tenant+":*") {
		return problem.Forbidden("tenant %q may not use task queue %q: the operator allows it with --allow-task-queue %s:%s", tenant, queue, tenant, queue)
	}
	return nil
}

// PollInterval is how often a worker's presence is recorded.
const PollInterval = 5 * time.Second

// Polled records that a worker is asking for work on some queues.
func (s *Service) Polled(ctx context.Context, queues ...string) error {
	if len(queues) == 0 {
		return nil
	}
	// A row that is fresh is not written again. The order keeps two such statements from deadlock.
	_, err := s.db.Exec(ctx, `
		INSERT INTO pollers SELECT queue, now() FROM unnest($1::text[]) queue
		WHERE NOT EXISTS (SELECT FROM pollers WHERE task_queue = queue AND seen_at > now() - $2::interval) ORDER BY queue
		ON CONFLICT (task_queue) DO UPDATE SET seen_at = now()`, queues, PollInterval/2)
	return err
}

// markLoad sets Polling and Backlog.
func (s *Service) markLoad(ctx context.Context, tenant string, list []Handler) error {
	var namespaces, names, queues []string
	var versions []int
	for _, h := range list {
		namespaces, names, versions = append(namespaces, h.Namespace), append(names, h.Name), append(versions, h.Version)
		queues = append(queues, s.Queue(tenant, h))
	}
	rows, _ := s.db.Query(ctx, `
		SELECT EXISTS (SELECT FROM pollers WHERE task_queue = h.queue AND seen_at > now() - $6::interval), (
			SELECT count(*) FROM (
				SELECT FROM runs
				WHERE tenant = $1 AND namespace = h.namespace AND handler = h.name AND handler_version = h.version AND status = 'queued' AND not_before <= now()
				ORDER BY not_before LIMIT 100) due)
		FROM unnest($2::text[], $3::text[], $4::int[], $5::text[]) WITH ORDINALITY h(namespace, name, version, queue, n) ORDER BY n`,
		tenant, namespaces, names, versions, queues, 3*PollInterval)
	defer rows.Close()
	for i := 0; rows.Next(); i++ {
		if err := rows.Scan(&list[i].Polling, &list[i].Backlog); err != nil {
			return err
		}
		if list[i].Workflow != nil {
			list[i].Polling = nil
		}
	}
	return rows.Err()
}
