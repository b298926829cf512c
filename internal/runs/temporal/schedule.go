package temporal

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/tenure/tenure/workflows"
)

// ScheduleRetention makes the installation's retention schedule fire at that interval, or
// deletes it if that is zero. A schedule that someone has paused stays paused.
func (c *Client) ScheduleRetention(ctx context.Context, every time.Duration, summary string) error {
	id, schedules := c.TaskQueue+".retention", c.SDK.ScheduleClient()
	if every <= 0 {
		return orGone(schedules.GetHandle(ctx, id).Delete(ctx))
	}
	spec := client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: every}}}
	action := &client.ScheduleWorkflowAction{ID: id, Workflow: workflows.RetentionWorkflow, TaskQueue: c.TaskQueue, StaticSummary: summary}
	_, err := schedules.Create(ctx, client.ScheduleOptions{ID: id, Spec: spec, Action: action, CatchupWindow: max(every, time.Minute)})
	if !errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		return err
	}
	return schedules.GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			schedule := in.Description.Schedule
			schedule.Spec, schedule.Action = &spec, action
			return &client.ScheduleUpdate{Schedule: &schedule}, nil
		},
	})
}
