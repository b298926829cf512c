package executor

import (
	"reflect"
	"slices"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// failures knows what the handler has made of its steps' failures.
type failures struct {
	delivered, unsettled []*failure
	// unacted holds the keys of this lease's failures and closings after which no step or wait has begun,
	// each with whether the handler knows of it.
	unacted map[string]bool
}

// failure is one that the handler has been given.
type failure struct {
	entry     *protocol.JournalEntry
	err       error
	goroutine goroutine
	mainCalls int
}

// raise returns the error of a failure's entry. raised is the step's own, if it ran in this pass.
func (p *Pass) raise(c *call, e *protocol.JournalEntry, raised error) error {
	if raised == nil {
		raised = revive(e)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	f := &failure{e, raised, c.goroutine, c.mainCalls}
	if p.delivered = append(p.delivered, f); !e.Settled {
		p.unsettled = append(p.unsettled, f)
	}
	if _, own := p.unacted[c.key]; own {
		p.unacted[c.key] = true
	}
	return raised
}

// wentPastFailures is told that a goroutine begins a step or a wait, and settles the failures of its own branch.
func (p *Pass) wentPastFailures(g goroutine) {
	for key, known := range p.unacted {
		if known {
			delete(p.unacted, key)
		}
	}
	p.unsettled = slices.DeleteFunc(p.unsettled, func(f *failure) bool {
		// The handler's own goroutine takes over from the branches that it has waited for.
		joined := g == p.main && len(p.pending) == 0 && f.mainCalls == p.mainCalls
		if p.replayOnly || (f.goroutine != g && !joined) {
			return false
		}
		f.entry.Settled = true
		p.enqueue(protocol.JournalRecord{Kind: protocol.RecordSettle, Key: f.entry.Key})
		return true
	})
}

func (p *Pass) inheritFailures(heir, from goroutine) {
	for _, f := range p.unsettled {
		if f.goroutine == from {
			f.goroutine = heir
		}
	}
}

// failuresIn returns the delivered failures that an error is or wraps, and none that they wrap in turn.
func (p *Pass) failuresIn(err error) (found []*failure) {
	for _, f := range slices.Backward(p.delivered) {
		if sameError(f.err, err) {
			found = append(found, f)
		}
	}
	if found != nil {
		return found
	}
	for _, cause := range unwrap(err) {
		found = append(found, p.failuresIn(cause)...)
	}
	return found
}

func sameError(a, b error) bool {
	if reflect.ValueOf(a).Comparable() && reflect.ValueOf(b).Comparable() {
		return a == b //nolint:errorlint // The caller walks the chain.
	}
	return reflect.DeepEqual(a, b)
}

// failureReport says how the attempt ends, for an error that the handler returned.
func (p *Pass) failureReport(err error) protocol.Fail {
	p.mu.Lock()
	defer p.mu.Unlock()
	found := p.failuresIn(err)
	report := protocol.Fail{Ref: p.ref, Error: describe(err, "", panicStack(err)), RetryAfterSeconds: min(retryAfterOf(err), longestPause).Seconds()}
	strike := map[string]bool{}
	for key := range p.unacted {
		strike[key] = true
	}
	settled := len(found) > 0
	for i, f := range found {
		if i == 0 {
			report.Error.Step, report.Error.Stack = f.entry.Key, f.entry.Error.Stack
		}
		if !f.entry.Settled {
			strike[f.entry.Key], settled = true, false
		}
	}
	for key := range strike {
		report.Strike = append(report.Strike, key)
	}
	report.Retryable = new(!settled && !isPermanent(err))
	return report
}
