package runs

import (
	"context"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
)

func (s *Service) cancelRun(ctx context.Context, c *op.Call, in Ref) (Run, error) {
	if err := s.change(ctx, func(t *txn) error { return t.cancel(ctx, in.RunID, new(c.Actor())) }); err != nil {
		return Run{}, err
	}
	run, err := s.Read(ctx, in.RunID)
	return run.ShownTo(c.Caller), err
}

// cancel ends a run at once, unless a worker has it: that one learns of it at its next call.
func (t *txn) cancel(ctx context.Context, id string, actor *authz.Actor) error {
	r, err := t.lock(ctx, id)
	if err != nil || r.ended() || r.CancelRequested {
		return err
	}
	r.catchUp()
	r.requestCancel(actor)
	r.catchUp()
	r.commands = append(r.commands, cancel)
	return nil
}
