package ledger

import (
	"iter"
	"slices"
	"time"
)

// binding is the immutable part of a procedure, against which a submission is checked.
type binding struct {
	policy           PolicyTerms
	contextID        string
	baselineRevision string
	sourceRefs       []string
}

// standing is a procedure's state and statistics, computed from its receipts.
type standing struct {
	state     State
	outcomes  OutcomeCounts
	decisions []ProcedureDecision

	qualificationCount, monitoringCount int
	unmeasuredCount                     int
	budgetViolations, failureStreak     int
	heldAtTrial                         *int
	improvementSum, utilitySum          float64
	gain, futility, drift               wealth

	// lowerBound is set when the procedure leaves Candidate. Under the betting rule it needs every
	// trial and affects no decision, so bettingBound computes it separately.
	lowerBound *float64
	// rank orders active procedures for select, highest first.
	rank float64
}

// ruling is the outcome of one submission, and its reason.
type ruling struct {
	outcome Outcome
	reason  string
	trial   *Trial
}

// The reasons of a receipt that other code tells apart.
const (
	contractMismatch = "contract_mismatch"
	evidenceReused   = "evidence_reused"
)

// advance returns the ruling on a new case, and the standing afterwards.
// evidenceAccepted says whether its evidence has counted for the procedure before.
func (s standing) advance(b *binding, sub *Submission, evidenceAccepted bool, at time.Time) (ruling, standing) {
	var r ruling
	r.outcome, r.reason = b.screen(sub, evidenceAccepted)
	if r.outcome == Accepted && s.state != sub.Phase.Needs() {
		r.outcome, r.reason = refused, "wrong_phase"
	}
	s.outcomes.Add(r.outcome)
	if r.outcome != Accepted {
		if sub.Phase == Qualification && s.state == Candidate && r.reason != contractMismatch && r.reason != evidenceReused {
			s.unmeasuredCount++
		}
		return r, s
	}
	p := &b.policy
	r.trial = &Trial{
		BaselineUtility: *sub.BaselineUtility, CandidateUtility: *sub.CandidateUtility,
		Improvement: *sub.CandidateUtility - *sub.BaselineUtility,
		OverBudget:  *sub.CandidateCostUnits > p.MaxCostUnits || *sub.CandidateLatencyMS > p.MaxLatencyMS,
	}
	if to, reason := s.count(p, sub.Phase, r.trial); to != s.state {
		s.decisions = append(slices.Clip(s.decisions), ProcedureDecision{From: s.state, To: to, Reason: reason, CaseID: sub.CaseID, RecordedAt: at})
		s.state = to
		if to == Active {
			s.rank = s.rankAt(p, at)
		}
	}
	return r, s
}

// screen applies the rows of the admission table that do not depend on the state.
func (b *binding) screen(s *Submission, evidenceAccepted bool) (Outcome, string) {
	switch {
	case s.PolicyID != b.policy.ID || s.ContextID != b.contextID || s.BaselineRevision != b.baselineRevision:
		return refused, contractMismatch
	case s.Status == string(refused):
		return refused, "evaluator_rejected"
	case s.Status == string(incomplete):
		return incomplete, "incomplete_evidence"
	case s.Status == string(cancelled):
		return cancelled, "evaluator_reported_cancelled"
	case s.Status != Complete:
		return pendingOrUnknown, "outcome_unknown"
	case s.CandidateCostUnits == nil || s.CandidateLatencyMS == nil:
		return unknownConsumption, "consumption_unknown"
	case s.BaselineUtility == nil || s.CandidateUtility == nil:
		return incomplete, "utility_unknown"
	case !IsUtility(*s.BaselineUtility) || !IsUtility(*s.CandidateUtility):
		return refused, "utility_out_of_range"
	case evidenceAccepted || slices.Contains(b.sourceRefs, s.EvidenceRef):
		return refused, evidenceReused
	}
	return Accepted, "accepted"
}

// IsUtility reports whether u is in the range that the rules assume.
func IsUtility(u float64) bool { return u >= 0 && u <= 1 }

// count adds a trial and returns the state that the rule now gives, with a reason if the state changes.
func (s *standing) count(p *PolicyTerms, phase Phase, t *Trial) (State, string) {
	if phase == Monitoring {
		s.monitoringCount++
		t.Number = s.monitoringCount
		if p.Algorithm == FixedBudget {
			return s.monitorFixed(p, t)
		}
		return s.monitorBetting(p, t)
	}
	s.qualificationCount++
	t.Number = s.qualificationCount
	s.improvementSum += t.Improvement
	s.utilitySum += t.CandidateUtility
	if t.OverBudget {
		s.budgetViolations++
	}
	if p.Algorithm == FixedBudget {
		return s.qualifyFixed(p)
	}
	return s.qualifyBetting(p, t)
}

// streakEnds counts a monitoring trial into the run of bad ones, and reports whether that is now too long.
func (s *standing) streakEnds(p *PolicyTerms, bad bool) bool {
	s.failureStreak++
	if !bad {
		s.failureStreak = 0
	}
	return s.failureStreak >= p.MaxFailureStreak
}

// mean turns a sum over the qualification trials into their mean, which is 0 before the first.
func (s *standing) mean(sum float64) float64 { return sum / float64(max(s.qualificationCount, 1)) }

// rankAt is the rank of a procedure promoted at that time. Early stopping biases the betting
// rule's means upwards, so under that rule the latest promotion ranks highest.
func (s *standing) rankAt(p *PolicyTerms, at time.Time) float64 {
	if p.Algorithm == FixedBudget {
		return *s.lowerBound
	}
	return float64(at.UnixMicro())
}

// Screen returns the outcome that s would get from p in the right phase, without recording anything.
func (p *Procedure) Screen(s *Submission, evidenceAccepted bool) Outcome {
	b := binding{PolicyTerms{ID: p.PolicyID}, p.ContextID, p.BaselineRevision, p.SourceRefs}
	outcome, _ := b.screen(s, evidenceAccepted)
	return outcome
}

// Simulate admits qualification cases in memory until the policy decides or they run
// out, and returns the state and the trials used. Of a case it reads the status and the measurements.
func Simulate(policy PolicyTerms, cases iter.Seq[Submission]) (State, int, error) {
	policy, err := policy.complete()
	if err != nil {
		return "", 0, err
	}
	b, s := binding{policy: policy}, standing{state: Candidate}
	for c := range cases {
		c.Phase, c.PolicyID, c.ContextID, c.BaselineRevision = Qualification, policy.ID, "", ""
		if _, s = s.advance(&b, &c, false, time.Time{}); s.state != Candidate {
			break
		}
	}
	return s.state, s.qualificationCount, nil
}
