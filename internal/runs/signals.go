package runs

import (
	"context"
	"encoding/hex"

	"github.com/tenure/tenure/internal/op"
)

// Listen returns a channel that receives when any process calls Notify with the same tenant and name.
// Nothing is stored, so a notification may be lost. It also receives while Postgres is down.
func (s *Service) Listen(ctx context.Context, tenant, name string) (notified <-chan struct{}, stop func(), err error) {
	return s.watchers.watch(ctx, signalID(tenant, name), false)
}

// Notify wakes the calls that Listen.
func (s *Service) Notify(tenant, name string) { s.watchers.announce([]string{signalID(tenant, name)}) }

// signalID is no run's id, and fits in a notification.
func signalID(tenant, name string) string {
	return "signal " + hex.EncodeToString(op.Hash([]string{tenant, name}))
}
