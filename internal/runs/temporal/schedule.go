package temporal

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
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

// Schedule is what Temporal keeps of a user's schedule.
type Schedule struct {
	ID, Tenant string
	Spec       client.ScheduleSpec
	Paused     bool
	// Note differs between any two specs of one schedule.
	Note          string
	CatchUpWindow time.Duration
}

// Overlap is a matter of runs, so Postgres decides it.
const allowAll = enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL

// PutSchedule makes Temporal's schedule what is wanted, unless it is already.
func (c *Client) PutSchedule(ctx context.Context, s Schedule) error {
	id, schedules := c.scheduleID(s.ID), c.SDK.ScheduleClient()
	action := &client.ScheduleWorkflowAction{
		ID: id, Workflow: workflows.FireWorkflow, Args: []any{s.ID}, TaskQueue: c.TaskQueue, Priority: temporal.Priority{FairnessKey: s.Tenant},
	}
	err := schedules.GetHandle(ctx, id).Update(ctx, client.ScheduleUpdateOptions{
		DoUpdate: func(in client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
			if state := in.Description.Schedule.State; state.Note == s.Note && state.Paused == s.Paused {
				return nil, temporal.ErrSkipScheduleUpdate
			}
			return &client.ScheduleUpdate{Schedule: &client.Schedule{
				Action: action, Spec: &s.Spec, State: &client.ScheduleState{Note: s.Note, Paused: s.Paused},
				Policy: &client.SchedulePolicies{Overlap: allowAll, CatchupWindow: s.CatchUpWindow},
			}}, nil
		},
	})
	if notFound(err) {
		_, err = schedules.Create(ctx, client.ScheduleOptions{
			ID: id, Spec: s.Spec, Action: action, Overlap: allowAll, CatchupWindow: s.CatchUpWindow, Note: s.Note, Paused: s.Paused,
		})
	}
	return err
}

// DeleteSchedule deletes a user's schedule, if Temporal has it.
func (c *Client) DeleteSchedule(ctx context.Context, id string) error {
	return orGone(c.SDK.ScheduleClient().GetHandle(ctx, c.scheduleID(id)).Delete(ctx))
}

func (c *Client) scheduleID(id string) string { return c.TaskQueue + "." + id }
