// Package compare decides whether new results are better than old ones, from every case of both.
//
// It does no I/O, and its answer does not depend on the order of the rows. A score that is
// missing never becomes a zero: each bound takes the value for it that is worst for that bound.
package compare

import (
	"cmp"
	"fmt"
	"slices"
)

// Verdict is what the bounds show.
type Verdict string

// The verdicts, from best to worst.
const (
	Better    Verdict = "better"
	NoWorse   Verdict = "no_worse"
	Undecided Verdict = "undecided"
	Worse     Verdict = "worse"
)

// Options are the terms of a comparison.
type Options struct {
	// Delta is the most chance that a lower bound is too high, over all candidates. The same holds for the upper bounds.
	Delta float64
	// NoWorseThan is the loss that is tolerated, or 0.
	NoWorseThan                   float64
	IgnoreMissing, AllowUndecided bool
	// Slice names the field whose values are in Row.Slice, if those are to be compared one by one.
	Slice string
}

// Comparison is the answer for one old arm and its candidates.
type Comparison struct {
	Options
	Old *Arm
	// Results has the best candidate first.
	Results []*Result
	// Notes tell the reader how the files were read.
	Notes []string
}

// Summary is the verdict on a set of cases. Cases counts the measured pairs, and the means are over those.
type Summary struct {
	Verdict Verdict `json:"verdict"`
	Cases   int     `json:"cases"`
	Won     int     `json:"won"`
	Tied    int     `json:"tied"`
	Lost    int     `json:"lost"`
	Missing int     `json:"missing"`
	OldMean float64 `json:"old_mean"`
	NewMean float64 `json:"new_mean"`
	Gain    float64 `json:"gain"`
	Lower   float64 `json:"lower"`
	Upper   float64 `json:"upper"`
}

// Result is one candidate against the old arm.
type Result struct {
	Summary
	// OnlyNew counts the cases that were left out because the old arm lacks them.
	OnlyNew int `json:"only_new,omitzero"`
	// MissingOld and MissingNew count the cases that have no score in that arm.
	MissingOld int `json:"missing_old,omitzero"`
	MissingNew int `json:"missing_new,omitzero"`
	// MissingEpochs counts the epochs that have no score, in the measured pairs.
	MissingEpochs int `json:"missing_epochs,omitzero"`
	// CasesNeeded is about how many cases in all would decide a gain of this size.
	CasesNeeded int     `json:"cases_needed,omitzero"`
	Cost        *Usage  `json:"cost,omitzero"`
	Latency     *Usage  `json:"latency_ms,omitzero"`
	Tokens      *Usage  `json:"tokens,omitzero"`
	Slices      []Slice `json:"slices,omitzero"`

	Arm *Arm `json:"-"`
	// Pairs are the old arm's cases.
	Pairs []Pair `json:"-"`
	// ExitCode is 0 if the candidate passes, 3 if it is worse and 4 if that is not known.
	ExitCode int `json:"-"`
	// WithoutMissing is the verdict on the measured scores alone.
	WithoutMissing Verdict `json:"-"`
	// Damage is why an undecided result does not pass, though that was allowed.
	Damage string `json:"-"`
	// CloseToBest says that the best candidate was not shown to beat this one.
	CloseToBest bool `json:"-"`

	// assuredGain is the mean gain with the missing scores at their worst.
	assuredGain float64
}

// Compare judges each candidate against the old arm. It fails if one has no measured pair.
func Compare(old *Arm, candidates []*Arm, o Options) (*Comparison, error) {
	c := &Comparison{Options: o, Old: old}
	o.Delta /= float64(len(candidates))
	for _, arm := range candidates {
		r, err := o.judge(old, arm)
		if err != nil {
			return nil, err
		}
		c.Results = append(c.Results, r)
	}
	slices.SortStableFunc(c.Results, func(a, b *Result) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.assuredGain, a.assuredGain), cmp.Compare(a.Arm.Name, b.Arm.Name))
	})
	best := c.Results[0]
	best.CloseToBest = true
	for _, r := range c.Results[1:] {
		low, _ := o.gains(inOld(Join(r.Arm, best.Arm)))
		r.CloseToBest = lowerBound(low, o.Delta) <= 0
	}
	return c, nil
}

func (r *Result) rank() int {
	return 4*slices.Index([]int{0, 4, 3}, r.ExitCode) + slices.Index([]Verdict{Better, NoWorse, Undecided, Worse}, r.Verdict)
}

func inOld(pairs []Pair) []Pair {
	return slices.DeleteFunc(pairs, func(p Pair) bool { return p.Old.Rows == nil })
}

func (o Options) judge(old, candidate *Arm) (r *Result, err error) {
	all := Join(old, candidate)
	r = &Result{Arm: candidate, Pairs: inOld(all)}
	r.Summary, r.OnlyNew = o.summarize(r.Pairs), len(all)-len(r.Pairs)
	newLacksMore := r.countMissing()
	if r.Cases == 0 {
		return nil, r.unmeasured(old)
	}
	low, _ := o.gains(r.Pairs)
	r.assuredGain, r.WithoutMissing = mean(low), r.Verdict
	r.Cost = usage(r.Pairs, func(r *Row) *float64 { return r.Cost })
	r.Latency = usage(r.Pairs, func(r *Row) *float64 { return r.Latency })
	r.Tokens = usage(r.Pairs, func(r *Row) *float64 { return r.Tokens })
	if r.Verdict == Undecided {
		o.explainUndecided(r)
	}
	if o.Slice != "" {
		r.Slices, err = o.slices(r.Pairs)
	}
	switch {
	case r.Verdict == Worse || r.WorseSlices() != nil:
		r.ExitCode = 3
	case r.Verdict != Undecided:
	case !o.AllowUndecided:
		r.ExitCode = 4
	// Damaged results are undecided whatever the change did, so they must not pass for that.
	case newLacksMore:
		r.ExitCode, r.Damage = 4, "more is missing from the new results than from the old"
	case r.WithoutMissing == Worse:
		r.ExitCode, r.Damage = 4, "the cases that were measured are worse"
	case r.MissingOld+r.OnlyNew > r.Cases:
		r.ExitCode, r.Damage = 4, "the old results have no score for most of the cases"
	}
	return r, err
}

// countMissing also reports whether the new arm lacks more than the old: more whole cases, or more once epochs count as parts of one.
func (r *Result) countMissing() (newLacksMore bool) {
	excess := 0.0
	for i := range r.Pairs {
		p := &r.Pairs[i]
		excess += p.New.missing() - p.Old.missing()
		if p.Old.Measured == 0 {
			r.MissingOld++
		}
		if p.New.Measured == 0 {
			r.MissingNew++
		}
		if p.measured() {
			r.MissingEpochs += p.Old.Epochs - p.Old.Measured + p.New.Epochs - p.New.Measured
		}
	}
	return r.MissingNew > r.MissingOld || excess > 1e-9
}

func (r *Result) unmeasured(old *Arm) error {
	for _, p := range r.Pairs {
		if p.New.Rows == nil {
			continue
		}
		name, c := old.Name, p.Old
		if c.Measured > 0 {
			name, c = r.Arm.Name, p.New
		}
		return fmt.Errorf("no case has a score in both %s and %s: case %.80q of %s has %.200q",
			old.Name, r.Arm.Name, p.ID, name, cmp.Or(c.Rows[0].Error, "no score"))
	}
	return fmt.Errorf("%s and %s have no case in common: their ids are such as %.80q and %.80q. Name the id with --column id=NAME",
		old.Name, r.Arm.Name, old.Rows[0].ID, r.Arm.Rows[0].ID)
}

func (o Options) explainUndecided(r *Result) {
	filled := !o.IgnoreMissing && r.Missing+r.MissingEpochs > 0
	o.IgnoreMissing = true
	if filled {
		if r.WithoutMissing = o.summarize(r.Pairs).Verdict; r.WithoutMissing != Undecided {
			return
		}
	}
	gains, _ := o.gains(r.Pairs)
	if r.CasesNeeded = casesNeeded(gains, -o.NoWorseThan, o.Delta); r.CasesNeeded == 0 {
		for i := range gains {
			gains[i] = -gains[i]
		}
		r.CasesNeeded = casesNeeded(gains, 0, o.Delta)
	}
}

// gains returns each case's gain with its missing scores at their worst, and at their best.
func (o Options) gains(pairs []Pair) (low, high []float64) {
	for i := range pairs {
		switch p := &pairs[i]; {
		case !o.IgnoreMissing:
			low = append(low, difference(p.New.filled(0), p.Old.filled(1)))
			high = append(high, difference(p.New.filled(1), p.Old.filled(0)))
		case p.measured():
			low, high = append(low, p.Gain()), append(high, p.Gain())
		}
	}
	return low, high
}

func (o Options) summarize(pairs []Pair) Summary {
	s := Tally(pairs)
	low, high := o.gains(pairs)
	s.Lower, s.Upper = lowerBound(low, o.Delta), upperBound(high, o.Delta)
	switch {
	case s.Lower > 0:
		s.Verdict = Better
	case s.Lower > -o.NoWorseThan:
		s.Verdict = NoWorse
	case s.Upper < 0:
		s.Verdict = Worse
	default:
		s.Verdict = Undecided
	}
	return s
}

// Tally gives the counts and means of the pairs, with no bounds and no verdict.
func Tally(pairs []Pair) (s Summary) {
	for i := range pairs {
		p := &pairs[i]
		switch gain := p.Gain(); {
		case !p.measured():
			s.Missing++
			continue
		case gain > 0:
			s.Won++
		case gain < 0:
			s.Lost++
		default:
			s.Tied++
		}
		s.Cases, s.OldMean, s.NewMean = s.Cases+1, s.OldMean+p.Old.Score, s.NewMean+p.New.Score
	}
	n := float64(max(s.Cases, 1))
	s.OldMean, s.NewMean = s.OldMean/n, s.NewMean/n
	s.Gain = difference(s.NewMean, s.OldMean)
	return s
}
