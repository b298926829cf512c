package runs

import (
	"context"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
)

func (s *Service) cancelRun(ctx context.Context, c *op.Call, in Ref) (Run, error) {
	r, err := transact(ctx, s, nil, func(t *txn) (*state, error) { return t.cancel(ctx, in.RunID, new(c.Actor())) })
	if err != nil {
		return Run{}, err
	}
	run, err := s.Read(ctx, r.ID)
	return run.ShownTo(c.Caller), err
}

// cancel ends a run at once, unless a worker has it: that one learns of it at its next call.
// It acts on the run's latest successor, or a run that keeps continuing could never be stopped.
func (t *txn) cancel(ctx context.Context, id string, actor *authz.Actor) (*state, error) {
	r, err := t.lockLatest(ctx, id)
	if err != nil || r.ended() || r.CancelRequested {
		return r, err
	}
	r.catchUp()
	r.requestCancel(actor)
	r.catchUp()
	r.commands = append(r.commands, cancel)
	return r, nil
}
