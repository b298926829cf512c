package ledger

import (
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
)

// Operations declares the ledger's routes and tools.
func (s *Service) Operations() []*op.Operation {
	const (
		immutable  = "The same content again returns the first entry, and other content under its id is a 409."
		tenantWide = " It belongs to the whole tenant, whatever the namespace."
	)
	return op.Group("ledger",
		op.Define(op.Spec{
			ID: "register_policy", Route: "POST /v1/ledger/policies",
			Needs: authz.PolicyAdmin, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Register who may evaluate a procedure and what it must show.", Description: immutable + tenantWide,
		}, s.registerPolicy),
		op.Define(op.Spec{
			ID: "get_policy", Route: "POST /v1/ledger/policies/read",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Read an evaluation policy.",
		}, s.getPolicy),
		op.Define(op.Spec{
			ID: "register_context", Route: "POST /v1/ledger/contexts",
			Needs: authz.PolicyAdmin, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Register the task, baseline and setting in which procedures are compared.", Description: immutable + tenantWide,
		}, s.registerContext),
		op.Define(op.Spec{
			ID: "get_context", Route: "POST /v1/ledger/contexts/read",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Read an evaluation context.",
		}, s.getContext),
		op.Define(op.Spec{
			ID: "propose_procedure", Route: "POST /v1/ledger/procedures",
			Needs: authz.ProcedurePropose, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Propose a prompt or skill as a candidate to replace the baseline.", Description: immutable,
		}, s.propose),
		op.Define(op.Spec{
			ID: "get_procedure", Route: "POST /v1/ledger/procedures/read",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Read a procedure with its state, statistics and decisions.",
		}, s.getProcedure),
		op.Define(op.Spec{
			ID: "query_procedures", Route: "POST /v1/ledger/procedures/query",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List procedures in the order of their ids.",
		}, s.queryProcedures),
		op.Define(op.Spec{
			ID: "suspend_procedure", Route: "POST /v1/ledger/procedures/suspend",
			Needs: authz.PolicyAdmin, Effect: op.Idempotent,
			Summary:     "Withdraw an active procedure for good.",
			Description: "Its decisions keep who did so and why. One that is already suspended stays as it is.",
		}, s.suspend),
		op.Define(op.Spec{
			ID: "admit_evaluation", Route: "POST /v1/ledger/admissions",
			Needs: authz.ProcedureEvaluate, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Submit the scores of a procedure and its baseline on one held-out case.",
			Description: "Only the policy's evaluator may. The receipt is permanent, and counts only if its outcome is accepted. " +
				"The same submission again returns the first receipt, and another for that case is a 409.",
		}, s.admitOne),
		op.Define(op.Spec{
			ID: "admit_evaluations", Route: "POST /v1/ledger/admissions/batch",
			Needs: authz.ProcedureEvaluate, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary:     "Submit several cases in order, in one transaction.",
			Description: "It acts as its submissions would one by one, but a refusal of any refuses all and names the index.",
		}, s.admitBatch),
		op.Define(op.Spec{
			ID: "get_admission", Route: "POST /v1/ledger/admissions/read",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Read the receipt of one case.",
		}, s.getAdmission),
		op.Define(op.Spec{
			ID: "query_admissions", Route: "POST /v1/ledger/admissions/query",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List a procedure's receipts in the order of their admission.",
		}, s.queryAdmissions),
		op.Define(op.Spec{
			ID: "select_procedure", Route: "POST /v1/ledger/select",
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary:     "Choose the active procedure of a policy and context, or else the baseline.",
			Description: "Under the fixed rule it is the one with the highest lower bound, and under the betting rule the one promoted last, unless prefer says otherwise.",
		}, s.selectProcedure),
		op.Define(op.Spec{
			ID: "verify_procedure", Route: "POST /v1/ledger/verify", Timeout: 2 * time.Minute,
			Needs: authz.LedgerRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Replay a procedure's receipts and compare the result with what is stored.",
		}, s.verify),
	)
}
