package executor

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Graces are counted in ticks and not by the clock, so that a process which was
// stalled gives the handler's goroutines their share of time before it judges them idle.
const (
	tick       = 20 * time.Millisecond
	shortGrace = 5
	longGrace  = 50
)

// quiet decides when a handler has been idle for long enough to pass over an entry or to end its lease.
type quiet struct {
	ticking bool
	// silent counts the ticks since the handler made a call or was woken, and idle those in which nothing was under way either.
	silent, idle int
	// woken is set if a branch was woken after the handler's last call, and so may still be at work.
	woken       bool
	passingOver bool
	lastOutcome time.Time
	// due is when the first open wait's time runs out.
	due time.Time
}

func (q *quiet) heard(woken bool) { q.silent, q.idle, q.woken = 0, 0, woken }

func (p *Pass) watchQuiet() {
	if !p.ticking && (len(p.pending) > p.inFlight || len(p.heldCloses) > 0) {
		p.ticking = true
		time.AfterFunc(tick, p.tick)
	}
}

func (p *Pass) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ticking = false; p.ending() {
		return
	}
	p.silent++
	if p.idle++; p.busy() {
		p.idle = 0
	}
	if len(p.heldCloses) > 0 && time.Since(p.heldSince) >= shortGrace*tick {
		p.releaseCloses()
	}
	switch e, earliest := p.next(), p.earliestAsked(); {
	case p.turn != 0:
	case e != nil && p.pending[e.Key] != nil:
		if c := p.pending[e.Key]; e.Kind == protocol.EntryClosed && time.Since(c.since) > protocol.Seconds(e.Seconds+1) {
			p.deliver(c, e)
		}
	case e != nil || earliest != nil:
		p.passOver(e, earliest)
	case len(p.pending) > 0 && p.idle >= p.grace():
		_ = p.haltLocked(halt{park: new(p.journal.seq)})
	}
	p.advance()
}

// busy reports whether a step is in flight or a record unsent. A step that is blocked on an inner wait is not in flight.
func (p *Pass) busy() bool {
	if p.sending || len(p.heldCloses) > 0 {
		return true
	}
	for _, c := range p.pending {
		if c.phase == saving || (c.phase == working && c.innerPending == 0) {
			return true
		}
	}
	return false
}

// grace is for how many idle ticks the lease is kept.
func (p *Pass) grace() int {
	if p.draining() {
		return shortGrace
	}
	if soon := !p.replayOnly && !p.due.IsZero() && time.Until(p.due) < time.Second && time.Since(p.due) < 2*time.Second; soon {
		return p.idle + 1
	}
	if p.woken {
		return longGrace
	}
	for _, c := range p.pending {
		mayFollow := c.wait != nil && (c.wait.Child != nil || c.wait.Event != "" || c.wait.Events != nil)
		if mayFollow && !p.replayOnly && time.Since(p.lastOutcome) < time.Second {
			return p.idle + 1
		}
	}
	return shortGrace
}

// earliestAsked returns the first of the entries that the handler is blocked on, or nil.
func (p *Pass) earliestAsked() (earliest *protocol.JournalEntry) {
	for key := range p.pending {
		if e := p.journal.outcome(key); e != nil && (earliest == nil || e.Seq < earliest.Seq) {
			earliest = e
		}
	}
	return earliest
}

// passOver moves the cursor of a quiet handler that has not asked for the next entry. It goes to the
// earliest one that has been asked for, forward or back, so what follows that one keeps its order.
func (p *Pass) passOver(next, earliest *protocol.JournalEntry) {
	holdsNothingUp := earliest == nil && (len(p.pending) == 0 || p.busy())
	if holdsNothingUp || p.silent < 2 || (p.silent < longGrace && !p.passingOver) {
		return
	}
	if next != nil && (earliest == nil || next.Seq < earliest.Seq) {
		p.Log.Warn("the handler did not ask for the journal's next entry, which is passed over: has its code changed?",
			"handler", p.Lease.Handler, "run", p.Lease.RunID, "key", next.Key)
	}
	if p.passingOver, p.cursor = true, len(p.journal.order); earliest != nil {
		p.cursor, _ = slices.BinarySearchFunc(p.journal.order, earliest.Seq, func(e *protocol.JournalEntry, seq int64) int { return cmp.Compare(e.Seq, seq) })
	}
}
