package resultfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/ledger"
)

// The fields that the code tells apart. The last three are those of a file with one arm's results.
const (
	caseID           = "case_id"
	baselineUtility  = "baseline_utility"
	candidateUtility = "candidate_utility"
	candidateCost    = "candidate_cost_units"
	candidateLatency = "candidate_latency_ms"
	utility          = "utility"
	cost             = "cost_units"
	latency          = "latency_ms"
)

var (
	pairFields = []string{
		caseID, baselineUtility, candidateUtility, candidateCost, candidateLatency,
		"status", "phase", "evidence_ref", "detail", "policy_id", "context_id", "baseline_revision",
	}
	armFields    = []string{caseID, utility, cost, latency}
	measurements = []string{baselineUtility, candidateUtility, candidateCost, candidateLatency, utility, cost, latency}
	choices      = map[string][]string{
		"status": {ledger.Complete, "rejected", "incomplete", "cancelled", "pending_or_unknown"},
		"phase":  {string(ledger.Qualification), string(ledger.Monitoring)},
	}
)

// Stated begins the part of a submission's detail that lists the values which did not come from the file.
const Stated = "stated at import: "

// Source says where the results are: in File, or else in Baseline and Candidate.
type Source struct {
	File, Baseline, Candidate string
	// Columns maps a field to its name in the file, and Set to its value where the file has none.
	Columns, Set map[string]string
	Phase        ledger.Phase
}

// Results are the cases of a source, in the order in which to submit them.
type Results struct {
	Cases []Case
	// Unread lists the columns that fill no field.
	Unread []string
}

// OverBudget counts the cases that cost more or took longer than the policy allows.
func (r *Results) OverBudget(p *ledger.PolicyTerms) (count int) {
	over := func(value *float64, limit float64) bool { return value != nil && *value > limit }
	for _, c := range r.Cases {
		if over(c.CandidateCostUnits, p.MaxCostUnits) || over(c.CandidateLatencyMS, p.MaxLatencyMS) {
			count++
		}
	}
	return count
}

// Case is a submission, and where it came from.
type Case struct {
	ledger.Submission
	at place
	// gaps are the reasons why it would not count.
	gaps []gap
}

type place struct {
	path string
	line int
}

type gap struct {
	place
	what string
}

// Read reads the source as submissions for a procedure.
func (s Source) Read(p *ledger.Procedure) (*Results, error) {
	read := s.readPairs
	if s.File == "" {
		read = s.join
	}
	results, err := read()
	if err != nil {
		return nil, err
	}
	for i := range results.Cases {
		c := &results.Cases[i]
		c.Phase, c.Status = cmp.Or(c.Phase, s.Phase), cmp.Or(c.Status, ledger.Complete)
		c.EvidenceRef = cmp.Or(c.EvidenceRef, ledger.CaseEvidence(c.CaseID))
		c.PolicyID, c.ContextID = cmp.Or(c.PolicyID, p.PolicyID), cmp.Or(c.ContextID, p.ContextID)
		c.BaselineRevision = cmp.Or(c.BaselineRevision, p.BaselineRevision)
		if c.PolicyID != p.PolicyID || c.ContextID != p.ContextID || c.BaselineRevision != p.BaselineRevision {
			c.gaps = append(c.gaps, gap{c.at, "policy_id, context_id or baseline_revision is not the procedure's"})
		}
		if c.Detail != nil && len(*c.Detail) > ledger.MaxReferenceBytes {
			return nil, fmt.Errorf("%s line %d: detail is more than %d bytes with the note of --set", c.at.path, c.at.line, ledger.MaxReferenceBytes)
		}
	}
	ledger.SortCases(p.ContextID, results.Cases, func(c Case) string { return c.CaseID })
	return results, nil
}

func (s Source) readPairs() (*Results, error) {
	t, records, err := s.read(s.File, pairFields, pairFields)
	if err != nil {
		return nil, err
	}
	results, evidence := &Results{Unread: t.others}, map[string]bool{}
	for _, r := range records {
		c := Case{at: r.at, Submission: ledger.Submission{
			CaseID: r.texts[caseID], Phase: ledger.Phase(r.texts["phase"]), Status: r.texts["status"], EvidenceRef: r.texts["evidence_ref"],
			PolicyID: r.texts["policy_id"], ContextID: r.texts["context_id"], BaselineRevision: r.texts["baseline_revision"],
			BaselineUtility: r.numbers[baselineUtility], CandidateUtility: r.numbers[candidateUtility],
			CandidateCostUnits: r.numbers[candidateCost], CandidateLatencyMS: r.numbers[candidateLatency],
			Detail: detail(r.texts["detail"], r.stated),
		}}
		if c.Status == "" || c.Status == ledger.Complete {
			c.gaps = r.gaps(baselineUtility, candidateUtility, candidateCost, candidateLatency)
		} else {
			c.gaps = []gap{{r.at, "status is " + c.Status}}
		}
		if evidence[c.EvidenceRef] {
			c.gaps = append(c.gaps, gap{r.at, "evidence_ref repeats an earlier line's"})
		}
		evidence[c.EvidenceRef] = c.EvidenceRef != ""
		results.Cases = append(results.Cases, c)
	}
	return results, nil
}

func (s Source) join() (*Results, error) {
	_, baselines, err := s.read(s.Baseline, armFields, []string{caseID, utility})
	if err != nil {
		return nil, err
	}
	t, candidates, err := s.read(s.Candidate, armFields, armFields)
	if err != nil {
		return nil, err
	}
	unpaired := map[string]record{}
	for _, b := range baselines {
		unpaired[b.texts[caseID]] = b
	}
	results := &Results{Unread: t.others}
	pair := func(id string, b, c record) {
		joined := Case{at: cmp.Or(c.at, b.at), Submission: ledger.Submission{
			CaseID: id, BaselineUtility: b.numbers[utility], CandidateUtility: c.numbers[utility],
			CandidateCostUnits: c.numbers[cost], CandidateLatencyMS: c.numbers[latency],
		}}
		var lacking, note string
		switch {
		case b.texts == nil:
			lacking, note = s.Baseline, "the baseline has no result"
		case c.texts == nil:
			lacking, note = s.Candidate, "the candidate has no result"
		}
		if joined.gaps = append(b.gaps(utility), c.gaps(utility, cost, latency)...); lacking != "" {
			joined.Status, joined.gaps = "incomplete", []gap{{joined.at, "the case is not in " + lacking}}
		}
		joined.Detail = detail(note, slices.Concat(b.stated, c.stated))
		results.Cases = append(results.Cases, joined)
	}
	for _, c := range candidates {
		id := c.texts[caseID]
		pair(id, unpaired[id], c)
		delete(unpaired, id)
	}
	if len(unpaired) == len(baselines) {
		return nil, fmt.Errorf("%s and %s have no case_id in common", s.Baseline, s.Candidate)
	}
	for id, b := range unpaired {
		pair(id, b, record{})
	}
	return results, nil
}

func detail(text string, stated []string) *string {
	if slices.Sort(stated); stated != nil {
		text = strings.TrimPrefix(text+"; "+Stated+strings.Join(slices.Compact(stated), ", "), "; ")
	}
	if text == "" {
		return nil
	}
	return &text
}
