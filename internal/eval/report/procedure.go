package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/resultfile"
	"github.com/tenure/tenure/ledger"
)

// pairOf is a trial as a comparison has it.
func pairOf(receipt *ledger.AdmissionReceipt) compare.Pair {
	scored := func(score float64) compare.Case {
		return compare.Case{Rows: []*compare.Row{{}}, Measured: 1, Epochs: 1, Score: score}
	}
	return compare.Pair{ID: receipt.Submission.CaseID, Old: scored(receipt.Evaluation.BaselineUtility), New: scored(receipt.Evaluation.CandidateUtility)}
}

// noteExtent follows how far the latest import got through its file.
func (r *report) noteExtent(s *ledger.Submission) {
	if s.Phase != ledger.Qualification {
		return
	}
	if extent := resultfile.ExtentOf(s); extent != nil {
		r.extent, r.unread = extent, extent.Pending
	}
	r.unread--
}

// Partial says that the trials are not all the cases that there were, if that is or may be so.
func (r *report) Partial() string {
	if r.unread > 0 {
		text := fmt.Sprintf("This report is on part of a file: %d of its %d cases were not read", r.unread, r.extent.Cases)
		if r.State != ledger.Candidate {
			text += ", because the ledger stops at its decision"
		}
		if r.extent.Verdict != "" {
			text += ". On the whole file, the verdict is " + r.extent.Verdict
		}
		return text + "."
	}
	if r.extent == nil && r.State != ledger.Candidate && r.QualificationCount < r.Policy.QualificationTrials {
		return fmt.Sprintf("The ledger stopped at its decision, after %s. If a file or an experiment had more cases, this report is on part of it.", count(r.QualificationCount, "trial"))
	}
	return ""
}

// AgainstBaseline is what a procedure's report shares with a comparison's. It has no interval, since
// that of a comparison does not hold for trials that stopped when they looked good.
func (r *report) AgainstBaseline() []block {
	if r.pairs == nil {
		return nil
	}
	s := compare.Tally(r.pairs)
	return append([]block{{
		Heading: "Against the baseline", Counts: &s,
		Text: fmt.Sprintf("In %s the baseline's mean score was %.3f and the candidate's %.3f.", count(s.Cases, "trial"), s.OldMean, s.NewMean),
	}}, lostCases(r.pairs, "Baseline", "Candidate")...)
}

// Caveats are the assumptions behind the verdict.
func (r *report) Caveats() string {
	text := "The confidence holds if the cases are independent, were not used for tuning, and came in an order fixed before their outcomes were known."
	if r.Policy.FamilySize == 0 {
		text += " It holds for this procedure alone: of many tried, some pass by luck."
	}
	if r.betting() {
		text += " Stopping early inflates the mean gain, so quote “gain at least”."
	}
	return text
}

// document is the report without its charts and its list of trials.
func (r *report) document() *document {
	d := &document{Headline: fmt.Sprintf("%s: %s", r.State, r.Sentence())}
	d.add(block{Notice: r.Partial()}, block{Notice: r.HeldBack()}, block{Table: &table{Columns: []column{{"Figure", prose}, {"Value", prose}}, Rows: r.Facts()}})
	against := r.AgainstBaseline()
	d.add(against[:min(len(against), 1)]...)
	if spreads := r.Consumption(); spreads != nil {
		t := &table{Columns: []column{
			{"Measure", prose}, {"Mean", numeric}, {"Median", numeric}, {"95th percentile", numeric}, {"Most", numeric}, {"Budget for a trial", numeric}, {"All trials", numeric},
		}}
		for _, s := range spreads {
			t.Rows = append(t.Rows, []string{s.Name, number(s.Mean), number(s.Median), number(s.P95), number(s.Most), number(s.Allowed), number(s.Total)})
		}
		d.add(block{Heading: "What the candidate consumed", Table: t})
	}
	for _, values := range slices.Sorted(maps.Keys(r.Stated)) {
		d.add(block{Notice: fmt.Sprintf("In %d of the trials %s was stated at import, not measured.", r.Stated[values], values)})
	}
	d.add(against[min(len(against), 1):]...)
	if r.Uncounted != nil {
		t := &table{Columns: []column{{"Cases", numeric}, {"Outcome", prose}, {"Why", prose}, {"Such as", label}}}
		for _, u := range r.Uncounted {
			t.Rows = append(t.Rows, []string{strconv.Itoa(u.Count), string(u.Outcome), r.Explain(u.Reason), u.Cases[0]})
		}
		d.add(block{Heading: "What did not count", Table: t})
	}
	if len(r.Decisions) > 0 {
		t := &table{Columns: []column{{"Change", prose}, {"Reason", prose}, {"At case", label}, {"Time, UTC", prose}}}
		for _, c := range r.Decisions {
			t.Rows = append(t.Rows, []string{fmt.Sprint(c.From, " → ", c.To), c.Reason, c.CaseID, c.RecordedAt.UTC().Format("2006-01-02 15:04:05")})
		}
		d.add(block{Heading: "Decisions", Table: t})
	}
	d.add(block{Heading: "What was compared", Small: r.Caveats(), Table: &table{Columns: []column{{"Entry", prose}, {"Name", label}}, Rows: [][]string{
		{"Procedure", r.ID}, {"Baseline", r.BaselineRevision}, {"Context", r.ContextID}, {"Task", r.Context.Task}, {"Policy", r.PolicyID}, {"Rule", r.Policy.Algorithm},
	}}})
	return d
}
