package runs

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/runs/temporal"
)

// The frontend polls Temporal for workers that have only a URL and a key. It keeps the
// activity's token in Postgres, so any instance can take the lease's next call.

const (
	// backlogReceivers is how many polls of Temporal a queue with a backlog has. An idle one has one.
	backlogReceivers = 8
	// repollTime is how long a task is kept for a worker that is between two polls. longestRepoll is the same under load.
	repollTime, longestRepoll = 100 * time.Millisecond, 2 * time.Second
	// failurePause keeps a queue from polling a Temporal that fails at once as fast as it can.
	failurePause = 200 * time.Millisecond
)

// startReceivers polls Temporal for no more tasks than there are free slots. The caller holds the lock.
func (m *matcher) startReceivers(q *queue) {
	wanted := 1
	if q.backlog {
		wanted = backlogReceivers
	}
	for wanted = min(wanted, q.freeSlots()); q.receivers < wanted && m.polling.Err() == nil; q.receivers++ {
		if q.receiving == nil || q.receiving.Err() != nil {
			q.receiving, q.hangUp = context.WithCancel(m.polling)
		}
		ctx := q.receiving
		m.polls.Go(func() { m.receive(ctx, q) })
	}
}

// receive is one poll of Temporal. It outlives the workers' polls, since hanging up could strand a task.
func (m *matcher) receive(ctx context.Context, q *queue) {
	task, err := m.nextTask(ctx, q)
	var slot *reservation
	switch {
	case task != nil:
		wait := keepFor(task)
		slot = m.reserve(ctx, q.name, wait, wait)
	case err != nil && ctx.Err() == nil:
		m.log.Debug("polling Temporal failed", "queue", q.name, "error", err)
		m.outbox.noteOutcome(err)
		time.Sleep(failurePause)
	default:
		err = nil
	}
	m.mu.Lock()
	if err != nil {
		for _, p := range q.polls {
			p.answer(temporal.Explain(err))
		}
	} else {
		q.backlog = task != nil
	}
	if q.receivers--; err == nil {
		m.startReceivers(q)
	}
	m.mu.Unlock()
	if task != nil {
		m.outbox.noteOutcome(nil)
		m.grantTask(q.tenant, task, slot)
	}
}

// keepFor is how long a task waits for a worker's next poll, which may go to another frontend. To offer the run
// again takes it through Temporal's queues twice more, so a task that was slow to come is worth keeping longer.
func keepFor(task *temporal.Task) time.Duration {
	return max(repollTime, min(2*task.Queued, task.Timeout/2, longestRepoll))
}

func (m *matcher) nextTask(ctx context.Context, q *queue) (*temporal.Task, error) {
	claimant := quota.Claimant{Tenant: q.tenant}
	if err := m.temporalPolls.Acquire(ctx, claimant, 1); err != nil {
		return nil, err
	}
	defer m.temporalPolls.Release(claimant, 1)
	return m.temporal.Poll(ctx, q.name, "tenure")
}

// grantTask leases a task's run to the slot's worker. With no slot it has the run offered again.
func (m *matcher) grantTask(tenant string, task *temporal.Task, slot *reservation) {
	defer slot.cancel()
	ctx, cancel := context.WithTimeout(quota.WithClaimant(context.Background(), quota.Claimant{Tenant: tenant, Urgent: true}), storeTimeout)
	defer cancel()
	taker := Taker{absent: true}
	if slot != nil && slot.caller.Recheck(ctx) == nil {
		taker = slot.taker
	} else if slot != nil {
		// The worker learns at its next call that its key has ended.
		slot.withdraw()
	}
	taker.taskToken = task.Token
	grant, err := m.Grant(ctx, task.Work, taker)
	if grant.Lease != nil {
		slot.fill(*grant.Lease)
	}
	if err == nil {
		return
	}
	if slot != nil && !problem.Is(err, "not_found") {
		slot.answer(err)
	}
	// No command could be stored. If this fails too, the task soon times out.
	ctx, cancel = context.WithTimeout(m.alive, storeTimeout)
	defer cancel()
	if err := m.temporal.HandBack(ctx, task.Token); err != nil {
		m.log.Debug("a task was not handed back", "run", task.RunID, "error", err)
	}
}
