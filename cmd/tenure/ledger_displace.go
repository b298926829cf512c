package main

import (
	"context"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/report"
	"github.com/tenure/tenure/ledger"
)

// warnIfDisplacing says so if select serves this procedure, though another's mean gain is above the upper bound of its own.
func (c *ledgerClient) warnIfDisplacing(ctx context.Context, s *report.Subject) {
	other, err := c.displacedBy(ctx, s)
	switch {
	case err != nil:
		notice("Could not check whether %s displaces a better procedure: %v", s.ID, err)
	case other != nil:
		notice(`Warning: select now serves %s (mean gain %+.3f) in place of %s, whose gain is clearly higher (%+.3f). `+
			`To serve the highest gain, call select with "prefer": "gain".`, s.ID, s.MeanImprovement, other.ID, other.MeanImprovement)
	}
}

func (c *ledgerClient) displacedBy(ctx context.Context, s *report.Subject) (*ledger.Procedure, error) {
	if s.State != ledger.Active {
		return nil, nil
	}
	var served, best ledger.ProcedureSelection
	request := map[string]any{"policy_id": s.PolicyID, "context_id": s.ContextID}
	if err := c.post(ctx, "select", request, &served); err != nil || served.Procedure == nil || served.Procedure.ID != s.ID {
		return nil, err
	}
	request["prefer"] = "gain"
	if err := c.post(ctx, "select", request, &best); err != nil || best.Procedure == nil || best.Procedure.ID == s.ID {
		return nil, err
	}
	var gains []float64
	for receipt, err := range c.receipts(ctx, s.ID) {
		if err != nil {
			return nil, err
		}
		// The qualification trials are the first that count.
		if receipt.Evaluation != nil {
			gains = append(gains, receipt.Evaluation.Improvement)
		}
		if len(gains) == s.QualificationCount {
			break
		}
	}
	if _, upper := compare.Bounds(gains, s.Policy.ConfidenceDelta); best.Procedure.MeanImprovement <= upper {
		return nil, nil
	}
	return best.Procedure, nil
}
