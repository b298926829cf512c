package resultfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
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
	measurements = []string{baselineUtility, candidateUtility, candidateCost, candidateLatency, utility, cost, latency}
	choices      = map[string][]string{
		"status": {ledger.Complete, "rejected", incomplete, "cancelled", "pending_or_unknown"},
		"phase":  {string(ledger.Qualification), string(ledger.Monitoring)},
	}
)

const incomplete = "incomplete"

// Stated begins the part of a submission's detail that lists the values which did not come from the file.
const Stated = "stated at import: "

// Source says where the results are: in File, or else in Baseline and Candidate.
type Source struct {
	File, Baseline, Candidate string
	Options
	// Set maps a field to its value where the file has none.
	Set   map[string]string
	Phase ledger.Phase
}

// Results are the cases of a source, in the order in which to submit them.
type Results struct {
	Cases []Case
	// Unread lists the columns that fill no field.
	Unread []string
	// Notes say how the files were read.
	Notes []string
	// Old and New are the same results as two arms.
	Old, New *compare.Arm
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

type gap struct {
	place
	what string
}

// Read reads the source as submissions for a procedure.
func (s Source) Read(p *ledger.Procedure) (*Results, error) {
	r := &armReader{Options: s.Options}
	results, err := s.read(r)
	if err != nil {
		return nil, err
	}
	results.Notes = r.notes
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
			return nil, fmt.Errorf("%s: detail is more than %d bytes with the note of --set", c.at, ledger.MaxReferenceBytes)
		}
	}
	ledger.SortCases(p.ContextID, results.Cases, func(c Case) string { return c.CaseID })
	return results, nil
}

func (s Source) read(r *armReader) (*Results, error) {
	read := func() ([]*side, error) { return r.readEach([]string{s.Baseline, s.Candidate}) }
	if s.File != "" {
		t, err := r.open(s.File)
		if err != nil {
			return nil, err
		}
		switch arms := t.split(); {
		case len(arms) == 2:
			read = func() ([]*side, error) { return r.readPrompts(arms) }
		case len(arms) > 2:
			return nil, choosePrompts(arms, "two")
		case t.format != "" || (!t.holdsPairs(s.Columns) && s.Set[baselineUtility] == "" && t.first(append([]string{utility, fieldScore}, usualNames[fieldScore]...)...) != ""):
			return nil, fmt.Errorf("%s holds the results of one arm: give two files, as --baseline and --candidate", s.File)
		default:
			return s.readPairs(t)
		}
	}
	var err error
	if r.stated, err = byField("--set", s.Set, []string{utility, cost, latency}); err != nil {
		return nil, err
	}
	sides, err := read()
	if err != nil {
		return nil, err
	}
	return join(sides, r.stated)
}

func (s Source) readPairs(t *table) (*Results, error) {
	records, err := s.pairRecords(t)
	if err != nil {
		return nil, err
	}
	sides := sidesOfPairs(s.File, records)
	results, evidence := &Results{Unread: t.unread(), Old: &sides[0].Arm, New: &sides[1].Arm}, map[string]bool{}
	for _, r := range records {
		c := Case{at: r.at, Submission: ledger.Submission{
			CaseID: r.texts[caseID], Phase: ledger.Phase(r.texts["phase"]), Status: r.texts["status"], EvidenceRef: r.texts["evidence_ref"],
			PolicyID: r.texts["policy_id"], ContextID: r.texts["context_id"], BaselineRevision: r.texts["baseline_revision"],
			BaselineUtility: r.numbers[baselineUtility], CandidateUtility: r.numbers[candidateUtility],
			CandidateCostUnits: r.numbers[candidateCost], CandidateLatencyMS: r.numbers[candidateLatency],
			Detail: detail(r.texts["detail"], r.stated),
		}}
		switch {
		case c.Status != "" && c.Status != ledger.Complete:
			c.gaps = []gap{{r.at, "status is " + c.Status}}
		case r.trouble != "":
			c.Status, c.gaps = incomplete, []gap{{r.at, r.trouble}}
		default:
			c.gaps = r.gaps(baselineUtility, candidateUtility, candidateCost, candidateLatency)
		}
		if evidence[c.EvidenceRef] {
			c.gaps = append(c.gaps, gap{r.at, "evidence_ref repeats an earlier line's"})
		}
		evidence[c.EvidenceRef] = c.EvidenceRef != ""
		results.Cases = append(results.Cases, c)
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
