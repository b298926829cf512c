package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

const (
	batchRecords = 1000
	batchBytes   = 4 << 20
	pollSeconds  = 20
)

// outbox keeps the worker's journal and the server's in step.
type outbox struct {
	unsent  []protocol.JournalRecord
	sending bool
	// barriers counts the records that must be stored before a step begins.
	barriers int
	// heldCloses are not sent at once, since a handler that is about to raise closes nothing.
	heldCloses []protocol.JournalRecord
	heldSince  time.Time
	// written holds the steps' records until their entries come back.
	written map[string]protocol.JournalRecord

	// open holds the keys of the waits that are open on the server, each with whether it is for one child.
	open         map[string]bool
	openChildren int
	// heldChildren are waits for a child that must take their turn.
	heldChildren  []*call
	polling, more bool
}

func isBarrier(r protocol.JournalRecord) bool {
	return r.Kind == protocol.RecordSettle || r.Kind == protocol.RecordClose || r.Kind == protocol.RecordUndo
}

func (p *Pass) enqueue(r protocol.JournalRecord) {
	if p.lost() || p.finished {
		return
	}
	if p.unsent = append(p.unsent, r); isBarrier(r) {
		p.barriers++
	}
	if !p.sending {
		p.sending = true
		go p.send()
	} else if !r.IsOutput() || len(p.unsent) == batchRecords {
		p.changed.Broadcast() // The sender may be waiting for more chunks.
	}
}

func (p *Pass) holdClose(r protocol.JournalRecord) {
	if len(p.heldCloses) == 0 {
		p.heldSince = time.Now()
	}
	p.heldCloses, p.unacted[r.Key] = append(p.heldCloses, r), true
}

func (p *Pass) releaseCloses() {
	for _, r := range p.heldCloses {
		p.enqueue(r)
	}
	p.heldCloses = nil
}

func sizeOf(r protocol.JournalRecord) int {
	size := entryOverhead + len(r.Value) + len(r.Hint) + len(r.Key) + len(r.Usage)*entryOverhead
	if r.Error != nil {
		size += len(r.Error.Message) + len(r.Error.Stack)
	}
	if w := r.Wait; w != nil && w.Child != nil {
		size += len(w.Child.Input)
	} else if w != nil && w.Children != nil {
		for _, input := range w.Children.Inputs {
			size += len(input)
		}
	}
	return size
}

// send stores the unsent records, one batch at a time.
func (p *Pass) send() {
	p.mu.Lock()
	defer p.mu.Unlock()
	singly := 0
	for len(p.unsent) > 0 && !p.lost() && !p.finished {
		if singly == 0 {
			p.gatherOutput()
		}
		n, size := 1, sizeOf(p.unsent[0])
		for ; singly == 0 && n < min(len(p.unsent), batchRecords); n++ {
			if size += sizeOf(p.unsent[n]); size > batchBytes {
				break
			}
		}
		in := protocol.Append{Ref: p.ref, After: p.journal.seq, Records: slices.Clone(p.unsent[:n])}
		if slices.ContainsFunc(in.Records, protocol.JournalRecord.IsOutput) {
			p.outputSent = time.Now()
		}
		p.mu.Unlock()
		page, err := request(p, p.Service.Append, in)
		p.mu.Lock()
		if n > 1 && isRefusal(err) {
			singly = n // One of them is at fault, and the others must not be lost with it.
			continue
		}
		p.unsent, singly = p.unsent[n:], max(singly-1, 0)
		for _, r := range in.Records {
			if isBarrier(r) {
				p.barriers--
			}
		}
		switch {
		case isRefusal(err):
			p.refuse(in.Records[0], err)
		case err != nil:
			_ = p.haltLocked(halt{lost: err})
		default:
			p.receive(page, in.After, true)
		}
		p.changed.Broadcast()
	}
	p.sending = false
	p.changed.Broadcast()
}

// refuse fails the run for a record that the server will never take.
func (p *Pass) refuse(r protocol.JournalRecord, err error) {
	failure := refused("invalid_checkpoint", fmt.Sprintf("the result of step %q", r.Key), err)
	if r.IsOutput() {
		failure = p.refuseOutput(r, err)
	} else if r.Wait != nil {
		failure = refused("invalid_wait", fmt.Sprintf("the wait %q", r.Wait.Key), err)
	} else if c := p.pending[r.Key]; c != nil && c.phase == saving {
		p.setPhase(c, blocked)
	}
	_ = p.haltLocked(halt{failure: failure})
}

// receive takes in the answer to a call that asked for the entries after a seq.
func (p *Pass) receive(page protocol.JournalPage, after int64, appended bool) {
	if p.finished {
		return
	}
	if n := len(page.Entries); n > 0 {
		after = page.Entries[n-1].Seq
	}
	// Answers may cross, and only the later one knows which waits are open.
	if after > p.journal.seq || (appended && after == p.journal.seq) {
		if p.due, p.more = (time.Time{}), page.More; page.DueInSeconds != nil {
			p.due = time.Now().Add(protocol.Seconds(*page.DueInSeconds))
		}
	}
	for i := range page.Entries {
		if e := &page.Entries[i]; e.Seq > p.journal.seq {
			p.learn(e)
		}
	}
	p.hear(page.CancelRequested)
	p.openHeldChildren()
	p.watchOpenWaits()
	p.advance()
}

func (p *Pass) learn(e *protocol.JournalEntry) {
	if e.Own {
		r := p.written[e.Key]
		e.Value, e.Error, e.Hint, e.Inside = r.Value, r.Error, r.Hint, r.Inside
		delete(p.written, e.Key)
	}
	if p.journal.add(e); e.Seq <= p.Lease.Journal.Seq {
		return
	}
	if p.open[e.Key] {
		p.openChildren--
	}
	delete(p.open, e.Key)
	switch c := p.pending[e.Key]; {
	case c == nil:
	case c.phase == saving:
		p.setPhase(c, blocked)
	case c.phase == pausing && e.Kind == protocol.EntryRetry:
		p.setPhase(c, working)
		c.wakes <- e
	}
}

// load brings the worker's journal up to where it was as the lease began.
func (p *Pass) load() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.polling = true
	for p.journal.seq < p.Lease.Journal.Seq && p.stop == nil {
		in := protocol.ReadJournal{Ref: p.ref, After: p.journal.seq}
		p.mu.Unlock()
		page, err := request(p, p.Service.ReadJournal, in)
		p.mu.Lock()
		if err != nil {
			_ = p.haltLocked(halt{lost: err})
		} else if p.receive(page, in.After, false); !page.More {
			break
		}
	}
	p.polling = false
	p.watchOpenWaits()
}

func (p *Pass) needsPoll() bool {
	return (len(p.open) > 0 || p.more) && !p.lost() && !p.finished && (p.ctx.Err() == nil || p.more)
}

func (p *Pass) watchOpenWaits() {
	if !p.polling && p.needsPoll() {
		p.polling = true
		go p.poll()
	}
}

// poll waits for outcomes. The server answers it when the lease ends, so it is never hung up on.
func (p *Pass) poll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.needsPoll() {
		in := protocol.ReadJournal{Ref: p.ref, After: p.journal.seq, WaitSeconds: pollSeconds}
		p.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), pollSeconds*time.Second+p.retryBudget())
		page, err := p.Service.ReadJournal(ctx, in)
		if cancel(); len(page.Entries) == 0 && !page.CancelRequested {
			time.Sleep(shortGrace * tick) // A frontend that is down or stopping answers at once.
		}
		p.mu.Lock()
		if err == nil {
			p.receive(page, in.After, false)
		} else if problem.Is(err, protocol.Lost) {
			break // A heartbeat will say so too, unless this pass has just ended the lease itself.
		}
	}
	p.polling = false
}
