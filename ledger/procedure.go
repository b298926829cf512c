package ledger

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/postgres"
	"github.com/tenure/tenure/internal/problem"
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

// account is the part of a procedure's row that admission needs.
type account struct {
	number int64
	binding
	standing
}

const (
	standingColumns = `state, outcomes, decisions, qualification_count, monitoring_count, unmeasured_count, budget_violations,
		failure_streak, held_at_trial, improvement_sum, utility_sum, gain, futility, drift, lower_bound, rank`
	accountColumns = `number, (SELECT terms FROM ledger_policies WHERE tenant = p.tenant AND id = p.policy_id),
		context_id, baseline_revision, source_refs, ` + standingColumns
	procedureColumns = accountColumns + `, namespace, id, instructions, created_by, created_at`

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

// scan reads the accountColumns, and into more those that follow.
func (a *account) scan(row pgx.Row, more ...any) error {
	own := append([]any{&a.number, &a.policy, &a.contextID, &a.baselineRevision, &a.sourceRefs}, a.fields()...)
	return row.Scan(append(own, more...)...)
}

func scanProcedure(row pgx.Row) (p Procedure, err error) {
	var a account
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

type proposalRequest struct {
	op.Namespaced
	Proposal
}

func (s *Service) propose(ctx context.Context, c *op.Call, in proposalRequest) (p Procedure, err error) {
	for i, ref := range in.SourceRefs {
		if ref == "" {
			return p, problem.Invalid(indexed("source_refs", i), "must not be empty")
		}
	}
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		ref := refIn(c, in.ID)
		if p, err = readProcedure(ctx, tx, ref); problem.Is(err, "not_found") {
			if err := insertProcedure(ctx, tx, c, in.Proposal); err != nil {
				return err
			}
			p, err = readProcedure(ctx, tx, ref)
		}
		if err != nil {
			return err
		}
		return requireSame("procedure", in.ID, p.Proposal, in.Proposal)
	})
	return p, err
}

// insertProcedure does nothing if a racing request took the id.
func insertProcedure(ctx context.Context, tx pgx.Tx, c *op.Call, in Proposal) error {
	policy, _, err := policies.read(ctx, tx, c.Tenant, in.PolicyID)
	if err != nil {
		return err
	}
	setting, _, err := contexts.read(ctx, tx, c.Tenant, in.ContextID)
	if err != nil {
		return err
	}
	if policy.EvaluationContract != setting.EvaluationContract {
		return problem.Invalid("context_id", "has evaluation_contract %q and the policy has %q: they must be the same",
			setting.EvaluationContract, policy.EvaluationContract)
	}
	var place *int
	if policy.FamilySize > 0 {
		if place, err = nextInFamily(ctx, tx, c, in); err != nil {
			return err
		}
	}
	inserted, err := tx.Exec(ctx, `
		INSERT INTO ledger_procedures (tenant, namespace, id, policy_id, context_id, baseline_revision,
			instructions, instruction_bytes, source_refs, family_place, created_by)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (tenant, namespace, id) DO NOTHING`,
		c.Tenant, c.Namespace, in.ID, in.PolicyID, in.ContextID, setting.BaselineRevision,
		in.Instructions, len(in.Instructions), in.SourceRefs, place, c.Actor())
	if inserted.RowsAffected() > 0 && place != nil && *place > policy.FamilySize {
		return problem.Conflict("family_full", "policy %q allows %d procedures in context %q, and namespace %q has them all",
			in.PolicyID, policy.FamilySize, in.ContextID, c.Namespace)
	}
	return err
}

// nextInFamily makes other proposals under the policy wait until the transaction ends.
func nextInFamily(ctx context.Context, tx pgx.Tx, c *op.Call, in Proposal) (place *int, err error) {
	_, err = tx.Exec(ctx, `SELECT FROM ledger_policies WHERE tenant = $1 AND id = $2 FOR NO KEY UPDATE`, c.Tenant, in.PolicyID)
	if err != nil {
		return nil, err
	}
	err = tx.QueryRow(ctx, `SELECT coalesce(max(family_place), 0) + 1`+fromProcedures+`
		AND policy_id = $3 AND context_id = $4 AND family_place IS NOT NULL`,
		c.Tenant, c.Namespace, in.PolicyID, in.ContextID).Scan(&place)
	return place, err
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

type selectRequest struct {
	op.Namespaced
	PolicyID            string `json:"policy_id" is:"nonblank" maxBytes:"512"`
	ContextID           string `json:"context_id" is:"nonblank" maxBytes:"512"`
	MaxInstructionBytes *int   `json:"max_instruction_bytes,omitzero" minimum:"0" doc:"Leave out procedures whose instructions are longer."`
}

// ProcedureSelection says what to run: a procedure, or the baseline and why.
type ProcedureSelection struct {
	Type             string     `json:"type" enum:"procedure,baseline"`
	Procedure        *Procedure `json:"procedure,omitzero"`
	BaselineRevision string     `json:"baseline_revision,omitzero"`
	Reason           string     `json:"reason,omitzero"`
}

func (s *Service) selectProcedure(ctx context.Context, c *op.Call, in selectRequest) (ProcedureSelection, error) {
	p, err := scanProcedure(s.db.QueryRow(ctx, `SELECT `+procedureColumns+fromProcedures+`
		AND policy_id = $3 AND context_id = $4 AND state = 'Active' AND instruction_bytes <= coalesce($5::bigint, 65536)
		ORDER BY rank DESC, id LIMIT 1`, c.Tenant, c.Namespace, in.PolicyID, in.ContextID, in.MaxInstructionBytes))
	if !errors.Is(err, pgx.ErrNoRows) {
		return ProcedureSelection{Type: "procedure", Procedure: &p}, err
	}
	// A mistyped id must not pass for a sound answer.
	if _, _, err := policies.read(ctx, s.db, c.Tenant, in.PolicyID); err != nil {
		return ProcedureSelection{}, err
	}
	setting, _, err := contexts.read(ctx, s.db, c.Tenant, in.ContextID)
	return ProcedureSelection{Type: "baseline", BaselineRevision: setting.BaselineRevision, Reason: "no_qualified_compatible_procedure"}, err
}
