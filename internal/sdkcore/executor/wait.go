package executor

import (
	"cmp"
	"encoding/json"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// maxOpenChildren is how many waits for a single child are open at once.
const maxOpenChildren = 100

// Wait opens the waits that are not over, and returns the outcomes of all of them.
func (p *Pass) Wait(s Scope, waits ...protocol.Wait) ([]json.RawMessage, error) {
	calls, err := p.beginWaits(s, currentGoroutine(), waits)
	outcomes := make([]json.RawMessage, len(calls))
	for i, c := range calls {
		e, failed := p.await(c)
		if err = cmp.Or(err, failed); err == nil {
			outcomes[i] = e.Value
		}
	}
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

func (p *Pass) beginWaits(s Scope, g goroutine, waits []protocol.Wait) (calls []*call, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.advance()
	siblings := new(0)
	for _, w := range waits {
		c, err := p.begin(s, g, w.Key, &w)
		if err != nil {
			return calls, err
		}
		c.siblings, calls = siblings, append(calls, c)
		if *siblings++; w.Event != "" || w.Events != nil {
			p.owedEvents[w.Key] = true
		}
	}
	var suspendOn []protocol.Wait
	for _, c := range calls {
		switch e := p.journal.outcome(c.key); {
		case e != nil:
			c.live = e.Seq > p.Lease.Journal.Seq
			p.serve(c, e)
		case p.InProcess:
			suspendOn = append(suspendOn, *c.wait)
		case !p.replayOnly && c.ctx.Err() == nil:
			p.openWait(c)
		}
	}
	if suspendOn != nil {
		_ = p.haltLocked(halt{waits: suspendOn})
	} else if p.draining() {
		_ = p.haltLocked(halt{})
	}
	return calls, nil
}

func (p *Pass) openWait(c *call) {
	_, open := p.open[c.key]
	if c.wait.Child != nil && !open && p.openChildren >= maxOpenChildren {
		p.heldChildren = append(p.heldChildren, c)
		return
	}
	if c.live, p.open[c.key] = true, c.wait.Child != nil; c.wait.Child != nil {
		p.openChildren++
	}
	if open {
		return
	}
	if c.wait.Inside = c.inside(); c.outer != nil {
		p.Log.Warn(protocol.WaitInsideStep(c.outer.key, c.key), "handler", p.Lease.Handler, "run", p.Lease.RunID)
	}
	p.releaseCloses()
	for _, w := range shares(*c.wait) {
		p.enqueue(protocol.JournalRecord{Kind: protocol.RecordWait, Wait: &w})
	}
}

func (p *Pass) openHeldChildren() {
	for len(p.heldChildren) > 0 && p.openChildren < maxOpenChildren && !p.ending() {
		c := p.heldChildren[0]
		if p.heldChildren = p.heldChildren[1:]; p.pending[c.key] == c {
			p.openWait(c)
		}
	}
}

// shares splits a fan-out's inputs into waits that each fit a request.
func shares(w protocol.Wait) (waits []protocol.Wait) {
	if w.Children == nil || len(w.Children.Inputs) == 0 {
		return []protocol.Wait{w}
	}
	all := *w.Children
	for offset := 0; offset < len(all.Inputs); {
		end, size := offset+1, len(all.Inputs[offset])
		for ; end < len(all.Inputs) && size+len(all.Inputs[end]) <= batchBytes/2; end++ {
			size += len(all.Inputs[end])
		}
		share := all
		share.Offset, share.Inputs, w.Children = offset, all.Inputs[offset:end], &share
		waits, offset = append(waits, w), end
	}
	return waits
}

// withUnread says which waits may hold an event that the handler never got.
func (p *Pass) withUnread(in protocol.Complete) protocol.Complete {
	const most = 1000
	p.mu.Lock()
	defer p.mu.Unlock()
	for key := range p.owedEvents {
		if e := p.journal.outcome(key); (e == nil || e.Kind == protocol.EntryValue) && len(in.Pending) < most {
			in.Pending = append(in.Pending, key)
		}
	}
	if !p.InProcess {
		in.Delivered = new(p.lastGiven)
	}
	return in
}

// AnsweredBy returns the subject who answered a question that the handler has been given the outcome of, or "".
func (p *Pass) AnsweredBy(key string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.journal.outcome(key); e != nil && p.consumed[key] {
		return e.AnsweredBy
	}
	return ""
}

// Parts returns the outcomes of the children of a fan-out that is over, in the order of their inputs.
func (p *Pass) Parts(key string) []json.RawMessage {
	p.mu.Lock()
	defer p.mu.Unlock()
	parts := make([]json.RawMessage, len(p.journal.parts[key]))
	for place, e := range p.journal.parts[key] {
		parts[place] = e.Value
	}
	return parts
}
