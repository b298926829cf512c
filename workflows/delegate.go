package workflows

import (
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// delegate starts the user's own workflow as a child, which needs to know nothing of Tenure.
func (r *run) delegate() error {
	// Next may be as old as the start, and a run that was cancelled since must not begin.
	if err := r.advance(News{Cancel: r.cancelUnheard()}); err != nil || !r.Next.Ready {
		return err
	}
	var ctx workflow.Context
	ctx, r.stop = workflow.WithCancel(workflow.WithChildOptions(r.ctx, workflow.ChildWorkflowOptions{
		WorkflowID:          DelegateID(r.id),
		TaskQueue:           r.TaskQueue,
		WaitForCancellation: true,
		ParentClosePolicy:   enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		Priority:            r.priority(),
	}))
	var arguments []any
	if r.Input != nil && string(r.Input) != "null" {
		arguments = append(arguments, r.Input)
	}
	child := workflow.ExecuteChildWorkflow(ctx, r.Workflow, arguments...)
	if started := child.GetChildWorkflowExecution(); started.Get(r.ctx, nil) != nil {
		return r.advance(News{Finished: endOf(r.ctx, started)})
	}
	r.work = child
	return r.advance(News{Started: true})
}

func endOf(ctx workflow.Context, child workflow.Future) *End {
	end := &End{Status: "succeeded"}
	err := child.Get(ctx, &end.Result)
	if err == nil {
		return end
	}
	if temporal.IsCanceledError(err) {
		return &End{Status: "cancelled"}
	}
	if wrapper, ok := errors.AsType[*temporal.ChildWorkflowExecutionError](err); ok {
		err = wrapper.Unwrap()
	}
	return &End{Status: "failed", ErrorCode: "workflow_failed", ErrorMessage: err.Error()}
}
