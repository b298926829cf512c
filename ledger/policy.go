package ledger

import (
	"cmp"
	"math"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// The algorithms. A rule's arithmetic never changes: another rule gets another name.
const (
	FixedBudget    = "fixed_budget_hoeffding_v1"
	AnytimeBetting = "anytime_betting_v1"
)

// PolicyTerms say who may evaluate a procedure and what it must show.
type PolicyTerms struct {
	ID                  string  `json:"id" is:"nonblank" maxBytes:"512"`
	Algorithm           string  `json:"algorithm" enum:"fixed_budget_hoeffding_v1,anytime_betting_v1"`
	EvaluatorID         string  `json:"evaluator_id" is:"nonblank" maxBytes:"512" doc:"The only subject whose submissions are admitted."`
	EvaluationContract  string  `json:"evaluation_contract" is:"nonblank" maxBytes:"512" doc:"Names how utility is scored. A procedure's context must name the same."`
	QualificationTrials int     `json:"qualification_trials" minimum:"2" maximum:"1000000" doc:"The trials that the fixed rule takes, and the most that the betting rule does."`
	ConfidenceDelta     float64 `json:"confidence_delta" exclusiveMinimum:"0" exclusiveMaximum:"0.5" doc:"The most chance of promoting a procedure that gains no more than min_improvement."`
	MinImprovement      float64 `json:"min_improvement" minimum:"0" exclusiveMaximum:"1"`
	MinCandidateUtility float64 `json:"min_candidate_utility" minimum:"0" maximum:"1"`
	MaxCostUnits        float64 `json:"max_cost_units" minimum:"0" doc:"A trial that costs more is over budget."`
	MaxLatencyMS        float64 `json:"max_latency_ms" minimum:"0" doc:"A trial that takes longer is over budget."`
	MaxFailureStreak    int     `json:"max_failure_streak" minimum:"1" doc:"So many bad monitoring trials in a row suspend a procedure."`

	MinTrials         int      `json:"min_trials,omitzero" minimum:"1" doc:"Betting rule: no promotion or futility before so many trials. 1 if omitted."`
	TargetImprovement *float64 `json:"target_improvement,omitzero" doc:"Betting rule: the smallest gain worth keeping. min_improvement + 0.05 if omitted."`
	FamilySize        int      `json:"family_size,omitzero" minimum:"1" doc:"Betting rule: how many procedures of one namespace and context share confidence_delta. No more can be registered."`
	Unmeasured        string   `json:"unmeasured,omitzero" enum:"hold,ignore" doc:"Betting rule: with hold, the default, a promotion must stand even if every unmeasured case was a total loss."`
	DriftThreshold    float64  `json:"drift_threshold,omitzero" exclusiveMinimum:"1" doc:"Betting rule: the evidence of decline at which a procedure is suspended. 20 if omitted."`
}

// EvaluationPolicy is a registered policy, with its defaults filled in.
type EvaluationPolicy struct {
	PolicyTerms
	Registration
}

const hold = "hold"

// complete checks what the schema cannot, and fills in the defaults so that a
// later release's defaults cannot change a registered policy.
func (p PolicyTerms) complete() (PolicyTerms, error) {
	if p.Algorithm == FixedBudget {
		return p, p.refuseBettingFields()
	}
	p.MinTrials = cmp.Or(p.MinTrials, 1)
	p.TargetImprovement = cmp.Or(p.TargetImprovement, new(p.MinImprovement+0.05))
	p.Unmeasured = cmp.Or(p.Unmeasured, hold)
	p.DriftThreshold = cmp.Or(p.DriftThreshold, 20)
	if g := *p.TargetImprovement; g < p.MinImprovement || g >= 1 {
		return p, problem.Invalid("target_improvement", "is %g, and must be from min_improvement (%g) to below 1", g, p.MinImprovement)
	}
	if p.MinTrials > p.QualificationTrials {
		return p, problem.Invalid("min_trials", "is %d, more than qualification_trials (%d), so nothing could be promoted", p.MinTrials, p.QualificationTrials)
	}
	return p, nil
}

func (p *PolicyTerms) refuseBettingFields() error {
	var field string
	switch {
	case p.MinTrials != 0:
		field = "min_trials"
	case p.TargetImprovement != nil:
		field = "target_improvement"
	case p.FamilySize != 0:
		field = "family_size"
	case p.Unmeasured != "":
		field = "unmeasured"
	case p.DriftThreshold != 0:
		field = "drift_threshold"
	default:
		return nil
	}
	return problem.Invalid(field, "belongs to %s, and the algorithm is %s", AnytimeBetting, p.Algorithm)
}

// RequireEvaluator refuses anyone else's evidence on a procedure under this policy.
func (p *PolicyTerms) RequireEvaluator(actor authz.Actor, ref ProcedureRef) error {
	if actor.SubjectID != p.EvaluatorID {
		return problem.Forbidden("subject %q is not the evaluator of procedure %q", actor.SubjectID, ref.ID)
	}
	return nil
}

// FutilityThreshold is ln(1/δ), the log_futility at which the betting rule gives up.
func (p *PolicyTerms) FutilityThreshold() float64 { return -math.Log(p.ConfidenceDelta) }

// EvidenceThreshold is ln(J/δ), the log_evidence at which the betting rule promotes.
func (p *PolicyTerms) EvidenceThreshold() float64 {
	return math.Log(float64(max(p.FamilySize, 1))) + p.FutilityThreshold()
}

// Margin is what the fixed rule takes off the mean: Hoeffding's bound for values from -1 to 1.
func (p *PolicyTerms) Margin() float64 {
	return math.Sqrt(-2 * math.Log(p.ConfidenceDelta) / float64(p.QualificationTrials))
}
