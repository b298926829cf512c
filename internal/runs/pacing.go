package runs

import (
	"context"
	"time"
)

// One run that goes through Temporal sends all behind it the same way, at twice the cost, and under steady load the
// queue would never be empty again. So a start on a queue of short runs waits a little for the chance of an eager lease.

const (
	// recently is how long ago a queue's last eager lease, or the end of its last lease, may be and still count.
	recently = 2 * time.Second
	// longestEagerWait bounds each of a start's waits: for Temporal to catch up, for the runs ahead, and for a slot.
	longestEagerWait = 1500 * time.Millisecond
	// patiencePerLease is how much longer a start waits for a silent worker for each eager lease in a row.
	patiencePerLease = 50 * time.Millisecond
	// After a wait for the runs ahead has failed, no start waits for them for drainPause.
	drainPause = 10 * time.Second
)

// awaitEagerSlot reserves a slot for a run that is about to start, or returns nil.
func (s *Service) awaitEagerSlot(ctx context.Context, tenant, name string) *reservation {
	q, free := s.matcher.look(name)
	streak, short := time.Since(q.eagerAt) < recently, time.Since(q.endedAt) < recently
	if time.Since(q.endedAt) < repollTime {
		free++ // Its worker is about to offer the slot again.
	}
	if !s.outbox.keepingUp(tenant) || (!streak && free == 0) {
		return nil
	}
	if !streak && short && (time.Since(q.drainFailedAt) < drainPause || !s.awaitEmptyQueue(ctx, name, free)) {
		return nil
	}
	s.outbox.awaitRoom(ctx, tenant, longestEagerWait)
	if !s.outbox.keepingUp(tenant) {
		return nil
	}
	wait, patience := repollTime, repollTime
	if short {
		wait = longestEagerWait
	}
	if streak {
		// A worker's next poll may go to another frontend, or never come. Only a long streak shows that its polls come here.
		patience = max(patience, time.Duration(q.streak)*patiencePerLease)
	}
	slot := s.matcher.reserve(ctx, name, wait, patience)
	if slot != nil {
		// A poll does not count the slots that came free after it was made. The rest of a burst waits for the next, which does.
		s.matcher.note(name, func(q *queue) {
			if time.Since(q.eagerAt) >= recently {
				q.streak = 0
			}
			q.eagerAt, q.streak = time.Now(), q.streak+1
		})
	}
	return slot
}

// awaitEmptyQueue waits for the runs ahead only if workers have room for about that many, so that it is Temporal that they wait for.
func (s *Service) awaitEmptyQueue(ctx context.Context, name string, freeSlots int) bool {
	for end := time.Now().Add(longestEagerWait); time.Now().Before(end); {
		var ahead int
		err := s.db.QueryRow(ctx, `SELECT count(*) FROM (SELECT FROM runs WHERE `+readyInQueue+` LIMIT $3) r`, name, time.Now(), 2*freeSlots+1).Scan(&ahead)
		if err != nil || ahead == 0 || ahead > 2*freeSlots {
			return err == nil && ahead == 0
		}
		time.Sleep(time.Duration(min(ahead, 10)) * 10 * time.Millisecond)
	}
	s.matcher.note(name, func(q *queue) { q.drainFailedAt = time.Now() })
	return false
}

// pace is when a queue last had an eager lease, the end of a lease, and a start that waited in vain for those ahead.
type pace struct {
	eagerAt, endedAt, drainFailedAt time.Time
	// streak counts the starts in a row that got a slot, up to eagerAt.
	streak int
}

func (m *matcher) look(name string) (p pace, freeSlots int) {
	m.note(name, func(q *queue) { p, freeSlots = q.pace, q.freeSlots() })
	return p, freeSlots
}

// note calls change with a queue, if a worker has polled it here.
func (m *matcher) note(name string, change func(*queue)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q := m.queues[name]; q != nil {
		change(q)
	}
}

func (m *matcher) endStreak(name string) { m.note(name, func(q *queue) { q.eagerAt = time.Time{} }) }

func (m *matcher) leaseEnded(name string) { m.note(name, func(q *queue) { q.endedAt = time.Now() }) }
