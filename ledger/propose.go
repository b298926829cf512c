package ledger

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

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
