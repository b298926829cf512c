package report

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/resultfile"
	"github.com/tenure/tenure/ledger"
)

// The most that a report lists, so that it stays small enough to attach.
const (
	listedTrials = 1000
	listedCases  = 10
)

// report is what the receipts add up to for a reader.
type report struct {
	*Subject
	Context ledger.ContextTerms

	Uncounted []*uncounted
	Trials    []ledger.AdmissionReceipt
	// Stated counts the trials by the values that an import stated for them.
	Stated map[string]int

	pairs []compare.Pair
	// extent is that of the latest import, and unread counts the cases that it did not reach.
	extent *resultfile.Extent
	unread int

	costs, latencies           []float64
	gain, held, futility, mean []float64
	drift, streak              []float64
	gainSum                    float64
	anyHeld                    bool
}

// uncounted is the receipts that did not count for one reason.
type uncounted struct {
	Outcome ledger.Outcome
	Reason  string
	Count   int
	Cases   []string
}

// WriteReport writes one page that needs no script and no network. Receipts newer than s are left out.
func (s *Subject) WriteReport(w io.Writer, context ledger.ContextTerms, receipts iter.Seq2[ledger.AdmissionReceipt, error]) error {
	r, err := s.gather(context, receipts)
	if err != nil {
		return err
	}
	return pages.ExecuteTemplate(w, "report.html", r)
}

// WriteMarkdown is WriteReport as a comment for a pull request.
func (s *Subject) WriteMarkdown(w io.Writer, context ledger.ContextTerms, receipts iter.Seq2[ledger.AdmissionReceipt, error]) error {
	r, err := s.gather(context, receipts)
	if err != nil {
		return err
	}
	return r.document().writeMarkdown(w)
}

func (s *Subject) gather(context ledger.ContextTerms, receipts iter.Seq2[ledger.AdmissionReceipt, error]) (*report, error) {
	r := &report{Subject: s, Context: context, Stated: map[string]int{}}
	for receipt, err := range receipts {
		if err != nil {
			return nil, err
		}
		if receipt.Sequence > s.Outcomes.Total() {
			break
		}
		r.noteExtent(&receipt.Submission)
		if receipt.Evaluation == nil {
			r.addUncounted(receipt)
		} else {
			r.addTrial(receipt)
		}
	}
	return r, nil
}

func (r *report) addUncounted(receipt ledger.AdmissionReceipt) {
	i := slices.IndexFunc(r.Uncounted, func(u *uncounted) bool { return u.Reason == receipt.Reason })
	if i < 0 {
		i, r.Uncounted = len(r.Uncounted), append(r.Uncounted, &uncounted{Outcome: receipt.Outcome, Reason: receipt.Reason})
	}
	u := r.Uncounted[i]
	if u.Count++; u.Count <= listedCases {
		u.Cases = append(u.Cases, receipt.Submission.CaseID)
	}
}

func (r *report) addTrial(receipt ledger.AdmissionReceipt) {
	sub, t := &receipt.Submission, receipt.Evaluation
	if len(r.Trials) < listedTrials {
		r.Trials = append(r.Trials, receipt)
	}
	r.costs, r.latencies = append(r.costs, *sub.CandidateCostUnits), append(r.latencies, *sub.CandidateLatencyMS)
	if sub.Detail != nil {
		if _, values, ok := strings.Cut(*sub.Detail, resultfile.Stated); ok && (r.Stated[values] > 0 || len(r.Stated) < listedCases) {
			r.Stated[values]++
		}
	}
	if sub.Phase == ledger.Monitoring {
		r.addMonitoring(t)
		return
	}
	r.pairs = append(r.pairs, pairOf(&receipt))
	r.gainSum += t.Improvement
	r.mean = append(r.mean, r.gainSum/float64(t.Number))
	if r.betting() {
		r.gain, r.futility = append(r.gain, *t.LogEvidence), append(r.futility, *t.LogFutility)
		r.held, r.anyHeld = append(r.held, *cmp.Or(t.HeldLogEvidence, t.LogEvidence)), r.anyHeld || t.HeldLogEvidence != nil
	}
}

func (r *report) addMonitoring(t *ledger.Trial) {
	if r.betting() {
		r.drift = append(r.drift, math.Log(*t.Drift))
		return
	}
	streak := 0.0
	if r.Policy.FailsMonitoring(t) {
		if streak = 1; r.streak != nil {
			streak += r.streak[len(r.streak)-1]
		}
	}
	r.streak = append(r.streak, streak)
}

// Charts draws each measure that has trials.
func (r *report) Charts() (charts []chart) {
	p := &r.Policy
	add := func(title, caption, verb string, threshold float64, lines ...line) {
		if lines[0].values != nil {
			charts = append(charts, newChart(title, caption, verb+" at "+number(threshold), threshold, lines...))
		}
	}
	if !r.betting() {
		add("Mean gain, trial by trial", fmt.Sprintf("The fixed rule looks once, at trial %d. Where the line was before then decides nothing.", p.QualificationTrials),
			"promotes", r.neededGain(), line{Name: "mean gain", Class: "gain", values: r.mean})
		add("Monitoring", "Bad trials in a row: over budget, below the utility floor, or worse than the baseline.",
			"suspends", float64(p.MaxFailureStreak), line{Name: "failure streak", Class: "loss", values: r.streak})
		return charts
	}
	lines := []line{{Name: "evidence of a gain", Class: "gain", values: r.gain}}
	if r.anyHeld {
		lines = append(lines, line{Name: "with each unmeasured case as a total loss, which is what decides", Class: "held", values: r.held})
	}
	add("Evidence, trial by trial", fmt.Sprintf("The logarithm of what bets on the candidate have won. If it gains no more than %s, the chance that it ever reaches the dashed line is at most %s.",
		number(p.MinImprovement), number(math.Exp(-p.EvidenceThreshold()))), "promotes", p.EvidenceThreshold(), lines...)
	if r.State == ledger.Candidate || r.State == ledger.Rejected {
		add("Futility, trial by trial", fmt.Sprintf("The same for bets that the gain is below %s, the least worth keeping.", number(*p.TargetImprovement)),
			"rejects", p.FutilityThreshold(), line{Name: "evidence of too small a gain", Class: "loss", values: r.futility})
	}
	add("Monitoring", "The logarithm of what bets against the procedure have won since it last did well.",
		"suspends", math.Log(p.DriftThreshold), line{Name: "evidence of decline", Class: "loss", values: r.drift})
	return charts
}

// spread describes one measure of consumption.
type spread struct {
	Name                             string
	Mean, Median, P95, Most, Allowed float64
	Total                            float64
}

// Consumption is the candidate's, over all trials.
func (r *report) Consumption() []spread {
	if r.costs == nil {
		return nil
	}
	return []spread{spreadOf("Cost, units", r.costs, r.Policy.MaxCostUnits), spreadOf("Latency, ms", r.latencies, r.Policy.MaxLatencyMS)}
}

func spreadOf(name string, values []float64, allowed float64) spread {
	slices.Sort(values)
	n, total := len(values), 0.0
	for _, v := range values {
		total += v
	}
	return spread{name, total / float64(n), (values[(n-1)/2] + values[n/2]) / 2, values[(95*n+99)/100-1], values[n-1], allowed, total}
}

// Explain says what a receipt's reason means.
func (*report) Explain(reason string) string {
	return map[string]string{
		"contract_mismatch":            "It names another policy, context or baseline.",
		"evaluator_rejected":           "The evaluator rejected the case.",
		"incomplete_evidence":          "The case did not run to its end.",
		"evaluator_reported_cancelled": "The case was cancelled.",
		"outcome_unknown":              "The evaluator does not know how the case ended.",
		"consumption_unknown":          "Cost or latency is missing.",
		"utility_unknown":              "A utility is missing.",
		"utility_out_of_range":         "A utility is outside 0 to 1.",
		"evidence_reused":              "Its evidence had counted before, or the procedure was tuned on it.",
		"wrong_phase":                  "The procedure was not in the state that its phase needs.",
	}[reason]
}
