package ledger

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
)

// ProcedureVerification is the result of replaying a procedure's receipts.
type ProcedureVerification struct {
	OK         bool     `json:"ok"`
	Admissions int      `json:"admissions" doc:"The receipts that were read."`
	Problems   []string `json:"problems" doc:"The first 100 at most."`
}

const maxProblems = 100

// verify holds one receipt in memory at a time, and blocks no admission.
func (s *Service) verify(ctx context.Context, c *op.Call, in OnProcedure) (ProcedureVerification, error) {
	r := replay{ref: refIn(c, in.ProcedureID), standing: standing{state: Candidate}}
	ctx = postgres.WithoutTimeLimit(ctx) // One statement reads every receipt.
	err := pgx.BeginTxFunc(ctx, s.db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		// Force an index scan, since a sort would copy every receipt first.
		if _, err := tx.Exec(ctx, `SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off`); err != nil {
			return err
		}
		if err := r.stored.scan(tx.QueryRow(ctx, `SELECT `+procedureRowColumns+fromProcedure, c.Tenant, c.Namespace, in.ProcedureID)); err != nil {
			return r.ref.explain(err)
		}
		if bound := r.stored.lowerBound; bound != nil && r.stored.policy.Algorithm == AnytimeBetting {
			r.below, r.above = newProbe(*bound-tolerance), newProbe(*bound+tolerance)
		}
		withdrawn, err := readWithdrawal(ctx, tx, r.stored.number)
		if err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, `
			SELECT `+receiptColumns+`, coalesce(sequence > (
				SELECT sequence FROM ledger_receipts WHERE evidence_key = r.evidence_key AND outcome = 'accepted'), false)
			FROM ledger_receipts r WHERE procedure = $1 ORDER BY sequence`, r.stored.number)
		var row receiptRow
		var evidenceAccepted bool
		_, err = pgx.ForEachRow(rows, append(row.fields(), &evidenceAccepted), func() error {
			r.receipt(&row, evidenceAccepted)
			if withdrawn != nil && withdrawn.Receipts == row.sequence && r.state == Active {
				r.withdraw(withdrawn.Decision)
			}
			return nil
		})
		return err
	})
	if err != nil {
		return ProcedureVerification{}, err
	}
	r.compare()
	r.result.OK = len(r.result.Problems) == 0
	return r.result, nil
}

// replay builds a procedure's standing again, beside the stored one.
type replay struct {
	ref    ProcedureRef
	stored procedureRow
	standing
	lastSequence int
	// Finding the betting rule's bound needs all trials at once. Checking it needs
	// only the evidence for a gain just below it and for one just above.
	below, above *probe
	result       ProcedureVerification
}

func (r *replay) report(format string, args ...any) {
	if len(r.result.Problems) < maxProblems {
		r.result.Problems = append(r.result.Problems, fmt.Sprintf(format, args...))
	}
}

func (r *replay) receipt(row *receiptRow, evidenceAccepted bool) {
	r.result.Admissions++
	if row.sequence != r.lastSequence+1 {
		r.report("receipt %d is missing", r.lastSequence+1)
	}
	r.lastSequence = row.sequence
	stored, err := row.open(r.ref)
	if err != nil {
		r.report("%v", err)
	}
	if stored.SchemaVersion != schemaVersion {
		return
	}
	var again ruling
	again, r.standing = r.advance(&r.stored.binding, &stored.Submission, evidenceAccepted, stored.RecordedAt)
	switch n, id := row.sequence, stored.Submission.CaseID; {
	case stored.Actor.SubjectID != r.stored.policy.EvaluatorID:
		r.report("receipt %d (case %q) is from %q, who is not the evaluator", n, id, stored.Actor.SubjectID)
	case again.outcome != stored.Outcome || again.reason != stored.Reason || r.state != stored.StateAfter:
		r.report("receipt %d (case %q) says %s (%s) and %s, and replay gives %s (%s) and %s",
			n, id, stored.Outcome, stored.Reason, stored.StateAfter, again.outcome, again.reason, r.state)
	case again.trial != nil && stored.Evaluation != nil && !again.trial.near(stored.Evaluation):
		r.report("receipt %d (case %q) has another evaluation than replay gives", n, id)
	}
	if r.below != nil && again.trial != nil && stored.Submission.Phase == Qualification {
		r.below.add(again.trial.Improvement)
		r.above.add(again.trial.Improvement)
	}
}

func (r *replay) compare() {
	s := &r.stored.standing
	for _, c := range []struct {
		name string
		same bool
	}{
		{"state", s.state == r.state},
		{"outcomes", s.outcomes == r.outcomes},
		{"decisions", slices.Equal(s.decisions, r.decisions)},
		{"qualification_count", s.qualificationCount == r.qualificationCount},
		{"monitoring_count", s.monitoringCount == r.monitoringCount},
		{"count of unmeasured cases", s.unmeasuredCount == r.unmeasuredCount},
		{"budget_violations", s.budgetViolations == r.budgetViolations},
		{"failure_streak", s.failureStreak == r.failureStreak},
		{"held_at_trial", nearIfSet(s.heldAtTrial, r.heldAtTrial)},
		{"mean_improvement", near(s.improvementSum, r.improvementSum)},
		{"mean_candidate_utility", near(s.utilitySum, r.utilitySum)},
		{"log_evidence", slices.EqualFunc(s.gain[:], r.gain[:], near)},
		{"evidence of futility", slices.EqualFunc(s.futility[:], r.futility[:], near)},
		{"evidence of drift", slices.EqualFunc(s.drift[:], r.drift[:], near)},
		{"lower_improvement_bound", r.boundHolds()},
		{"rank for select", math.Abs(s.rank-r.rank) <= tolerance},
	} {
		if !c.same {
			r.report("replay and the stored procedure differ in %s", c.name)
		}
	}
}

func (r *replay) boundHolds() bool {
	if r.stored.policy.Algorithm == FixedBudget || r.state == Candidate {
		return nearIfSet(r.stored.lowerBound, r.lowerBound)
	}
	threshold := r.stored.policy.EvidenceThreshold()
	return r.below != nil && r.above.gain > -1 &&
		(r.below.gain <= -1 || r.below.evidence() >= threshold) && r.above.evidence() < threshold
}

// tolerance allows for receipts written on a processor that rounds logarithms another way.
const tolerance = 1e-9

func near(a, b float64) bool { return math.Abs(a-b) <= tolerance*max(1, math.Abs(b)) }

func nearIfSet[T int | float64](a, b *T) bool {
	if a == nil || b == nil {
		return a == b
	}
	return near(float64(*a), float64(*b))
}

func (t *Trial) near(o *Trial) bool {
	return t.Number == o.Number && t.OverBudget == o.OverBudget &&
		nearIfSet(o.LogEvidence, t.LogEvidence) && nearIfSet(o.HeldLogEvidence, t.HeldLogEvidence) &&
		nearIfSet(o.LogFutility, t.LogFutility) && nearIfSet(o.Drift, t.Drift)
}
