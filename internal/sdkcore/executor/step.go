package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Scope is what a handler's context gives the steps and waits that are made through it.
type Scope struct {
	Context context.Context
	Retry   Retry
	// Timeout bounds each try of a step. Zero is no bound.
	Timeout time.Duration
	// undo marks the pass's own undo steps.
	undo bool
}

// Retry is a step's policy. Its zero value is one try.
type Retry struct {
	Attempts                   int
	InitialBackoff, MaxBackoff time.Duration
}

const maxTries = 1000

// pause is the time between a try that failed with err and the next.
func (r Retry) pause(tries int, err error) time.Duration {
	first := cmp.Or(r.InitialBackoff, time.Second)
	longest := cmp.Or(r.MaxBackoff, max(time.Minute, first))
	backoff := min(first.Seconds()*math.Exp2(float64(tries-1)), longest.Seconds()) * (0.5 + rand.Float64()/2)
	return min(max(protocol.Seconds(backoff), retryAfterOf(err)), longestPause)
}

// ErrStepTimeout is the error of a try that outlasted its timeout.
var ErrStepTimeout = errors.New("tenure: the step timed out")

// StepFunc does a step's work.
type StepFunc func(context.Context) (json.RawMessage, error)

// Step returns the journal's result or failure for that key, and calls fn if there is none.
func (p *Pass) Step(s Scope, key string, fn StepFunc) (json.RawMessage, error) {
	g := currentGoroutine()
	p.mu.Lock()
	c, err := p.begin(s, g, key, nil)
	if err != nil {
		p.mu.Unlock()
		return nil, err
	}
	e := p.journal.byKey[key]
	_, paused := p.open[key]
	switch {
	case p.journal.outcome(key) != nil:
		p.serve(c, e)
	case p.replayOnly:
	case paused:
		p.setPhase(c, pausing)
	default:
		p.setPhase(c, working)
		c.wakes <- cmp.Or(e, &protocol.JournalEntry{Kind: protocol.EntryRetry})
	}
	p.advance()
	p.mu.Unlock()

	var raised error
	for {
		switch e, err := p.await(c); {
		case err != nil:
			return nil, err
		case e.Kind == protocol.EntryValue:
			return e.Value, nil
		case e.Kind == protocol.EntryFailure:
			return nil, p.raise(c, e, raised)
		default:
			var recorded bool
			if recorded, raised = p.try(s, c, e.Tries+1, fn); !recorded {
				return nil, raised
			}
		}
	}
}

// try calls a step's function once. If it reports that the outcome is recorded, the call will be woken.
func (p *Pass) try(s Scope, c *call, tries int, fn StepFunc) (recorded bool, err error) {
	if err := p.clearToRun(c); err != nil {
		return false, err
	}
	began, returned := time.Now(), false
	defer func() {
		if !returned { // The function ended its goroutine.
			p.mu.Lock()
			defer p.mu.Unlock()
			p.drop(c)
		}
	}()
	value, err := p.invoke(s, c, fn)
	returned = true
	r := protocol.JournalRecord{Kind: protocol.RecordStep, Key: c.key, Value: value, Tries: tries, Seconds: time.Since(began).Seconds(), Inside: c.inside()}
	if err != nil {
		r.Value, r.Error = nil, new(describe(err, c.key, stackOf(err)))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.advance()
	for _, key := range c.inner {
		delete(p.used, key)
	}
	c.inner = nil
	switch {
	case p.lost() || p.finished || c.cutShort:
		err = cmp.Or(err, ErrInterrupted)
	case err == nil:
		p.save(c, r)
		return true, nil
	case p.ctx.Err() != nil || errors.Is(err, ErrInterrupted) || (p.stop != nil && (p.stop.park != nil || p.stop.failure != nil || p.stop.successor != nil)):
	case s.Context.Err() != nil:
		_ = p.giveUp(c)
	case tries < min(s.Retry.Attempts, maxTries) && !isPermanent(err) && !p.InProcess && !p.returned:
		r.Kind, r.AfterSeconds = protocol.RecordRetry, s.Retry.pause(tries, err).Seconds()
		p.setPhase(c, pausing)
		p.open[c.key] = false
		p.enqueue(r)
		return true, err
	case c.outer == nil && !p.InProcess:
		r.Kind, r.Hint = protocol.RecordFailure, hintOf(err)
		p.unacted[c.key] = false
		p.save(c, r)
		return true, err
	}
	p.drop(c)
	return false, err
}

func (p *Pass) save(c *call, r protocol.JournalRecord) {
	p.setPhase(c, saving)
	p.written[c.key] = r
	p.enqueue(r)
}

// clearToRun waits until what the step follows from is stored, and fails if the step must not begin after all.
func (p *Pass) clearToRun(c *call) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.releaseCloses(); !p.ending() && (p.barriers > 0 || p.inDoubt()); {
		if p.barriers > 0 {
			p.changed.Wait()
			continue
		}
		p.mu.Unlock()
		p.beat(nil)
		p.mu.Lock()
	}
	switch {
	case p.ending():
	case p.draining() || p.ctx.Err() != nil:
		_ = p.haltLocked(halt{})
	case c.ctx.Err() != nil:
		return p.giveUp(c)
	default:
		return nil
	}
	p.wake(c, nil)
	return ErrInterrupted
}

// invoke calls the function. With a timeout it does so in another goroutine, which is left behind if it ignores its context.
func (p *Pass) invoke(s Scope, c *call, fn StepFunc) (json.RawMessage, error) {
	t, end := p.beginTry(c.key)
	defer end()
	if s.Timeout <= 0 {
		return p.invokeOn(s.Context, c.goroutine, c, t, fn)
	}
	timeout := fmt.Errorf("%w: %q took more than %v", ErrStepTimeout, c.key, s.Timeout)
	ctx, cancel := context.WithCancelCause(s.Context)
	defer cancel(nil)
	done := make(chan outcome, 1)
	go func() {
		var out outcome
		out.result, out.err = p.invokeOn(ctx, currentGoroutine(), c, t, fn)
		done <- out
	}()
	select {
	case out := <-done:
		return out.result, out.err
	case <-time.After(s.Timeout):
		cancel(timeout)
		return nil, timeout
	}
}

func (p *Pass) invokeOn(ctx context.Context, g goroutine, c *call, t *try, fn StepFunc) (value json.RawMessage, err error) {
	p.mu.Lock()
	before, tryBefore := p.inStep[g], p.inTry[g]
	p.inStep[g], p.inTry[g] = c, t
	p.mu.Unlock()
	defer func() {
		err = orPanic(err, recover())
		p.mu.Lock()
		defer p.mu.Unlock()
		p.endTurn(g)
		if p.inStep[g], p.inTry[g] = before, tryBefore; before == nil {
			delete(p.inStep, g)
			delete(p.inTry, g)
		}
	}()
	return fn(context.WithValue(ctx, tryKey{}, t))
}
