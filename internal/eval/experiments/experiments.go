// Package experiments collects a procedure's evidence in a durable run, and stops when the ledger has decided.
//
// Each case runs twice, as its baseline and candidate arms. Cases are admitted in an order fixed beforehand, whichever
// finishes first, and only a bounded window of them runs ahead. An experiment keeps no state in memory or in Temporal:
// each pass reads its position from Postgres, so no case runs twice after a crash.
package experiments

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	"github.com/tenure/tenure/ledger"
)

// Service starts and runs the experiments of all tenants.
type Service struct {
	Runs     *runs.Service
	Ledger   *ledger.Service
	DB       *pgxpool.Pool
	Handlers *handlers.Service
	MaxCases int
	// RequireValidKey fails once the actor's API key is revoked or has expired.
	RequireValidKey func(context.Context, postgres.Querier, authz.Actor) error
}

const (
	operation = "start_experiment"
	jobName   = "tenure.experiment"
)

// Operations declares the route and its task tool.
func (s *Service) Operations() []*op.Operation {
	return op.Group("ledger", op.Define(op.Spec{
		ID: operation, Route: "POST /v1/ledger/experiments", Status: http.StatusAccepted, Timeout: 2 * time.Minute,
		Needs: authz.ProcedureEvaluate, Effect: op.Keyed, MCP: op.Task,
		Summary: "Run a handler on each case, with and without a procedure, until the ledger decides.",
		Description: "Only the policy's evaluator may, with run_start on the handler. " +
			"The handler gets {case_id, input, arm, baseline_revision, instructions} and returns {utility, cost_units, latency_ms?}. " +
			"The run's result is {procedure, cases_used, cases_saved, cases_skipped}. A procedure has one open experiment at a time. " +
			"If the handler fails on all the first cases, the run fails with handler_failing and admits none.",
	}, s.start))
}

// ExperimentCase is one held-out case.
type ExperimentCase struct {
	ID    string          `json:"id" is:"nonblank" maxBytes:"512"`
	Input json.RawMessage `json:"input,omitzero" doc:"Any JSON. Both arms get it."`
}

type request struct {
	ledger.OnProcedure
	Handler             string           `json:"handler" is:"name"`
	HandlerVersion      int              `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647" doc:"The highest at the start, if omitted."`
	Cases               []ExperimentCase `json:"cases" minItems:"1" doc:"In any order. Those that have receipts are skipped."`
	Phase               ledger.Phase     `json:"phase,omitzero" enum:"Qualification,Monitoring" doc:"Qualification if omitted."`
	Concurrency         int              `json:"concurrency,omitzero" minimum:"1" maximum:"256" doc:"Cases in flight, and so the most that are run beyond those used. 8 if omitted."`
	ChildTimeoutSeconds float64          `json:"child_timeout_seconds,omitzero" exclusiveMinimum:"0" maximum:"315360000" doc:"Of each child run, queueing included. None if omitted."`
}

// plan is the input of an experiment's run. Its cases are in a table.
type plan struct {
	ProcedureID         string       `json:"procedure_id"`
	Handler             string       `json:"handler"`
	HandlerVersion      int          `json:"handler_version"`
	Phase               ledger.Phase `json:"phase"`
	Concurrency         int          `json:"concurrency"`
	ChildTimeoutSeconds float64      `json:"child_timeout_seconds,omitzero"`
	CasesPlanned        int          `json:"cases_planned"`
	CasesSkipped        int          `json:"cases_skipped"`
}

// Result is the result of an experiment's run. Its counts add up to the cases given.
type Result struct {
	Procedure ledger.Procedure `json:"procedure"`
	// CasesUsed got their receipts during the experiment, CasesSkipped had them before, and CasesSaved were not needed.
	CasesUsed    int `json:"cases_used"`
	CasesSaved   int `json:"cases_saved"`
	CasesSkipped int `json:"cases_skipped"`
}

func (s *Service) start(ctx context.Context, c *op.Call, in request) (runs.Run, error) {
	if limit := s.MaxCases; len(in.Cases) > limit {
		return runs.Run{}, problem.Invalid("cases", "has more than %d items", limit)
	}
	if err := c.Require(authz.RunStart, authz.Scope{Namespace: c.Namespace, Handler: in.Handler}); err != nil {
		return runs.Run{}, err
	}
	ref := ledger.ProcedureRef{Tenant: c.Tenant, Namespace: c.Namespace, ID: in.ProcedureID}
	return s.Runs.StartCheckedJob(ctx, c, func(tx pgx.Tx, checks *userschema.Checks) (job runs.Job, err error) {
		procedure, policy, err := ref.Read(ctx, tx)
		if err == nil {
			err = policy.RequireEvaluator(c.Actor(), ref)
		}
		if err != nil {
			return job, err
		}
		p := plan{
			ProcedureID: ref.ID, Handler: in.Handler, Phase: cmp.Or(in.Phase, ledger.Qualification),
			Concurrency: cmp.Or(in.Concurrency, 8), ChildTimeoutSeconds: in.ChildTimeoutSeconds,
		}
		if p.HandlerVersion, err = s.checkCases(ctx, tx, checks, c, in, &procedure); err != nil {
			return job, err
		}
		if err := requireNoneOpen(ctx, tx, ref); err != nil {
			return job, err
		}
		cases, err := withoutReceipts(ctx, tx, ref, in.Cases)
		ledger.SortCases(procedure.ContextID, cases, func(c ExperimentCase) string { return c.ID })
		p.CasesPlanned, p.CasesSkipped = len(cases), len(in.Cases)-len(cases)
		return runs.Job{
			Handler: jobName, Needs: authz.ProcedureEvaluate, Input: p,
			// A pass is short and fails only in an outage. Allow many attempts, so that an outage does not end hours of work.
			LeaseSeconds: 10, Retry: protocol.RetryPolicy{MaxAttempts: 30},
			Started: func(runID string) error { return store(ctx, tx, runID, ref, p, cases) },
		}, err
	})
}

// checkCases refuses now what would otherwise stop the experiment halfway, and returns the handler's version.
func (s *Service) checkCases(ctx context.Context, tx pgx.Tx, checks *userschema.Checks, c *op.Call, in request, procedure *ledger.Procedure) (int, error) {
	h, err := s.Handlers.Find(ctx, tx, c.Tenant, c.Namespace, in.Handler, in.HandlerVersion)
	if err != nil {
		return 0, err
	}
	accept := func(i int, arm string) error {
		input, err := childInput(procedure, in.Cases[i], arm)
		if err == nil {
			err = s.Runs.AcceptInput(checks, fmt.Sprintf("cases[%d]", i), c.Tenant, h, input)
		}
		return err
	}
	places, largest := make(map[string]int, len(in.Cases)), 0
	for i, given := range in.Cases {
		if first, repeated := places[given.ID]; repeated {
			return 0, problem.Invalid(fmt.Sprintf("cases[%d].id", i), "%q repeats cases[%d]", given.ID, first)
		}
		if places[given.ID] = i; len(given.Input) > len(in.Cases[largest].Input) {
			largest = i
		}
		if err := accept(i, baseline); err != nil {
			return 0, err
		}
	}
	// The candidate's input differs by the same instructions in every case, and they may be long.
	if err := accept(largest, candidate); err != nil {
		return 0, err
	}
	// An attempt that is to be rolled back need not store the cases.
	return h.Version, checks.Settled()
}

// requireNoneOpen makes other starts for the procedure wait until the transaction ends.
func requireNoneOpen(ctx context.Context, tx pgx.Tx, ref ledger.ProcedureRef) error {
	key := procedureKey(ref)
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('experiment ' || encode($1, 'hex'), 0))`, key); err != nil {
		return err
	}
	var open string
	err := tx.QueryRow(ctx, `SELECT id FROM experiments JOIN runs ON id = run_id WHERE procedure_key = $1 AND ended_at IS NULL`, key).Scan(&open)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return cmp.Or(err, error(problem.Conflict("experiment_open", "procedure %q has an open experiment, %s: wait for that run or cancel it", ref.ID, open)))
}

func procedureKey(ref ledger.ProcedureRef) []byte {
	return op.Hash([]string{ref.Tenant, ref.Namespace, ref.ID})
}

func withoutReceipts(ctx context.Context, tx pgx.Tx, ref ledger.ProcedureRef, cases []ExperimentCase) (rest []ExperimentCase, err error) {
	ids := make([]string, len(cases))
	for i, c := range cases {
		ids[i] = c.ID
	}
	recorded, err := ref.Recorded(ctx, tx, ids)
	for i, has := range recorded {
		if !has {
			rest = append(rest, cases[i])
		}
	}
	return rest, err
}

func store(ctx context.Context, tx pgx.Tx, runID string, ref ledger.ProcedureRef, p plan, cases []ExperimentCase) error {
	key := procedureKey(ref)
	if _, err := tx.Exec(ctx, `INSERT INTO experiments (run_id, procedure_key) VALUES ($1, $2)`, runID, key); err != nil {
		return err
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"experiment_cases"}, []string{"run_id", "place", "case_id", "input", "work_key"},
		pgx.CopyFromSlice(len(cases), func(i int) ([]any, error) {
			c := cases[i]
			if c.Input == nil {
				c.Input = json.RawMessage("null")
			}
			return []any{runID, i + 1, c.ID, []byte(c.Input), op.Hash([]any{key, p.Phase, p.Handler, c.ID, c.Input})}, nil
		}))
	return err
}
