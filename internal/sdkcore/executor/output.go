package executor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// outputInterval is the least time between two calls that hold only chunks, resets and usage.
const outputInterval = 100 * time.Millisecond

// outputs keeps track of the handler's chunks and usage.
type outputs struct {
	// number is the last record's, and outside counts those that the handler has made outside any step.
	number  int64
	outside int
	// streamed holds the steps whose next try makes their chunks void.
	streamed map[string]bool
	// inTry holds the try that a goroutine is running.
	inTry map[goroutine]*try
	// nested is set once anything has begun inside a step.
	nested bool
	// outputSent is when the last call with such records began. After a refusal there are no more.
	outputSent    time.Time
	outputRefused bool
}

// try is one call of a step's function, which may outlast its timeout.
type try struct {
	key  string
	over bool
}

type (
	passKey struct{}
	tryKey  struct{}
)

// PassOf returns the pass of a handler's or a step's context, or nil.
func PassOf(ctx context.Context) *Pass {
	p, _ := ctx.Value(passKey{}).(*Pass)
	return p
}

// Output sends a chunk or usage in the background, as the step's if ctx or the goroutine is in one.
func (p *Pass) Output(ctx context.Context, r protocol.JournalRecord) {
	t, _ := ctx.Value(tryKey{}).(*try)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Finding the goroutine costs more than all the rest, and a step's context is enough unless steps are nested.
	if t == nil || p.nested {
		t = cmp.Or(p.inTry[currentGoroutine()], t)
	}
	switch {
	case t == nil && (p.ending() || p.replayOnly || p.undoing):
		return // What the handler does as it unwinds is no part of its path.
	case t == nil:
		if p.outside++; p.outside <= p.Lease.Journal.Written {
			return
		}
	case r.Kind == protocol.RecordUsage:
		r.Key = t.key
	case t.over:
		return
	default:
		r.Key, p.streamed[t.key] = t.key, true
	}
	p.enqueueOutput(r)
}

func (p *Pass) enqueueOutput(r protocol.JournalRecord) {
	if !p.outputRefused {
		p.number++
		r.Number = p.number
		p.enqueue(r)
	}
}

// beginTry tells readers to drop what earlier tries of the step wrote. The caller calls end when the try is over.
func (p *Pass) beginTry(key string) (t *try, end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streamed[key] {
		delete(p.streamed, key)
		p.enqueueOutput(protocol.JournalRecord{Kind: protocol.RecordReset, Key: key})
	}
	t = &try{key: key}
	return t, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		t.over = true
	}
}

// gatherOutput waits while all that is unsent may wait, so that more chunks share the call.
func (p *Pass) gatherOutput() {
	due := p.outputSent.Add(outputInterval)
	if time.Now().After(due) || !p.onlyOutputUnsent() {
		return
	}
	timer := time.AfterFunc(time.Until(due), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})
	defer timer.Stop()
	for time.Now().Before(due) && !p.ending() && p.onlyOutputUnsent() {
		p.changed.Wait()
	}
}

func (p *Pass) onlyOutputUnsent() bool {
	return len(p.unsent) < batchRecords && !slices.ContainsFunc(p.unsent, func(r protocol.JournalRecord) bool { return !r.IsOutput() })
}

// refuseOutput drops the output that is unsent, since the run is to fail.
func (p *Pass) refuseOutput(r protocol.JournalRecord, err error) *Failure {
	p.outputRefused, p.unsent = true, slices.DeleteFunc(p.unsent, protocol.JournalRecord.IsOutput)
	if r.Kind == protocol.RecordUsage {
		return refused("invalid_usage", "the handler's usage", err)
	}
	return refused("invalid_chunk", "a chunk", err)
}
