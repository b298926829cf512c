package handlers

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Change is a registration or a deletion.
type Change struct {
	Tenant, Namespace, Name string
	// Limits and Cron are set if a version has one, before the change or after it.
	Limits, Cron bool
	// Highest is the highest version after the change, or nil if none is left.
	Highest *Handler
	// Checks are for a hook that checks a value against a schema.
	Checks *userschema.Checks
}

// Hook does what follows from a change, in its transaction. An error undoes the change.
type Hook func(context.Context, pgx.Tx, Change) error

// change runs write with all of a handler's versions locked, and then the hooks.
func (s *Service) change(ctx context.Context, c *op.Call, name string, write func(pgx.Tx) error) error {
	return s.schemas.Around(ctx, func(checks *userschema.Checks) error {
		return s.tryChange(ctx, Change{Tenant: c.Tenant, Namespace: c.Namespace, Name: name, Checks: checks}, write)
	})
}

func (s *Service) tryChange(ctx context.Context, change Change, write func(pgx.Tx) error) error {
	tenant, namespace, name := change.Tenant, change.Namespace, change.Name
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		note := func() error {
			return tx.QueryRow(ctx, `
				SELECT $4 OR coalesce(bool_or(limits <> '[]'), false), $5 OR coalesce(bool_or(cron <> ''), false)
				FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = $3`,
				tenant, namespace, name, change.Limits, change.Cron).Scan(&change.Limits, &change.Cron)
		}
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, "handler "+tenant+"/"+namespace+"/"+name); err != nil {
			return err
		}
		if err := note(); err != nil {
			return err
		}
		if err := write(tx); err != nil {
			return err
		}
		if err := note(); err != nil || (!change.Limits && !change.Cron) {
			return err
		}
		if h, err := s.Find(ctx, tx, tenant, namespace, name, 0); err == nil && !h.BuiltIn {
			change.Highest = &h
		} else if err != nil && !problem.Is(err, "not_found") {
			return err
		}
		for _, hook := range s.OnChange {
			if err := hook(ctx, tx, change); err != nil {
				return err
			}
		}
		return change.Checks.Settled()
	})
}

// register names the handler in a refusal, since a worker registers many as it starts.
func (s *Service) register(ctx context.Context, c *op.Call, in registerInput) (Handler, error) {
	h, err := s.store(ctx, c, in)
	if problem.Is(err, "invalid_request") {
		named := *problem.As(err)
		named.Detail = fmt.Sprintf("handler %q: %s", in.Handler, named.Detail)
		return h, &named
	}
	return h, err
}

func (s *Service) store(ctx context.Context, c *op.Call, in registerInput) (Handler, error) {
	h := Complete(c.Namespace, in.Handler, in.Registration)
	if err := s.accept(ctx, c.Tenant, h); err != nil {
		return h, err
	}
	if err := s.acceptDispatch(ctx, c, h); err != nil {
		return h, err
	}
	err := s.change(ctx, c, h.Name, func(tx pgx.Tx) error {
		// The row comes back with its old schemas.
		var input, output json.RawMessage
		err := tx.QueryRow(ctx, `
			INSERT INTO handlers (tenant, `+columns+`)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, now(), now(), $16, $17)
			ON CONFLICT (tenant, namespace, name, version) DO UPDATE SET
				description = $5, retry = $8, lease_seconds = $9, mcp = $10, workflow = $11, updated_at = now(),
				limits = $12, triggers = $13, cron = $14, timezone = $15, subject = $16, credential = $17,
				input_schema = CASE WHEN $18 THEN $6 ELSE handlers.input_schema END,
				output_schema = CASE WHEN $18 THEN $7 ELSE handlers.output_schema END
			RETURNING input_schema, output_schema, created_at, updated_at`,
			c.Tenant, h.Namespace, h.Name, h.Version, h.Description, h.InputSchema, h.OutputSchema, h.Retry, h.LeaseSeconds, h.MCP, h.Workflow,
			h.Limits, h.On, h.Cron, h.Timezone, c.Subject, c.CredentialID, s.Replace,
		).Scan(&input, &output, &h.CreatedAt, &h.UpdatedAt)
		if err != nil {
			return err
		}
		const changed = "handler %q version %d already has another %s schema: raise its version"
		if !bytes.Equal(op.Hash(input), op.Hash(h.InputSchema)) {
			return problem.Conflict("handler_conflict", changed, h.Name, h.Version, "input")
		}
		if !bytes.Equal(op.Hash(output), op.Hash(h.OutputSchema)) {
			return problem.Conflict("handler_conflict", changed, h.Name, h.Version, "output")
		}
		return nil
	})
	if err != nil {
		return h, err
	}
	return s.withLoad(ctx, c.Tenant, h)
}

func (s *Service) accept(ctx context.Context, tenant string, h Handler) error {
	if strings.HasPrefix(h.Name, "tenure") {
		return problem.Invalid("handler", `names that begin with "tenure" are reserved`)
	}
	if h.Retry.MaxSeconds < h.Retry.InitialSeconds {
		return problem.Invalid("retry.max_seconds", "is below initial_seconds")
	}
	for location, document := range map[string][]byte{"input_schema": h.InputSchema, "output_schema": h.OutputSchema} {
		if document == nil {
			continue
		}
		if err := s.schemas.Direct(ctx).Accept(location, document); err != nil {
			return err
		}
	}
	if h.MCP && h.InputSchema != nil {
		if err := userschema.AcceptToolInput("input_schema", h.InputSchema); err != nil {
			return err
		}
	}
	return s.Allowed(tenant, h)
}

// acceptDispatch checks a handler's limits, and that the caller may do what its triggers and its schedule will.
func (s *Service) acceptDispatch(ctx context.Context, c *op.Call, h Handler) error {
	if err := acceptLimits(h); err != nil {
		return err
	}
	if h.Timezone != "" && h.Cron == "" {
		return problem.Invalid("timezone", "goes only with cron")
	}
	startsItself := len(h.On) > 0 || h.Cron != ""
	if startsItself {
		if err := c.Require(authz.RunStart, c.Scope); err != nil {
			return err
		}
	}
	for _, t := range h.On {
		if err := c.Require(authz.RunRead, authz.Scope{Namespace: h.Namespace, Handler: t.Handler}); err != nil {
			return err
		}
	}
	if err := s.AcceptTriggers(ctx, c.Tenant, h); err != nil {
		return err
	}
	if startsItself || len(h.Limits) > 0 {
		return s.RequireUpgraded(ctx)
	}
	return nil
}

func acceptLimits(h Handler) error {
	var schema struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	_ = jsonv2.Unmarshal(h.InputSchema, &schema) // A schema that lists no fields rules none out.
	for i, l := range h.Limits {
		location := fmt.Sprintf("limits[%d]", i)
		same := func(other protocol.Limit) bool { return other.By == l.By && (other.Running > 0) == (l.Running > 0) }
		switch {
		case (l.Running > 0) == (l.Active > 0):
			return problem.Invalid(location, "needs exactly one of running and active")
		case slices.ContainsFunc(h.Limits[:i], same):
			return problem.Invalid(location, "repeats an earlier limit")
		case l.By != "" && schema.Properties != nil && schema.Properties[l.By] == nil:
			return problem.Invalid(location+".by", "is %q, which is not a top-level field of the input schema", l.By)
		}
	}
	return nil
}

func (s *Service) delete(ctx context.Context, c *op.Call, in versionInput) (DeletedHandler, error) {
	var versions []int
	err := s.change(ctx, c, in.Handler, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, `
			DELETE FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = $3 AND $4 IN (0, version) RETURNING version`,
			c.Tenant, c.Namespace, in.Handler, in.Version)
		versions, err = pgx.CollectRows(rows, pgx.RowTo[int])
		return err
	})
	if _, builtIn := s.BuiltIn[in.Handler]; err == nil && builtIn && len(versions) == 0 {
		err = problem.Conflict("handler_conflict", "handler %q is built in, and goes only with the server's --examples", in.Handler)
	}
	slices.Sort(versions)
	return DeletedHandler{in.Handler, versions}, err
}
