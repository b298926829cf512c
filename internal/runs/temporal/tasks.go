package temporal

import (
	"context"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/tenure/tenure/workflows"
)

// Task is an activity that a frontend holds for a worker.
type Task struct {
	workflows.Work
	Token []byte
}

// longestPoll leaves a busy Temporal time to answer, and soon frees the place in line of a worker that has hung up.
const longestPoll = 8 * time.Second

// Poll waits about that long for a task, a second at least, and returns nil if none comes.
//
// Ending ctx as a task arrives strands the task until its timeout, so ctx must not be a caller's.
func (c *Client) Poll(ctx context.Context, queue, worker string, wait time.Duration) (*Task, error) {
	// Temporal refuses a deadline under 2 s, and answers an empty poll 1 s before it.
	ctx, cancel := context.WithTimeout(ctx, min(max(wait+time.Second, 2200*time.Millisecond), longestPoll))
	defer cancel()
	polled, err := c.SDK.WorkflowService().PollActivityTaskQueue(ctx, &workflowservice.PollActivityTaskQueueRequest{
		Namespace: c.Namespace, Identity: worker,
		TaskQueue: &taskqueue.TaskQueue{Name: queue, Kind: enums.TASK_QUEUE_KIND_NORMAL},
	})
	if len(polled.GetTaskToken()) == 0 {
		return nil, err
	}
	task := &Task{Token: polled.TaskToken}
	return task, converter.GetDefaultDataConverter().FromPayloads(polled.Input, &task.Work)
}

// Heartbeat keeps a task from timing out.
func (c *Client) Heartbeat(ctx context.Context, token []byte) error {
	_, err := c.SDK.WorkflowService().RecordActivityTaskHeartbeat(ctx, &workflowservice.RecordActivityTaskHeartbeatRequest{
		Namespace: c.Namespace, TaskToken: token,
	})
	return orGone(err)
}

// Finish ends a task and tells the run's workflow what follows.
func (c *Client) Finish(ctx context.Context, runID string, token []byte, next workflows.Next) error {
	result, err := converter.GetDefaultDataConverter().ToPayloads(next)
	if err != nil {
		return err
	}
	_, err = c.SDK.WorkflowService().RespondActivityTaskCompleted(ctx, &workflowservice.RespondActivityTaskCompletedRequest{
		Namespace: c.Namespace, TaskToken: token, Result: result,
	})
	if notFound(err) {
		// Temporal timed the task out while Postgres kept the lease, and the workflow sleeps until that would end.
		return c.Wake(ctx, runID)
	}
	return err
}

// HandBack ends a task that no worker got, so that the workflow offers the run again.
func (c *Client) HandBack(ctx context.Context, token []byte) error {
	_, err := c.SDK.WorkflowService().RespondActivityTaskFailed(ctx, &workflowservice.RespondActivityTaskFailedRequest{
		Namespace: c.Namespace, TaskToken: token,
		Failure: &failure.Failure{
			Message:     "no worker got this lease",
			FailureInfo: &failure.Failure_ApplicationFailureInfo{ApplicationFailureInfo: &failure.ApplicationFailureInfo{}},
		},
	})
	return orGone(err)
}
