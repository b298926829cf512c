package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// The names by which Temporal knows the workflow that a user's schedule starts, and its activity.
const (
	FireWorkflow = "tenure.schedule"
	FireActivity = "tenure.fire"
)

// Firing is the input of FireActivity: one time of a schedule.
type Firing struct {
	ScheduleID string    `json:"schedule_id"`
	At         time.Time `json:"at"`
}

// Fire has Postgres start a schedule's run. Its result is the run's id, or empty if the time was skipped.
func Fire(ctx workflow.Context, scheduleID string) (runID string, err error) {
	at, _ := workflow.GetTypedSearchAttributes(ctx).GetTime(temporal.NewSearchAttributeKeyTime("TemporalScheduledStartTime"))
	ctx = untilPostgresAnswers(ctx)
	err = workflow.ExecuteLocalActivity(ctx, FireActivity, Firing{scheduleID, at}).Get(ctx, &runID)
	return runID, err
}
