package runs

import (
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// A run that a caller makes ready is leased in the same transaction, if a worker for it is idle
// on this frontend. Its workflow is told afterwards, and supervises a lease that is already held.

type eagerLease struct {
	slot  *reservation
	lease *protocol.Lease
}

// longestSendDelay lets a short run end first, so that Temporal hears of it once, at about half the cost.
const longestSendDelay = 3 * time.Second

// unsupervised is how long a lease that was just granted can do without its workflow. Any later command ends that time.
func (r *state) unsupervised() time.Duration {
	delay := min(longestSendDelay, protocol.Seconds(r.LeaseSeconds)/2)
	if r.Deadline != nil {
		delay = min(delay, r.Deadline.Sub(r.Now)/2)
	}
	return delay
}

// readyInQueue is a run of queue $1 that is due at $2 and on its way to a worker through Temporal.
const readyInQueue = `task_queue = $1 AND status = 'queued' AND NOT awaiting_slot AND not_before <= $2`

func (t *txn) leaseEagerly(ctx context.Context) error {
	// Once a run has been left for Temporal, so are those behind it.
	var left []string
	for _, r := range t.runs {
		if !r.eager || !r.ready() || slices.Contains(left, r.TaskQueue) {
			continue
		}
		slot := t.eagerSlot(ctx, r)
		if slot == nil {
			t.matcher.endStreak(r.TaskQueue)
			left = append(left, r.TaskQueue)
			continue
		}
		t.granted = append(t.granted, eagerLease{slot: slot})
		may, err := t.mayLeaseEagerly(ctx, r, slot)
		if may {
			r.raiseFence(r.Fence + 1)
			t.granted[len(t.granted)-1].lease, err = t.lease(ctx, r, slot.taker)
			r.sendDelay = r.unsupervised()
		} else {
			t.matcher.endStreak(r.TaskQueue)
			left = append(left, r.TaskQueue)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *txn) eagerSlot(ctx context.Context, r *state) *reservation {
	if slot := t.reserved; slot != nil && !slot.over && slot.queue.name == r.TaskQueue {
		t.reserved = nil
		return slot
	}
	if !t.outbox.keepingUp(r.Tenant) {
		return nil
	}
	return t.matcher.reserve(ctx, r.TaskQueue, 0, 0)
}

// mayLeaseEagerly requires that no run is ahead in the queue, that the worker's credential
// still holds, and that no process of release 0.1.0 may have to supervise the lease.
func (t *txn) mayLeaseEagerly(ctx context.Context, r *state, slot *reservation) (may bool, err error) {
	// A lease without the journal comes with the checkpoints, and this transaction has yet to store the last.
	if r.Checkpoints > 0 && (!r.Journaled || !slot.taker.Journal) {
		return false, nil
	}
	if expiry := slot.caller.ExpiresAt; expiry != nil && expiry.Before(r.Now) {
		return false, nil
	}
	own := make([]string, len(t.runs))
	for i, r := range t.runs {
		own[i] = r.ID
	}
	err = t.tx.QueryRow(ctx, `
		SELECT NOT EXISTS (SELECT FROM runs WHERE `+readyInQueue+` AND id <> ALL($3))
			AND NOT EXISTS (SELECT FROM api_keys WHERE id = $4 AND (revoked_at IS NOT NULL OR expires_at <= $2))
			AND EXISTS (SELECT FROM features WHERE name = 'journal')`,
		r.TaskQueue, r.Now, own, slot.caller.CredentialID).Scan(&may)
	return may, err
}

// deliver gives the polls their leases, if those have been committed.
func (t *txn) deliver(committed bool) {
	for _, g := range t.granted {
		if committed && g.lease != nil {
			t.matcher.leasedEagerly(g.slot.queue)
			g.slot.fill(*g.lease)
		} else {
			g.slot.cancel()
		}
	}
}

func (t *txn) sendDelay(runID string) time.Duration {
	if i := slices.IndexFunc(t.runs, func(r *state) bool { return r.ID == runID }); i >= 0 {
		return t.runs[i].sendDelay
	}
	return 0
}

func (m *matcher) leasedEagerly(q *queue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q.eagerAt, q.backlog = time.Now(), false
	// A poll of Temporal would take the next run for a slot that is gone. The queue is empty, so hanging up strands nothing.
	if len(q.polls) > 0 && q.freeSlots() == 0 && q.receivers > 0 {
		q.hangUp()
	}
}
