package workflows

import (
	"encoding/json"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"
)

// The names by which Temporal knows retention's workflow and its activity.
const (
	RetentionWorkflow = "tenure.retention"
	RetainActivity    = "tenure.retain"
)

// Retention is what the retention schedule starts. Its result counts what was deleted.
func Retention(ctx workflow.Context) (deleted json.RawMessage, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 12 * time.Hour, HeartbeatTimeout: time.Minute,
		RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 3},
	})
	err = workflow.ExecuteActivity(ctx, RetainActivity).Get(ctx, &deleted)
	return deleted, err
}
