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

// Heartbeat implements protocol.Service.
func (h OverHTTP) Heartbeat(ctx context.Context, in protocol.Heartbeat) (protocol.LeaseState, error) {
	return post[protocol.LeaseState](ctx, h, "heartbeat", in)
}

// Append implements protocol.Service.
func (h OverHTTP) Append(ctx context.Context, in protocol.Append) (protocol.JournalPage, error) {
	return post[protocol.JournalPage](ctx, h, "journal", in)
}

// ReadJournal implements protocol.Service.
func (h OverHTTP) ReadJournal(ctx context.Context, in protocol.ReadJournal) (protocol.JournalPage, error) {
	return post[protocol.JournalPage](ctx, h, "journal/read", in)
}

// Park implements protocol.Service.
func (h OverHTTP) Park(ctx context.Context, in protocol.Park) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "park", in)
}

// Suspend implements protocol.Service.
func (h OverHTTP) Suspend(ctx context.Context, in protocol.Suspend) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "suspend", in)
}

// Complete implements protocol.Service.
func (h OverHTTP) Complete(ctx context.Context, in protocol.Complete) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "complete", in)
}

// Fail implements protocol.Service.
func (h OverHTTP) Fail(ctx context.Context, in protocol.Fail) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "fail", in)
}

// Release implements protocol.Service.
func (h OverHTTP) Release(ctx context.Context, in protocol.Ref) (protocol.LeaseOutcome, error) {
	return post[protocol.LeaseOutcome](ctx, h, "release", in)
}
