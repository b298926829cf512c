package execution

import (
	"context"
	"net/http"

	"github.com/tenure/tenure/internal/lease"
	"github.com/tenure/tenure/internal/rest"
)

// OverHTTP is the lease service of a server elsewhere.
type OverHTTP struct{ Client *rest.Client }

func post[Out any](ctx context.Context, h OverHTTP, route string, in any) (out Out, err error) {
	err = h.Client.Call(ctx, rest.Request{Method: http.MethodPost, Path: "/v1/leases/" + route, Body: in}, &out)
	return out, err
}

// Heartbeat implements lease.Service.
func (h OverHTTP) Heartbeat(ctx context.Context, in lease.Heartbeat) (lease.LeaseState, error) {
	return post[lease.LeaseState](ctx, h, "heartbeat", in)
}

// Checkpoint implements lease.Service.
func (h OverHTTP) Checkpoint(ctx context.Context, in lease.Save) (lease.LeaseState, error) {
	return post[lease.LeaseState](ctx, h, "checkpoint", in)
}

// ReadCheckpoint implements lease.Service.
func (h OverHTTP) ReadCheckpoint(ctx context.Context, in lease.Load) (lease.Checkpoint, error) {
	return post[lease.Checkpoint](ctx, h, "checkpoint/read", in)
}

// Suspend implements lease.Service.
func (h OverHTTP) Suspend(ctx context.Context, in lease.Suspend) (lease.LeaseOutcome, error) {
	return post[lease.LeaseOutcome](ctx, h, "suspend", in)
}

// Complete implements lease.Service.
func (h OverHTTP) Complete(ctx context.Context, in lease.Complete) (lease.LeaseOutcome, error) {
	return post[lease.LeaseOutcome](ctx, h, "complete", in)
}

// Fail implements lease.Service.
func (h OverHTTP) Fail(ctx context.Context, in lease.Fail) (lease.LeaseOutcome, error) {
	return post[lease.LeaseOutcome](ctx, h, "fail", in)
}

// Release implements lease.Service.
func (h OverHTTP) Release(ctx context.Context, in lease.Ref) (lease.LeaseOutcome, error) {
	return post[lease.LeaseOutcome](ctx, h, "release", in)
}
