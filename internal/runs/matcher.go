package runs

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// matcher holds the polls that workers have open on this frontend, by queue. Whoever has
// a run to grant, be it from Temporal or from a caller, first reserves a slot of one of them.
type matcher struct {
	*Service
	// temporalPolls stays under the 1,200 polls that a Temporal frontend allows a namespace.
	temporalPolls *quota.Budget

	mu       sync.Mutex
	queues   map[string]*queue
	prunedAt time.Time
}

type queue struct {
	name, tenant string
	polls        []*poll
	// freed is closed, and replaced, when a slot becomes free.
	freed chan struct{}

	// receivers counts the polls of Temporal, which hangUp ends. The last of them got a task if backlog is set.
	receivers int
	backlog   bool
	receiving context.Context
	hangUp    context.CancelFunc

	// When a worker's presence was last recorded, and a poll last closed.
	recordedAt, closedAt time.Time
	pace
}

// poll is a worker's request for leases.
type poll struct {
	*matcher
	caller *authz.Caller
	taker  Taker
	// answered receives when there is a lease or an error for the worker.
	answered chan error

	free     map[*queue]int
	leases   []protocol.Lease
	reserved int
	// settled is made as the poll closes, and is closed when no reservation is left.
	settled chan struct{}
	gone    bool
}

const (
	// maxLeases bounds one answer, since each lease holds its run's input.
	maxLeases = 32
	// forgetAfter is how long a queue is kept after its last poll.
	forgetAfter = time.Minute
)

func newMatcher(s *Service) *matcher {
	return &matcher{Service: s, queues: map[string]*queue{}, temporalPolls: quota.New(quota.Size{Total: 1100, Factor: 10})}
}

func (m *matcher) knows(queue string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.queues[queue] != nil
}

func (m *matcher) open(caller *authz.Caller, taker Taker, slots map[string]int) *poll {
	p := &poll{matcher: m, caller: caller, taker: taker, answered: make(chan error, 1), free: make(map[*queue]int, len(slots))}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, free := range slots {
		q := m.queues[name]
		if q == nil {
			q = &queue{name: name, tenant: caller.Tenant, freed: make(chan struct{})}
			m.queues[name] = q
		}
		q.polls, p.free[q] = append(q.polls, p), free
		m.slotFreed(q)
	}
	if time.Since(m.prunedAt) > forgetAfter {
		m.prunedAt = time.Now()
		maps.DeleteFunc(m.queues, func(_ string, q *queue) bool {
			return len(q.polls) == 0 && q.receivers == 0 && time.Since(q.closedAt) > forgetAfter
		})
	}
	return p
}

func (m *matcher) slotFreed(q *queue) {
	close(q.freed)
	q.freed = make(chan struct{})
	m.startReceivers(q)
}

func (q *queue) freeSlots() (free int) {
	for _, p := range q.polls {
		free += p.free[q]
	}
	return free
}

func (p *poll) answer(err error) {
	select {
	case p.answered <- err:
	default:
	}
}

// withdraw ends a poll with no more leases.
func (p *poll) withdraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveQueues()
	p.answer(nil)
}

func (p *poll) leaveQueues() {
	now := time.Now()
	for q := range p.free {
		q.polls, q.closedAt = slices.DeleteFunc(q.polls, func(other *poll) bool { return other == p }), now
	}
}

// unrecorded returns the poll's queues on which a worker's presence is due to be recorded.
func (p *poll) unrecorded() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for q := range p.free {
		if time.Since(q.recordedAt) > handlers.PollInterval/2 {
			q.recordedAt, names = time.Now(), append(names, q.name)
		}
	}
	return names
}

// close ends a poll and returns its leases, with those that were being granted as it ended.
func (p *poll) close() []protocol.Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaveQueues()
	if p.settled = make(chan struct{}); p.reserved > 0 {
		limit := storeTimeout
		if len(p.leases) > 0 { // Their time is running.
			limit = min(protocol.Seconds(p.leases[0].LeaseSeconds)/3, limit)
		}
		p.mu.Unlock()
		select {
		case <-p.settled:
		case <-time.After(limit):
		}
		p.mu.Lock()
	}
	p.gone = true
	return p.leases
}

// reservation is a slot of a poll, held while its lease is granted. A nil one stands for none.
type reservation struct {
	*poll
	queue *queue
	over  bool
}

// reserve takes a free slot of a queue, and waits up to wait for one.
// It gives up early if none comes free, even for another caller, within patience.
func (m *matcher) reserve(ctx context.Context, name string, wait, patience time.Duration) *reservation {
	for end := time.Now().Add(wait); ; {
		slot, freed := m.tryReserve(name)
		left := min(time.Until(end), patience)
		if slot != nil || freed == nil || left <= 0 {
			return slot
		}
		select {
		case <-freed:
		case <-time.After(left):
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *matcher) tryReserve(name string) (*reservation, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	q := m.queues[name]
	if q == nil {
		return nil, nil
	}
	for _, p := range q.polls {
		if p.free[q] > 0 && p.reserved+len(p.leases) < maxLeases {
			p.free[q]--
			p.reserved++
			return &reservation{poll: p, queue: q}, nil
		}
	}
	return nil, q.freed
}

// cancel frees the slot, unless it has been filled.
func (r *reservation) cancel() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.over {
		r.end()
		r.free[r.queue]++
		r.slotFreed(r.queue)
	}
}

// fill gives the poll a lease that has been committed.
func (r *reservation) fill(l protocol.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end(); r.gone {
		r.giveBack(l)
		return
	}
	r.leases = append(r.leases, l)
	r.answer(nil)
}

func (r *reservation) end() {
	r.over = true
	if r.reserved--; r.reserved == 0 && r.settled != nil {
		close(r.settled)
	}
}
