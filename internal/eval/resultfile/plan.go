package resultfile

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/ledger"
)

// Plan is what an import would send.
type Plan struct {
	Cases int `json:"cases"`
	// Recorded counts the cases that already have a receipt for the same submission.
	Recorded int `json:"already_recorded"`
	// Outcomes counts what would become of the others, were no decision reached.
	Outcomes ledger.OutcomeCounts `json:"outcomes"`

	pending []Case
}

// Plan compares the results with the procedure's receipts. It refuses a case that was submitted
// with other values and, unless they are allowed, cases that would be recorded and not count.
func (r *Results) Plan(p *ledger.Procedure, receipts iter.Seq2[ledger.AdmissionReceipt, error], allowUnmeasured bool) (*Plan, error) {
	byID := make(map[string]*Case, len(r.Cases))
	for i := range r.Cases {
		byID[r.Cases[i].CaseID] = &r.Cases[i]
	}
	var conflict error
	counted := map[string]bool{}
	for receipt, err := range receipts {
		if err != nil {
			return nil, err
		}
		first := unmarked(receipt.Submission)
		if receipt.Outcome == ledger.Accepted {
			counted[first.EvidenceRef] = true
		}
		if c := byID[first.CaseID]; c == nil {
			continue
		} else if field := first.Differs(unmarked(c.Submission)); field == "" {
			delete(byID, c.CaseID)
		} else if conflict == nil {
			conflict = fmt.Errorf("%s: case %q was submitted with another %s, and a receipt cannot change: a corrected case needs a new case_id",
				c.at, c.CaseID, field)
		}
	}
	plan := &Plan{Cases: len(r.Cases), Recorded: len(r.Cases) - len(byID)}
	for _, c := range r.Cases {
		if byID[c.CaseID] != nil {
			outcome := p.Screen(&c.Submission, counted[c.EvidenceRef])
			counted[c.EvidenceRef] = counted[c.EvidenceRef] || outcome == ledger.Accepted
			plan.Outcomes.Add(outcome)
			plan.pending = append(plan.pending, c)
		}
	}
	if conflict == nil && plan.Recorded == 0 && !slices.ContainsFunc(plan.pending, func(c Case) bool { return !Closed(p, c.Phase) }) {
		return nil, AlreadyDecided(p, plan.Cases)
	}
	if err := plan.refuseGaps(); err != nil && !allowUnmeasured {
		return nil, err
	}
	return plan, conflict
}

// Closed reports whether a procedure will never again take cases of a phase.
func Closed(p *ledger.Procedure, phase ledger.Phase) bool {
	return p.State != ledger.Candidate && p.State != phase.Needs()
}

// AlreadyDecided is the error for cases of which none is among the receipts of a procedure that is closed to them.
func AlreadyDecided(p *ledger.Procedure, cases int) error {
	advice := "Register the change as a new procedure"
	if p.State == ledger.Active {
		advice += ", or watch this one with --phase Monitoring"
	}
	return fmt.Errorf("none of these cases counts (%d given): procedure %q was already decided on others, and is %s. %s", cases, p.ID, p.State, advice)
}

func (p *Plan) refuseGaps() error {
	places, cases := map[string][]place{}, 0
	for _, c := range p.pending {
		cases += min(len(c.gaps), 1)
		for _, g := range c.gaps {
			kind := g.what + ": " + g.path
			places[kind] = append(places[kind], g.place)
		}
	}
	if cases == 0 {
		return nil
	}
	var list strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(places)) {
		fmt.Fprintf(&list, "\n  %s %s", kind, listPlaces(places[kind]))
	}
	return fmt.Errorf("nothing was sent, because %d of the %d cases would be recorded for good and not count:%s\n"+
		"Measure them, name their column with --column FIELD=NAME, state a value with --set FIELD=VALUE, or send them as they are with --allow-unmeasured",
		cases, p.Cases, list.String())
}

func listPlaces(places []place) string {
	var lines []int
	var ids []string
	for _, p := range places {
		lines, ids = append(lines, p.line), append(ids, p.id)
	}
	if places[0].line != 0 {
		return listLines(lines)
	}
	slices.Sort(ids)
	text := fmt.Sprintf("cases %.60q", ids[:min(len(ids), 5)])
	if len(ids) > 5 {
		text += fmt.Sprintf(" and %d more", len(ids)-5)
	}
	return text
}

// listLines writes "line 4" or "lines 2-9, 14", up to ten ranges.
func listLines(lines []int) string {
	if len(lines) == 1 {
		return fmt.Sprint("line ", lines[0])
	}
	slices.Sort(lines)
	var ranges []string
	for len(lines) > 0 && len(ranges) < 10 {
		end := 0
		for end+1 < len(lines) && lines[end+1] <= lines[end]+1 {
			end++
		}
		text := fmt.Sprint(lines[0])
		if lines[end] > lines[0] {
			text += fmt.Sprint("-", lines[end])
		}
		ranges, lines = append(ranges, text), lines[end+1:]
	}
	if len(lines) > 0 {
		ranges = append(ranges, fmt.Sprintf("and %d more", len(lines)))
	}
	return "lines " + strings.Join(ranges, ", ")
}

// Admit submits some or all of the submissions, stopping at a decision, and returns their receipts.
type Admit func([]ledger.Submission) ([]ledger.AdmissionReceipt, error)

// Send submits the cases that a procedure in that state takes: those that qualify it
// until it is decided, and then those that monitor it while it is active. It returns how many it sent.
// The verdict on the whole file goes into the first receipt.
func (p *Plan) Send(state ledger.State, verdict string, admit Admit, progress func(sent, of int)) (sent int, err error) {
	for _, phase := range []ledger.Phase{ledger.Qualification, ledger.Monitoring} {
		var rest []ledger.Submission
		for _, c := range p.pending {
			if c.Phase == phase {
				rest = append(rest, c.Submission)
			}
		}
		if phase == ledger.Qualification && len(rest) > 1 {
			Extent{p.Cases, len(rest), verdict}.mark(&rest[0])
		}
		for len(rest) > 0 && state == phase.Needs() {
			receipts, err := admit(rest)
			if err != nil {
				return sent, err
			}
			rest, state, sent = rest[len(receipts):], receipts[len(receipts)-1].StateAfter, sent+len(receipts)
			progress(sent, len(p.pending))
		}
	}
	return sent, nil
}
