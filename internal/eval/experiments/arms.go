package experiments

import (
	"context"
	"encoding/json"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/ledger"
)

// The two runs of a case.
const (
	baseline  = "baseline"
	candidate = "candidate"
)

var armNames = [2]string{baseline, candidate}

func childInput(p *ledger.Procedure, c ExperimentCase, arm string) (json.RawMessage, error) {
	input := struct {
		CaseID           string          `json:"case_id"`
		Input            json.RawMessage `json:"input"`
		Arm              string          `json:"arm"`
		BaselineRevision string          `json:"baseline_revision"`
		Instructions     *string         `json:"instructions"`
	}{c.ID, c.Input, arm, p.BaselineRevision, nil}
	if arm == candidate {
		input.Instructions = &p.Instructions
	}
	return jsonv2.Marshal(input)
}

// measurement is what one child says of its arm. What it does not say stays nil.
type measurement struct {
	utility, cost, latency *float64
	// status is the case's status according to this arm. trouble explains a status other than complete.
	status, trouble string
}

const (
	incomplete = "incomplete"
	cancelled  = "cancelled"
)

func measure(child runs.Run) measurement {
	switch child.Status {
	case runs.Succeeded:
	case runs.Cancelled:
		return measurement{status: cancelled, trouble: "was cancelled"}
	default:
		// Leave the error's message out: it may contain a secret, and receipts cannot be changed.
		return measurement{status: incomplete, trouble: fmt.Sprintf("ended as %s (%s)", child.Status, child.Error.Code)}
	}
	var result struct {
		Utility jsontext.Value `json:"utility"`
		Cost    *float64       `json:"cost_units"`
		Latency *float64       `json:"latency_ms"`
	}
	m := measurement{status: ledger.Complete}
	err := jsonv2.Unmarshal(child.Result, &result)
	switch result.Utility.Kind() {
	case 0:
	case 't':
		m.utility = new(1.0)
	case 'f':
		m.utility = new(0.0)
	default:
		if err == nil {
			err = jsonv2.Unmarshal(result.Utility, &m.utility)
		}
	}
	m.cost, m.latency = result.Cost, result.Latency
	negative := func(v *float64) bool { return v != nil && *v < 0 }
	if err != nil || jsontext.Value(child.Result).Kind() != '{' || negative(m.cost) || negative(m.latency) {
		return measurement{status: incomplete, trouble: "did not return {utility, cost_units, latency_ms?} as numbers, the last two from 0"}
	}
	return m
}

// submission reports a case whose two runs have ended. It depends on them alone, so a repeat is equal.
func (e *experiment) submission(ctx context.Context, s slot) (ledger.Submission, error) {
	var arms [2]measurement
	var details [2]string
	for i, a := range s.arms {
		child, err := e.Runs.Read(ctx, a.runID)
		if err != nil {
			return ledger.Submission{}, err
		}
		arms[i], details[i] = measure(child), armNames[i]+" "+a.runID
		if arms[i].trouble != "" {
			details[i] += " " + arms[i].trouble
		}
	}
	b, c, p := arms[0], arms[1], &e.subject
	if c.status == ledger.Complete && c.latency == nil {
		ran, err := e.Runs.HandlerTime(ctx, s.arms[1].runID)
		if err != nil {
			return ledger.Submission{}, err
		}
		c.latency = new(float64(ran.Microseconds()) / 1000)
	}
	status := c.status
	if status == ledger.Complete || b.status == incomplete {
		status = b.status
	}
	return ledger.Submission{
		CaseID: s.caseID, Phase: e.Phase, PolicyID: p.PolicyID, ContextID: p.ContextID, BaselineRevision: p.BaselineRevision,
		EvidenceRef: ledger.CaseEvidence(s.caseID), Status: status,
		BaselineUtility: b.utility, CandidateUtility: c.utility, CandidateCostUnits: c.cost, CandidateLatencyMS: c.latency,
		Detail: new(problem.Clean(details[0]+"; "+details[1], ledger.MaxReferenceBytes)),
	}, nil
}
