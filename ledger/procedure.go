package ledger

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Proposal is a candidate prompt or skill, bound to a policy and a context.
type Proposal struct {
	ID           string   `json:"id" is:"nonblank" maxBytes:"512"`
	PolicyID     string   `json:"policy_id" is:"nonblank" maxBytes:"512"`
	ContextID    string   `json:"context_id" is:"nonblank" maxBytes:"512"`
	Instructions string   `json:"instructions" minLength:"1" maxBytes:"65536"`
	SourceRefs   []string `json:"source_refs" minItems:"1" maxItems:"128" maxBytes:"2048" doc:"What it was tuned on. None of these counts as evidence."`
}

// Procedure is a proposal as it stands.
type Procedure struct {
	Proposal
	Namespace             string              `json:"namespace"`
	BaselineRevision      string              `json:"baseline_revision" doc:"That of its context."`
	State                 State               `json:"state" enum:"Candidate,Active,Rejected,Suspended"`
	QualificationCount    int                 `json:"qualification_count"`
	MonitoringCount       int                 `json:"monitoring_count"`
	MeanImprovement       float64             `json:"mean_improvement" doc:"Over the qualification trials, and 0 before the first."`
	MeanCandidateUtility  float64             `json:"mean_candidate_utility" doc:"Over the qualification trials, and 0 before the first."`
	BudgetViolations      int                 `json:"budget_violations" doc:"Qualification trials that were over budget."`
	FailureStreak         int                 `json:"failure_streak"`
	LowerImprovementBound *float64            `json:"lower_improvement_bound" doc:"Null until it leaves Candidate."`
	LogEvidence           *float64            `json:"log_evidence,omitzero" doc:"Betting rule only."`
	Drift                 *float64            `json:"drift,omitzero" doc:"Betting rule, once monitored: the evidence of decline. At drift_threshold it is suspended."`
	HeldAtTrial           *int                `json:"held_at_trial,omitzero" doc:"Betting rule: the first trial at which only unmeasured cases kept it from promotion."`
	Outcomes              OutcomeCounts       `json:"outcomes"`
	Decisions             []ProcedureDecision `json:"decisions"`
	Registration
}

// ProcedureRef names a procedure.
type ProcedureRef struct{ Tenant, Namespace, ID string }

func refIn(c *op.Call, id string) ProcedureRef { return ProcedureRef{c.Tenant, c.Namespace, id} }

func (r ProcedureRef) explain(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return problem.NotFound("there is no procedure %q in namespace %q", r.ID, r.Namespace)
	}
	return err
}

// procedureRow is the part of a procedure's row that admission needs.
type procedureRow struct {
	number int64
	binding
	standing
}

const (
	standingColumns = `state, outcomes, decisions, qualification_count, monitoring_count, unmeasured_count, budget_violations,
		failure_streak, held_at_trial, improvement_sum, utility_sum, gain, futility, drift, lower_bound, rank`
	procedureRowColumns = `number, (SELECT terms FROM ledger_policies WHERE tenant = p.tenant AND id = p.policy_id),
		context_id, baseline_revision, source_refs, ` + standingColumns
	procedureColumns = procedureRowColumns + `, namespace, id, instructions, created_by, created_at`

	fromProcedures = ` FROM ledger_procedures p WHERE tenant = $1 AND namespace = $2`
	fromProcedure  = fromProcedures + ` AND id = $3`
)

// fields lists where the standingColumns go.
func (s *standing) fields() []any {
	return []any{
		&s.state, &s.outcomes, &s.decisions, &s.qualificationCount, &s.monitoringCount, &s.unmeasuredCount, &s.budgetViolations,
		&s.failureStreak, &s.heldAtTrial, &s.improvementSum, &s.utilitySum, &s.gain, &s.futility, &s.drift, &s.lowerBound, &s.rank,
	}
}

// scan reads the procedureRowColumns, and into more those that follow.
func (a *procedureRow) scan(row pgx.Row, more ...any) error {
	own := append([]any{&a.number, &a.policy, &a.contextID, &a.baselineRevision, &a.sourceRefs}, a.fields()...)
	return row.Scan(append(own, more...)...)
}

func scanProcedure(row pgx.Row) (p Procedure, err error) {
	var a procedureRow
	if err := a.scan(row, &p.Namespace, &p.ID, &p.Instructions, &p.CreatedBy, &p.CreatedAt); err != nil {
		return p, err
	}
	p.PolicyID, p.ContextID, p.BaselineRevision, p.SourceRefs = a.policy.ID, a.contextID, a.baselineRevision, a.sourceRefs
	p.State, p.Outcomes, p.Decisions = a.state, a.outcomes, a.decisions
	p.QualificationCount, p.MonitoringCount = a.qualificationCount, a.monitoringCount
	p.MeanImprovement, p.MeanCandidateUtility = a.mean(a.improvementSum), a.mean(a.utilitySum)
	p.BudgetViolations, p.FailureStreak = a.budgetViolations, a.failureStreak
	p.LowerImprovementBound, p.HeldAtTrial = a.lowerBound, a.heldAtTrial
	if a.policy.Algorithm == AnytimeBetting {
		if p.LogEvidence = new(a.gain.mix()); a.monitoringCount > 0 {
			p.Drift = new(a.drift.mean())
		}
	}
	return p, nil
}

func readProcedure(ctx context.Context, db postgres.Querier, ref ProcedureRef) (Procedure, error) {
	p, err := scanProcedure(db.QueryRow(ctx, `SELECT `+procedureColumns+fromProcedure, ref.Tenant, ref.Namespace, ref.ID))
	return p, ref.explain(err)
}

// Read returns a procedure and its policy, to a caller that has been authorized.
func (r ProcedureRef) Read(ctx context.Context, db postgres.Querier) (p Procedure, policy PolicyTerms, err error) {
	if p, err = readProcedure(ctx, db, r); err == nil {
		policy, _, err = policies.read(ctx, db, r.Tenant, p.PolicyID)
	}
	return p, policy, err
}

func (s *Service) getProcedure(ctx context.Context, c *op.Call, in entryRequest) (Procedure, error) {
	return readProcedure(ctx, s.db, refIn(c, in.ID))
}

type procedureQuery struct {
	op.Namespaced
	State     State  `json:"state,omitzero" enum:"Candidate,Active,Rejected,Suspended"`
	PolicyID  string `json:"policy_id,omitzero" is:"nonblank" maxBytes:"512"`
	ContextID string `json:"context_id,omitzero" is:"nonblank" maxBytes:"512"`
	op.Paging
}

// pageBytes ends a page early, since one procedure's texts can reach 320 KiB.
const pageBytes = 4 << 20

func (s *Service) queryProcedures(ctx context.Context, c *op.Call, in procedureQuery) (page op.Page[Procedure], err error) {
	var after string
	if err := in.After(&after); err != nil {
		return page, err
	}
	rows, _ := s.db.Query(ctx, `SELECT `+procedureColumns+fromProcedures+` AND id > $3
		AND $4 IN ('', state) AND $5 IN ('', policy_id) AND $6 IN ('', context_id) ORDER BY id LIMIT $7`,
		c.Tenant, c.Namespace, after, in.State, in.PolicyID, in.ContextID, in.Fetch())
	defer rows.Close()
	id := func(p Procedure) string { return p.ID }
	var found []Procedure
	for size := 0; rows.Next(); {
		if size > pageBytes {
			return op.PageUpTo(found, id)
		}
		p, err := scanProcedure(rows)
		if err != nil {
			return page, err
		}
		found = append(found, p)
		for _, value := range rows.RawValues() {
			size += len(value)
		}
	}
	if err := rows.Err(); err != nil {
		return page, err
	}
	return op.PageOf(in.Paging, found, id)
}
