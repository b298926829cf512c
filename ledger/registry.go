package ledger

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// ContextTerms describe the setting in which a procedure is compared with its baseline.
type ContextTerms struct {
	ID                  string            `json:"id" is:"nonblank" maxBytes:"512"`
	Task                string            `json:"task" is:"nonblank" maxBytes:"512"`
	BaselineRevision    string            `json:"baseline_revision" is:"nonblank" maxBytes:"512" doc:"What a procedure has to beat."`
	EvaluationContract  string            `json:"evaluation_contract" is:"nonblank" maxBytes:"512"`
	ModelProvider       string            `json:"model_provider,omitzero" is:"nonblank" maxBytes:"512"`
	ModelRevision       string            `json:"model_revision,omitzero" is:"nonblank" maxBytes:"512"`
	Tools               map[string]string `json:"tools,omitzero" maxProperties:"128" doc:"Each tool's name and revision, both of 1 to 512 bytes."`
	EnvironmentRevision string            `json:"environment_revision,omitzero" is:"nonblank" maxBytes:"512"`
	DatasetRevision     string            `json:"dataset_revision,omitzero" is:"nonblank" maxBytes:"512"`
	HarnessRevision     string            `json:"harness_revision,omitzero" is:"nonblank" maxBytes:"512"`
	PermissionsRevision string            `json:"permissions_revision,omitzero" is:"nonblank" maxBytes:"512"`
}

// EvaluationContext is a registered context.
type EvaluationContext struct {
	ContextTerms
	Registration
}

// termsTable is a table of immutable terms that belong to a tenant.
type termsTable[T any] struct{ kind, table string }

var (
	policies = termsTable[PolicyTerms]{"policy", "ledger_policies"}
	contexts = termsTable[ContextTerms]{"context", "ledger_contexts"}
)

func (k termsTable[T]) read(ctx context.Context, db postgres.Querier, tenant, id string) (terms T, r Registration, err error) {
	err = db.QueryRow(ctx, `SELECT terms, created_by, created_at FROM `+k.table+` WHERE tenant = $1 AND id = $2`,
		tenant, id).Scan(&terms, &r.CreatedBy, &r.CreatedAt)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.NotFound("there is no %s %q", k.kind, id)
	}
	return terms, r, err
}

func (k termsTable[T]) register(ctx context.Context, db postgres.Querier, c *op.Call, id string, terms T) (T, Registration, error) {
	_, err := db.Exec(ctx, `INSERT INTO `+k.table+` (tenant, id, terms, created_by) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		c.Tenant, id, terms, c.Actor())
	if err != nil {
		return terms, Registration{}, err
	}
	first, r, err := k.read(ctx, db, c.Tenant, id)
	if err == nil {
		err = requireSame(k.kind, id, first, terms)
	}
	return first, r, err
}

// requireSame refuses other content under an id that is taken.
func requireSame[T any](kind, id string, first, again T) error {
	if field := firstDifference(first, again); field != "" {
		return problem.Conflict(kind+"_conflict", "%s %q is registered already, differs in %s, and cannot change: use a new id", kind, id, field)
	}
	return nil
}

// firstDifference returns the JSON name of the first field in which two structs differ, if any.
func firstDifference[T any](a, b T) string {
	for field, value := range reflect.ValueOf(a).Fields() {
		if !reflect.DeepEqual(value.Interface(), reflect.ValueOf(b).FieldByIndex(field.Index).Interface()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return name
		}
	}
	return ""
}

type policyRequest struct {
	op.Namespaced
	PolicyTerms
}

type contextRequest struct {
	op.Namespaced
	ContextTerms
}

type entryRequest struct {
	op.Namespaced
	ID string `json:"id" is:"nonblank" maxBytes:"512"`
}

func (s *Service) registerPolicy(ctx context.Context, c *op.Call, in policyRequest) (p EvaluationPolicy, err error) {
	terms, err := in.complete()
	if err != nil {
		return p, err
	}
	p.PolicyTerms, p.Registration, err = policies.register(ctx, s.db, c, in.ID, terms)
	return p, err
}

func (s *Service) getPolicy(ctx context.Context, c *op.Call, in entryRequest) (p EvaluationPolicy, err error) {
	p.PolicyTerms, p.Registration, err = policies.read(ctx, s.db, c.Tenant, in.ID)
	return p, err
}

func (s *Service) registerContext(ctx context.Context, c *op.Call, in contextRequest) (e EvaluationContext, err error) {
	for name, revision := range in.Tools {
		if strings.TrimSpace(name) == "" || strings.TrimSpace(revision) == "" || max(len(name), len(revision)) > MaxIDBytes {
			return e, problem.Invalid("tools."+name, "needs a name and a revision of 1 to %d bytes that are not blank", MaxIDBytes)
		}
	}
	if len(in.Tools) == 0 {
		in.Tools = nil
	}
	e.ContextTerms, e.Registration, err = contexts.register(ctx, s.db, c, in.ID, in.ContextTerms)
	return e, err
}

func (s *Service) getContext(ctx context.Context, c *op.Call, in entryRequest) (e EvaluationContext, err error) {
	e.ContextTerms, e.Registration, err = contexts.read(ctx, s.db, c.Tenant, in.ID)
	return e, err
}
