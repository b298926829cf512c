package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/tenure/tenure/internal/admin/maintenance"
)

// retain gives up when the worker is to stop. What it has deleted by then stays deleted.
func (a *Activities) retain(ctx context.Context) (maintenance.Retained, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for beats := time.Tick(15 * time.Second); ; {
			select {
			case <-beats:
				activity.RecordHeartbeat(ctx)
			case <-a.Draining:
				return
			case <-ctx.Done():
				return
			}
		}
	}()
	return a.Maintenance.Retain(ctx)
}
