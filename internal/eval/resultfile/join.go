package resultfile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/ledger"
)

// join makes a submission of each case that either side has.
func join(sides []*side, set map[string]string) (*Results, error) {
	old, candidate := sides[0], sides[1]
	places := map[*compare.Row]place{}
	for _, s := range sides {
		for i := range s.Rows {
			places[&s.Rows[i]] = s.places[i]
		}
	}
	results, shared := &Results{Unread: candidate.unread, Old: &old.Arm, New: &candidate.Arm}, 0
	for _, p := range compare.Join(&old.Arm, &candidate.Arm) {
		b, err := recordOf(p.Old, places, set, utility)
		if err != nil {
			return nil, err
		}
		c, err := recordOf(p.New, places, set, utility, cost, latency)
		if err != nil {
			return nil, err
		}
		joined := Case{at: cmp.Or(c.at, b.at), Submission: ledger.Submission{
			CaseID: p.ID, BaselineUtility: b.numbers[utility], CandidateUtility: c.numbers[utility],
			CandidateCostUnits: c.numbers[cost], CandidateLatencyMS: c.numbers[latency],
		}}
		// A receipt leaves the error's message out: it may contain a secret, and receipts cannot be changed.
		var note string
		switch {
		case p.Old.Rows == nil:
			note, joined.gaps = "the baseline has no result", []gap{{c.at, "the case is not in " + old.Name}}
		case p.New.Rows == nil:
			note, joined.gaps = "the candidate has no result", []gap{{b.at, "the case is not in " + candidate.Name}}
		case c.trouble != "":
			note, joined.gaps = "the candidate has "+c.trouble, []gap{{c.at, "the case has " + c.trouble}}
		case b.trouble != "":
			note, joined.gaps = "the baseline has "+b.trouble, []gap{{b.at, "the case has " + b.trouble}}
		default:
			joined.gaps = append(b.gaps(utility), c.gaps(utility, cost, latency)...)
		}
		if note != "" {
			joined.Status = incomplete
		}
		if p.Old.Rows != nil && p.New.Rows != nil {
			shared++
		}
		joined.Detail = detail(note, slices.Concat(b.stated, c.stated))
		results.Cases = append(results.Cases, joined)
	}
	if shared == 0 {
		return nil, fmt.Errorf("%s and %s have no case_id in common", old.Name, candidate.Name)
	}
	return results, nil
}

// recordOf averages a case's epochs. If one of them has no score, neither has the case.
func recordOf(c compare.Case, places map[*compare.Row]place, set map[string]string, fields ...string) (record, error) {
	if c.Rows == nil {
		return record{}, nil
	}
	last := c.Rows[len(c.Rows)-1]
	r := newRecord(places[last])
	switch {
	case slices.ContainsFunc(c.Rows, func(r *compare.Row) bool { return r.Error != "" }):
		r.trouble = "an error"
	case c.Epochs == 1:
		r.numbers[utility] = last.Score
	case c.Measured == c.Epochs:
		r.numbers[utility] = &c.Score
	default:
		r.trouble = "an epoch with no score from 0 to 1"
	}
	r.numbers[cost] = c.Mean(func(r *compare.Row) *float64 { return r.Cost })
	r.numbers[latency] = c.Mean(func(r *compare.Row) *float64 { return r.Latency })
	r.cached = last.Cached
	for _, field := range fields {
		if field == utility && r.trouble != "" {
			continue
		}
		if err := r.state(field, set[field]); err != nil {
			return r, err
		}
	}
	return r, nil
}
