package ledger

import (
	"iter"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
)

// State is where a procedure stands.
type State string

// The states. A procedure begins as a Candidate, and Rejected and Suspended are final.
const (
	Candidate State = "Candidate"
	Active    State = "Active"
	Rejected  State = "Rejected"
	Suspended State = "Suspended"
)

// Phase says whether a case is to qualify a procedure or to watch over it.
type Phase string

// The phases.
const (
	Qualification Phase = "Qualification"
	Monitoring    Phase = "Monitoring"
)

// Needs is the state in which a procedure takes cases of this phase.
func (p Phase) Needs() State {
	if p == Monitoring {
		return Active
	}
	return Candidate
}

// Complete is the status of a case that the evaluator ran to its end.
const Complete = "complete"

// Submission is an evaluator's report of one case. A nil measurement is unknown, and never becomes zero.
type Submission struct {
	CaseID             string   `json:"case_id" is:"nonblank" maxBytes:"512" doc:"Used once for a procedure, whatever the phase or outcome."`
	Phase              Phase    `json:"phase" enum:"Qualification,Monitoring"`
	PolicyID           string   `json:"policy_id" is:"nonblank" maxBytes:"512"`
	ContextID          string   `json:"context_id" is:"nonblank" maxBytes:"512"`
	BaselineRevision   string   `json:"baseline_revision" is:"nonblank" maxBytes:"512"`
	EvidenceRef        string   `json:"evidence_ref" minLength:"1" maxBytes:"2048" doc:"Where the evidence is. It counts once for a procedure, and is never fetched."`
	Status             string   `json:"status" enum:"complete,rejected,incomplete,cancelled,pending_or_unknown"`
	BaselineUtility    *float64 `json:"baseline_utility" required:"false" doc:"From 0 to 1. Null or omitted is unknown."`
	CandidateUtility   *float64 `json:"candidate_utility" required:"false" doc:"From 0 to 1. Null or omitted is unknown."`
	CandidateCostUnits *float64 `json:"candidate_cost_units" required:"false" minimum:"0"`
	CandidateLatencyMS *float64 `json:"candidate_latency_ms" required:"false" minimum:"0"`
	Detail             *string  `json:"detail" required:"false" minLength:"1" maxBytes:"2048"`
}

// Differs names the first field in which two submissions differ, or is empty if they are equal.
func (s Submission) Differs(other Submission) string { return firstDifference(s, other) }

// Outcome is what became of a submission. Only Accepted counts.
type Outcome string

// The outcomes.
const (
	Accepted           Outcome = "accepted"
	refused            Outcome = "rejected"
	incomplete         Outcome = "incomplete"
	cancelled          Outcome = "cancelled"
	pendingOrUnknown   Outcome = "pending_or_unknown"
	unknownConsumption Outcome = "unknown_consumption"
)

// OutcomeCounts are a procedure's receipts, counted by outcome. Zeros are left out.
type OutcomeCounts struct {
	Accepted           int `json:"accepted,omitzero"`
	Rejected           int `json:"rejected,omitzero"`
	Incomplete         int `json:"incomplete,omitzero"`
	Cancelled          int `json:"cancelled,omitzero"`
	PendingOrUnknown   int `json:"pending_or_unknown,omitzero"`
	UnknownConsumption int `json:"unknown_consumption,omitzero"`
}

func (c *OutcomeCounts) of(o Outcome) *int {
	switch o {
	case Accepted:
		return &c.Accepted
	case refused:
		return &c.Rejected
	case incomplete:
		return &c.Incomplete
	case cancelled:
		return &c.Cancelled
	case pendingOrUnknown:
		return &c.PendingOrUnknown
	}
	return &c.UnknownConsumption
}

// Add counts one receipt.
func (c *OutcomeCounts) Add(o Outcome) { *c.of(o)++ }

// All yields the outcomes that have receipts, with their counts.
func (c OutcomeCounts) All() iter.Seq2[Outcome, int] {
	return func(yield func(Outcome, int) bool) {
		for _, o := range []Outcome{Accepted, refused, incomplete, cancelled, pendingOrUnknown, unknownConsumption} {
			if n := *c.of(o); n > 0 && !yield(o, n) {
				return
			}
		}
	}
}

// Total is the number of receipts.
func (c OutcomeCounts) Total() int {
	return c.Accepted + c.Rejected + c.Incomplete + c.Cancelled + c.PendingOrUnknown + c.UnknownConsumption
}

const schemaVersion = 1

// AdmissionReceipt is the lasting record of one submission.
type AdmissionReceipt struct {
	SchemaVersion int         `json:"schema_version"`
	Tenant        string      `json:"tenant"`
	Namespace     string      `json:"namespace"`
	ProcedureID   string      `json:"procedure_id"`
	Sequence      int         `json:"sequence" doc:"The receipt's place among the procedure's, from 1."`
	Actor         authz.Actor `json:"actor"`
	Submission    Submission  `json:"submission"`
	Outcome       Outcome     `json:"outcome" enum:"accepted,rejected,incomplete,cancelled,pending_or_unknown,unknown_consumption"`
	Reason        string      `json:"reason"`
	StateAfter    State       `json:"state_after" enum:"Candidate,Active,Rejected,Suspended"`
	Evaluation    *Trial      `json:"evaluation" doc:"Null unless the outcome is accepted."`
	RecordedAt    time.Time   `json:"recorded_at"`
}

// Trial is an accepted submission as the rule counted it.
type Trial struct {
	Number           int      `json:"number" doc:"The trial's place in its phase, from 1."`
	BaselineUtility  float64  `json:"baseline_utility"`
	CandidateUtility float64  `json:"candidate_utility"`
	Improvement      float64  `json:"improvement"`
	OverBudget       bool     `json:"over_budget"`
	LogEvidence      *float64 `json:"log_evidence,omitzero" doc:"Betting rule: the evidence of a gain after this qualification trial."`
	HeldLogEvidence  *float64 `json:"held_log_evidence,omitzero" doc:"Betting rule: the same with the unmeasured cases as total losses, if the policy holds and there are any."`
	LogFutility      *float64 `json:"log_futility,omitzero" doc:"Betting rule: the evidence that the gain is below target_improvement."`
	Drift            *float64 `json:"drift,omitzero" doc:"Betting rule: the evidence of decline after this monitoring trial."`
}

// ProcedureDecision is a change of state.
type ProcedureDecision struct {
	From       State       `json:"from" enum:"Candidate,Active"`
	To         State       `json:"to" enum:"Active,Rejected,Suspended"`
	Reason     string      `json:"reason"`
	CaseID     string      `json:"case_id" doc:"Empty if a person withdrew the procedure."`
	RecordedAt time.Time   `json:"recorded_at"`
	Actor      authz.Actor `json:"actor,omitzero" doc:"Who withdrew it."`
	Note       string      `json:"note,omitzero" doc:"Why, in their words."`
}
