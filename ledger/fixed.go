package ledger

// The fixed rule looks at the evidence once, so Hoeffding's inequality bounds its error.

func (s *standing) qualifyFixed(p *PolicyTerms) (State, string) {
	if s.qualificationCount < p.QualificationTrials {
		return Candidate, ""
	}
	s.lowerBound = new(max(-1, s.mean(s.improvementSum)-p.Margin()))
	switch {
	case s.budgetViolations > 0:
		return Rejected, "over_budget"
	case s.mean(s.utilitySum) < p.MinCandidateUtility:
		return Rejected, "low_utility"
	case *s.lowerBound < p.MinImprovement:
		return Rejected, "insufficient_improvement"
	}
	return Active, "qualified"
}

// FailsMonitoring reports whether the fixed rule counts a monitoring trial as bad.
func (p *PolicyTerms) FailsMonitoring(t *Trial) bool {
	return t.OverBudget || t.CandidateUtility < p.MinCandidateUtility || t.Improvement < 0
}

func (s *standing) monitorFixed(p *PolicyTerms, t *Trial) (State, string) {
	if s.streakEnds(p, p.FailsMonitoring(t)) {
		return Suspended, "failure_streak"
	}
	return Active, ""
}
