package executor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// call is a step or a wait that the handler has asked for and has not been given.
type call struct {
	key string
	// wait is nil for a step.
	wait      *protocol.Wait
	ctx       context.Context
	goroutine goroutine
	since     time.Time
	// outer is the step whose function made this call, and inner the keys that this one's current try has used.
	outer *call
	inner []string
	// innerPending counts the calls that this step's function is blocked on.
	innerPending int
	// cutShort is set once one of them is interrupted, so that what the function then returns is not its result.
	cutShort bool
	// siblings counts the pending calls that one goroutine made together.
	siblings *int

	phase phase
	// live marks a wait that has been open in this lease.
	live bool
	// mainCalls is the pass's count as this call was made.
	mainCalls int
	// wakes gives the call its entry, or nil if it is interrupted.
	wakes chan *protocol.JournalEntry
}

type phase int

const (
	blocked phase = iota // on its entry
	working              // a step, from the start of a try to its end
	saving               // a step whose record is on its way
	pausing              // a step between two tries
)

// delivery hands the journal's entries to the handler, one at a time and in order.
type delivery struct {
	used    map[string]bool
	pending map[string]*call
	// steps counts the pending calls that are steps, and inFlight those that are working or saving.
	steps, inFlight int
	// cursor is the place in the journal's order of the next entry. It moves past consumed ones by itself.
	cursor   int
	consumed map[string]bool
	// owedEvents holds the waits for events that the handler has asked for and has not been given.
	owedEvents map[string]bool
	// lastGiven is the seq of the last entry that it has been given.
	lastGiven int64
	quiet
}

const maxKeyBytes = 512

// begin claims a key for this pass. The caller holds the lock.
func (p *Pass) begin(s Scope, g goroutine, key string, wait *protocol.Wait) (*call, error) {
	abort := func(code, format string, arg any) error {
		return p.haltLocked(halt{failure: &Failure{Code: code, Err: fmt.Errorf(format, arg)}})
	}
	switch {
	case p.ending() || s.undo != p.undoing:
		if outer := p.inStep[g]; outer != nil {
			outer.cutShort = true
		}
		return nil, ErrInterrupted
	case p.used[key]:
		return nil, abort("duplicate_key", "key %q is used twice in one pass: each step and wait needs its own", key)
	case key == "" || (len(key) > maxKeyBytes && !s.undo):
		return nil, abort("invalid_key", "a key must be 1 to 512 bytes, and one is %d", len(key))
	}
	c := &call{key: key, wait: wait, ctx: s.Context, goroutine: g, since: time.Now(), outer: p.inStep[g], wakes: make(chan *protocol.JournalEntry, 1)}
	if c.outer != nil {
		c.outer.inner = append(c.outer.inner, key)
		c.outer.innerPending++
		p.nested = true
	} else {
		p.wentPastFailures(g)
	}
	if g == p.main {
		p.mainCalls++
	}
	if c.mainCalls = p.mainCalls; wait == nil {
		p.steps++
	}
	p.used[key], p.pending[key] = true, c
	p.endTurn(g)
	p.heard(false)
	return c, nil
}

func (c *call) inside() string {
	if c.outer == nil {
		return ""
	}
	return c.outer.key
}

func (p *Pass) setPhase(c *call, next phase) {
	if c.phase == working || c.phase == saving {
		p.inFlight--
		p.changed.Broadcast()
	}
	if c.phase = next; next == working || next == saving {
		p.inFlight++
	}
}

// drop takes a call that is over out of the pending ones.
func (p *Pass) drop(c *call) {
	if p.pending[c.key] != c {
		return
	}
	delete(p.pending, c.key)
	if p.setPhase(c, blocked); c.wait == nil {
		p.steps--
	}
	if c.outer != nil {
		c.outer.innerPending--
	}
	if c.siblings != nil {
		*c.siblings--
	}
}

// wake ends a call with its entry, or with nil to interrupt it.
func (p *Pass) wake(c *call, e *protocol.JournalEntry) {
	if p.drop(c); e == nil && c.outer != nil {
		c.outer.cutShort = true
	}
	select {
	case <-c.wakes: // The end of a pause that it has not seen yet.
	default:
	}
	c.wakes <- e
}

// next returns the entry that is due to be delivered, or nil.
func (p *Pass) next() *protocol.JournalEntry {
	for ; p.cursor < len(p.journal.order); p.cursor++ {
		e := p.journal.order[p.cursor]
		outer := p.journal.outcome(e.Inside)
		// Nobody will ask for what a finished step did inside, nor in a replay for the undo steps.
		unasked := p.pending[e.Key] == nil &&
			((outer != nil && outer.Kind != protocol.EntryClosed) || (p.Lease.Journal.Undoing && strings.HasPrefix(e.Key, undoPrefix)))
		if p.journal.outcome(e.Key) != e || p.consumed[e.Key] {
			continue
		}
		if !unasked {
			return e
		}
		p.consumed[e.Key] = true
	}
	return nil
}

// serve is for a call that has an entry. One that needs no place in the order is given at once.
func (p *Pass) serve(c *call, e *protocol.JournalEntry) {
	if p.consumed[c.key] || p.undoing {
		p.deliver(c, e)
	}
}

// advance delivers what can be delivered now, and has the rest looked at again in a while.
func (p *Pass) advance() {
	if p.ending() {
		p.interruptPending()
		return
	}
	for e := p.next(); e != nil && p.turn == 0; e = p.next() {
		c := p.pending[e.Key]
		if c == nil || e.Kind == protocol.EntryClosed || (c.wait != nil && c.ctx.Err() != nil) {
			break
		}
		p.deliver(c, e)
	}
	p.watchQuiet()
}

func (p *Pass) deliver(c *call, e *protocol.JournalEntry) {
	p.consumed[c.key] = true
	delete(p.owedEvents, c.key)
	p.lastGiven = max(p.lastGiven, e.Seq)
	p.wake(c, e)
	if c.siblings == nil || *c.siblings == 0 {
		p.giveTurn(c.goroutine)
	}
	if p.heard(true); c.wait == nil {
		return
	}
	p.lastOutcome = time.Now()
	if c.live && p.attempt > 1 && p.steps == 0 && len(p.unsettled) == 0 {
		p.attempt = 1
		p.enqueue(protocol.JournalRecord{Kind: protocol.RecordRestart})
	}
}

// interruptPending ends the calls that are not steps in flight. A step that has been stored
// still gets its result, so that the handler can say how to undo it.
func (p *Pass) interruptPending() {
	for _, c := range p.pending {
		if c.phase == working || (c.phase == saving && !p.lost()) {
			continue
		}
		e := p.journal.outcome(c.key)
		if e == nil || !e.Own || e.Seq <= p.Lease.Journal.Seq || e.Kind != protocol.EntryValue {
			e = nil
		}
		p.wake(c, e)
	}
	p.changed.Broadcast()
}

// await blocks until a call is woken, or is given up because its context has ended.
// It returns no entry without an error.
func (p *Pass) await(c *call) (*protocol.JournalEntry, error) {
	var e *protocol.JournalEntry
	select {
	case e = <-c.wakes:
	case <-c.ctx.Done():
		if err := p.abandon(c); err != nil {
			return nil, err
		}
		e = <-c.wakes
	}
	if e == nil {
		return nil, ErrInterrupted
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.beginTurn(c.goroutine); e.Kind == protocol.EntryClosed {
		return nil, fmt.Errorf("%q was given up on an earlier pass: %w", c.key, context.Canceled)
	}
	return e, nil
}

// abandon deals with a blocked call whose context has ended. It returns nil if the call is still to be woken.
func (p *Pass) abandon(c *call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.journal.outcome(c.key)
	switch {
	case p.pending[c.key] != c || c.phase == saving:
		return nil
	case c.wait == nil && e != nil && e.Kind != protocol.EntryClosed:
		return nil // A step that is over gives what it gave.
	case p.ctx.Err() != nil:
		_ = p.haltLocked(halt{})
		return nil
	}
	return p.giveUp(c)
}

// giveUp closes a call whose own context has ended, while the pass goes on.
func (p *Pass) giveUp(c *call) error {
	p.drop(c)
	p.consumed[c.key] = true
	if e := p.journal.outcome(c.key); (e == nil || e.Kind != protocol.EntryClosed) && !p.ending() && !p.replayOnly && !p.InProcess {
		p.holdClose(protocol.JournalRecord{Kind: protocol.RecordClose, Key: c.key, Seconds: time.Since(c.since).Seconds()})
	}
	p.heard(true)
	p.advance()
	return context.Cause(c.ctx)
}
