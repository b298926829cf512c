package op

import (
	"context"
	"reflect"
)

// DryRun is embedded in the input of an operation that is declared with Plans.
type DryRun struct {
	DryRun bool `json:"dry_run,omitzero" doc:"Change nothing, and answer 200 with the plan."`
}

func (d DryRun) dryRun() bool { return d.DryRun }

// Plans lets an operation that starts a run answer a dry run at once, with a 200 and a Plan.
func Plans[In interface{ dryRun() bool }, Plan any](plan func(context.Context, *Call, In) (Plan, error)) Option[In] {
	return func(o *Operation) {
		o.plan = reflect.TypeFor[Plan]()
		start := o.call
		o.call = func(ctx context.Context, c *Call, in any) (any, error) {
			if c.planned = (*in.(*In)).dryRun(); c.planned {
				return plan(ctx, c, *in.(*In))
			}
			return start(ctx, c, in)
		}
	}
}
