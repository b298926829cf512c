package executor

import (
	"context"
	"net/http"

	"github.com/tenure/tenure/internal/sdkcore/client"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// OverHTTP is the lease service of a server elsewhere.
type OverHTTP struct{ Client *client.Client }

func post[Out any](ctx context.Context, h OverHTTP, route string, in any) (out Out, err error) {
	err = h.Client.Call(ctx, client.Request{Method: http.MethodPost, Path: "/v1/leases/" + route, Body: in}, &out)
	return out, err
}

// Heartbeat implements lease.Service.
func (h OverHTTP) Heartbeat(ctx context.Context, in protocol.Heartbeat) (protocol.LeaseState, error) {
	return post[protocol.LeaseState](ctx, h, "heartbeat", in)
}

// Checkpoint implements lease.Service.
func (h OverHTTP) Checkpoint(ctx context.Context, in protocol.Save) (protocol.LeaseState, error) {
	return post[protocol.LeaseState](ctx, h, "checkpoint", in)
}

// ReadCheckpoint implements lease.Service.
func (h OverHTTP) ReadCheckpoint(ctx context.Context, in protocol.Load) (protocol.Checkpoint, error) {
	return post[protocol.Checkpoint](ctx, h, "checkpoint/read", in)
}

// Suspend implements lease.Service.
func (h OverHTTP) Suspend(ctx context.Context, in protocol.Suspend) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "suspend", in)
}

// Complete implements lease.Service.
func (h OverHTTP) Complete(ctx context.Context, in protocol.Complete) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "complete", in)
}

// Fail implements lease.Service.
func (h OverHTTP) Fail(ctx context.Context, in protocol.Fail) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "fail", in)
}

// Release implements lease.Service.
func (h OverHTTP) Release(ctx context.Context, in protocol.Ref) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "release", in)
}
