package ledger

import (
	"math"
	"slices"
)

// The betting rule stakes a fixed share of its wealth, on each trial, on the candidate
// gaining more than min_improvement. If it does not, the wealth is a nonnegative
// supermartingale, and by Ville's inequality it ever reaches 1/δ with chance at most δ.
// That holds for the mean over several shares too, which spares us choosing the best.

// wealth holds one number for each stake.
type wealth [8]float64

var stakes = wealth{0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95}

// bet adds to each logarithm the result of staking on a payoff, which is at least -1, that many times.
func (w wealth) bet(payoff, times float64) wealth {
	for k, c := range stakes {
		w[k] += times * math.Log1p(c*payoff)
	}
	return w
}

// mix is the logarithm of the mean wealth. Taking out the largest keeps exp from overflowing.
func (w wealth) mix() float64 {
	largest, sum := slices.Max(w[:]), 0.0
	for _, v := range w {
		sum += math.Exp(v - largest)
	}
	return largest + math.Log(sum/float64(len(w)))
}

func (w wealth) mean() (mean float64) {
	for _, v := range w {
		mean += v / float64(len(w))
	}
	return mean
}

// gainOver is the payoff of a bet that the improvement d exceeds m.
func gainOver(m, d float64) float64 { return (d - m) / (1 + m) }

func (s *standing) qualifyBetting(p *PolicyTerms, t *Trial) (State, string) {
	target := *p.TargetImprovement
	s.gain = s.gain.bet(gainOver(p.MinImprovement, t.Improvement), 1)
	s.futility = s.futility.bet(gainOver(-target, -t.Improvement), 1)
	t.LogEvidence, t.LogFutility = new(s.gain.mix()), new(s.futility.mix())
	evidence := *t.LogEvidence
	if p.Unmeasured == hold && s.unmeasuredCount > 0 {
		evidence = s.gain.bet(-1, float64(s.unmeasuredCount)).mix()
		t.HeldLogEvidence = new(evidence)
	}
	if t.OverBudget {
		return Rejected, "over_budget"
	}
	ready, threshold := t.Number >= p.MinTrials, p.EvidenceThreshold()
	if ready && s.mean(s.utilitySum) >= p.MinCandidateUtility {
		if evidence >= threshold {
			return Active, "qualified"
		}
		if *t.LogEvidence >= threshold && s.heldAtTrial == nil {
			s.heldAtTrial = new(t.Number)
		}
	}
	switch {
	case ready && *t.LogFutility >= p.FutilityThreshold():
		return Rejected, "futile"
	case t.Number == p.QualificationTrials:
		return Rejected, "trials_exhausted"
	}
	return Candidate, ""
}

// monitorBetting is a CUSUM of bets against the procedure: wealth below 1 starts afresh,
// so that a long good record cannot hide a decline.
func (s *standing) monitorBetting(p *PolicyTerms, t *Trial) (State, string) {
	for k, c := range stakes {
		// The cap only keeps the number finite under the very largest thresholds.
		s.drift[k] = min(max(s.drift[k], 1)*(1-c*t.Improvement), math.MaxFloat64)
	}
	t.Drift = new(s.drift.mean())
	switch {
	case s.streakEnds(p, t.OverBudget):
		return Suspended, "over_budget"
	case *t.Drift >= p.DriftThreshold:
		return Suspended, "drift"
	}
	return Active, ""
}

// bettingBound returns the largest gain that the improvements are evidence of, or -1.
func bettingBound(p *PolicyTerms, improvements []float64) float64 {
	low, high := -1.0, 1.0
	for high-low > 1e-12 {
		probe := newProbe((low + high) / 2)
		for _, d := range improvements {
			probe.add(d)
		}
		if probe.evidence() >= p.EvidenceThreshold() {
			low = probe.gain
		} else {
			high = probe.gain
		}
	}
	return low
}

// probe gathers the evidence that the mean improvement exceeds one gain. It multiplies,
// and takes a logarithm only before an overflow, since a bound may need a million trials forty times.
type probe struct {
	gain          float64
	product, logs wealth
}

func newProbe(gain float64) *probe {
	return &probe{gain: gain, product: wealth{1, 1, 1, 1, 1, 1, 1, 1}}
}

func (p *probe) add(improvement float64) {
	payoff := gainOver(p.gain, improvement)
	for k, c := range &stakes {
		v := p.product[k] * (1 + c*payoff)
		if v > 1e200 || v < 1e-200 {
			p.logs[k] += math.Log(v)
			v = 1
		}
		p.product[k] = v
	}
}

func (p *probe) evidence() float64 {
	logs := p.logs
	for k, v := range p.product {
		logs[k] += math.Log(v)
	}
	return logs.mix()
}
