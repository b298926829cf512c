package temporal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/tenure/tenure/workflows"
)

// SearchAttributes lists the keywords by which the Temporal UI finds runs.
func SearchAttributes() []string { return []string{"TenureTenant", "TenureNamespace", "TenureHandler"} }

// Start starts a run's workflow, and reports false if there is one already.
// An open run gets another in place of one that has closed, and an ended run does not.
func (c *Client) Start(ctx context.Context, runID, tenant, namespace string, p workflows.Params) (started bool, err error) {
	if p.RolloverEvents = c.RolloverEvents; c.ConsoleURL != "" {
		p.Console = c.ConsoleURL + "/runs/" + runID
	}
	var attributes []temporal.SearchAttributeUpdate
	for i, value := range []string{tenant, namespace, p.Handler} {
		attributes = append(attributes, temporal.NewSearchAttributeKeyKeyword(SearchAttributes()[i]).ValueSet(value))
	}
	options := client.StartWorkflowOptions{
		ID: runID, TaskQueue: c.TaskQueue, WorkflowExecutionErrorWhenAlreadyStarted: true,
		Priority:              temporal.Priority{FairnessKey: tenant},
		TypedSearchAttributes: temporal.NewSearchAttributes(attributes...),
		StaticSummary:         fmt.Sprintf("`%s` in `%s/%s`", p.Handler, tenant, namespace),
	}
	if p.Next.End != nil {
		options.WorkflowIDReusePolicy = enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE
	}
	_, err = c.SDK.ExecuteWorkflow(ctx, options, workflows.RunWorkflow, p)
	if RefusedForGood(err) && strings.Contains(err.Error(), "search attribute") {
		// They are a convenience, and no reason to hold a run back.
		options.TypedSearchAttributes = temporal.SearchAttributes{}
		_, err = c.SDK.ExecuteWorkflow(ctx, options, workflows.RunWorkflow, p)
	}
	if _, exists := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); exists {
		return false, nil
	}
	return err == nil, err
}

// AddSearchAttributes registers those of SearchAttributes that the namespace lacks.
func (c *Client) AddSearchAttributes(ctx context.Context) error {
	operator := c.SDK.OperatorService()
	known, err := operator.ListSearchAttributes(ctx, &operatorservice.ListSearchAttributesRequest{Namespace: c.Namespace})
	if err != nil {
		return err
	}
	missing := map[string]enums.IndexedValueType{}
	for _, name := range SearchAttributes() {
		if _, ok := known.CustomAttributes[name]; !ok {
			missing[name] = enums.INDEXED_VALUE_TYPE_KEYWORD
		}
	}
	if len(missing) > 0 {
		_, err = operator.AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{Namespace: c.Namespace, SearchAttributes: missing})
	}
	return err
}

// Wake has a run's workflow look at Postgres again.
func (c *Client) Wake(ctx context.Context, runID string) error {
	return orGone(c.SDK.SignalWorkflow(ctx, runID, "", workflows.WakeSignal, nil))
}

// Cancel asks a run's workflow to stop.
func (c *Client) Cancel(ctx context.Context, runID string) error {
	return orGone(c.SDK.CancelWorkflow(ctx, runID, ""))
}

// Signal passes a run's event on to the user's own workflow. Temporal drops a repeat of the same seq.
func (c *Client) Signal(ctx context.Context, runID string, seq int64, name string, payload json.RawMessage) error {
	request := &workflowservice.SignalWorkflowExecutionRequest{
		Namespace:         c.Namespace,
		WorkflowExecution: &common.WorkflowExecution{WorkflowId: workflows.DelegateID(runID)},
		SignalName:        name, Identity: "tenure", RequestId: fmt.Sprintf("%s.%d", runID, seq),
	}
	var err error
	if string(payload) != "null" {
		if request.Input, err = converter.GetDefaultDataConverter().ToPayloads(payload); err != nil {
			return err
		}
	}
	_, err = c.SDK.WorkflowService().SignalWorkflowExecution(ctx, request)
	return orGone(err)
}

// WorkflowStatus says whether a run's workflow is running, and if not why.
type WorkflowStatus int

// The statuses of a workflow.
const (
	Running    WorkflowStatus = iota
	Terminated                // by someone, in Temporal
	Gone                      // closed in any other way, or unknown to Temporal
)

// WorkflowStatus looks at the latest execution of a run's workflow.
func (c *Client) WorkflowStatus(ctx context.Context, runID string) (WorkflowStatus, error) {
	described, err := c.SDK.DescribeWorkflow(ctx, runID, "")
	if err != nil {
		return Gone, orGone(err)
	}
	switch described.Status {
	case enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return Terminated, nil
	case enums.WORKFLOW_EXECUTION_STATUS_COMPLETED, enums.WORKFLOW_EXECUTION_STATUS_FAILED,
		enums.WORKFLOW_EXECUTION_STATUS_CANCELED, enums.WORKFLOW_EXECUTION_STATUS_TIMED_OUT:
		return Gone, nil
	default:
		return Running, nil
	}
}

// LastTerminated returns the ids of the runs whose workflows were terminated most recently.
func (c *Client) LastTerminated(ctx context.Context) ([]string, error) {
	return c.list(ctx, 200, "ExecutionStatus = 'Terminated' AND WorkflowType = '"+workflows.RunWorkflow+"'")
}

// ListedAsRunning returns those of up to 1,000 runs whose workflows Temporal's index has as running. The index may be behind.
func (c *Client) ListedAsRunning(ctx context.Context, runIDs []string) ([]string, error) {
	// Tenure makes the ids, of letters, digits and underscores.
	return c.list(ctx, len(runIDs), "ExecutionStatus = 'Running' AND WorkflowId IN ('"+strings.Join(runIDs, "', '")+"')")
}

func (c *Client) list(ctx context.Context, limit int, query string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	list, err := c.SDK.WorkflowService().ListWorkflowExecutions(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Namespace: c.Namespace, PageSize: int32(limit), Query: query,
	})
	var ids []string
	for _, execution := range list.GetExecutions() {
		ids = append(ids, execution.Execution.WorkflowId)
	}
	return ids, err
}
