package console

import (
	"bytes"
	"net/http"

	"github.com/tenure/tenure/internal/eval/report"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/ledger"
)

type procedureRow struct {
	ledger.Procedure
	// Served is whether select gives it for its policy and context.
	Served bool
}

func (v *visit) ledger() error {
	found, err := call[op.Page[ledger.Procedure]](v, "query_procedures", v.given(input{"namespace": v.Namespace}, "state", "cursor"))
	if err != nil {
		return err
	}
	page := op.Page[procedureRow]{NextCursor: found.NextCursor}
	served := map[[2]string]*ledger.Procedure{}
	for _, p := range found.Items {
		family := [2]string{p.PolicyID, p.ContextID}
		if p.State == ledger.Active && served[family] == nil {
			selected, err := call[ledger.ProcedureSelection](v, "select_procedure", input{"namespace": v.Namespace, "policy_id": p.PolicyID, "context_id": p.ContextID})
			if err != nil {
				return err
			}
			served[family] = selected.Procedure
		}
		page.Items = append(page.Items, procedureRow{p, served[family] != nil && served[family].ID == p.ID})
	}
	return v.show(http.StatusOK, "ledger", "Ledger", page)
}

func (v *visit) suspend() error {
	if _, err := call[ledger.Procedure](v, "suspend_procedure", v.given(input{"namespace": v.Namespace}, "id", "reason")); err != nil {
		return err
	}
	return v.redirect(v.Link("/ledger"))
}

// report sends the page that "tenure ledger report" writes.
func (v *visit) report() error {
	procedure, err := call[ledger.Procedure](v, "get_procedure", v.given(input{"namespace": v.Namespace}, "id"))
	if err != nil {
		return err
	}
	policy, err := call[ledger.EvaluationPolicy](v, "get_policy", input{"namespace": v.Namespace, "id": procedure.PolicyID})
	if err != nil {
		return err
	}
	setting, err := call[ledger.EvaluationContext](v, "get_context", input{"namespace": v.Namespace, "id": procedure.ContextID})
	if err != nil {
		return err
	}
	receipts := func(yield func(ledger.AdmissionReceipt, error) bool) {
		for cursor := new(""); cursor != nil; {
			page, err := call[op.Page[ledger.AdmissionReceipt]](v, "query_admissions",
				input{"namespace": v.Namespace, "procedure_id": procedure.ID, "limit": 500, "cursor": *cursor})
			if cursor = page.NextCursor; err != nil {
				yield(ledger.AdmissionReceipt{}, err)
			}
			for _, receipt := range page.Items {
				if !yield(receipt, nil) {
					return
				}
			}
		}
	}
	var html bytes.Buffer
	subject := report.Subject{Procedure: procedure, Policy: policy.PolicyTerms}
	if err := subject.WriteReport(&html, setting.ContextTerms, receipts); err != nil {
		return err
	}
	// The report has its style inside it, and no script.
	v.w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	return v.send(http.StatusOK, html.Bytes())
}
