package executor

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"strconv"
	"time"
)

// goroutine is the runtime's number for one. A handler's branches share one context,
// so nothing else tells which of them went past a failure, or is inside a step.
type goroutine uint64

func currentGoroutine() goroutine {
	var header [32]byte // "goroutine 18 [running]:"
	id, _ := strconv.ParseUint(string(bytes.Fields(header[:runtime.Stack(header[:], false)])[1]), 10, 64)
	return goroutine(id)
}

// A goroutine that is given an entry has the turn: no other gets one until it makes its next call.
// It may instead end or block on something else, which shows only for a branch of Fork.
const (
	plainTurn   = 2 * time.Millisecond
	trackedTurn = time.Second
)

// branches knows the handler's goroutines.
type branches struct {
	main      goroutine
	mainCalls int
	// inStep holds the step whose function a goroutine is running, and tracked the branches of a Fork.
	inStep  map[goroutine]*call
	tracked map[goroutine]bool

	turn      goroutine
	turnTimer *time.Timer
}

func (b *branches) giveTurn(g goroutine) {
	b.endTurn(b.turn)
	b.turn = g
}

func (b *branches) endTurn(g goroutine) {
	if b.turn != g {
		return
	}
	if b.turn = 0; b.turnTimer != nil {
		b.turnTimer.Stop()
		b.turnTimer = nil
	}
}

// beginTurn starts the clock once the goroutine is running again.
func (p *Pass) beginTurn(g goroutine) {
	if p.turn != g || p.turnTimer != nil {
		return
	}
	length := plainTurn
	if p.tracked[g] {
		length = trackedTurn
	}
	var timer *time.Timer
	timer = time.AfterFunc(length, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.turnTimer == timer {
			p.endTurn(g)
			p.advance()
		}
	})
	p.turnTimer = timer
}

// Fork runs each branch in a goroutine. With race it returns as the first does, and else once all have or one fails.
// It returns the index and the error of the branch that decided it. The others' contexts
// are cancelled before they can be given anything more.
func (p *Pass) Fork(ctx context.Context, count int, race bool, branch func(ctx context.Context, i int) error) (decider int, err error) {
	parent := currentGoroutine()
	ctx, cancelRest := context.WithCancel(ctx)
	defer cancelRest()
	p.mu.Lock()
	outer, outerTry := p.inStep[parent], p.inTry[parent]
	p.endTurn(parent)
	p.advance()
	p.mu.Unlock()

	decided, left := make(chan struct{}), count
	for i := range count {
		go func() {
			g, failure := currentGoroutine(), error(&Failure{Code: "panic", Err: errors.New("a branch ended its goroutine"), Retryable: true})
			p.mu.Lock()
			p.tracked[g], p.inStep[g], p.inTry[g] = true, outer, outerTry
			p.mu.Unlock()
			defer func() {
				failure = orPanic(failure, recover())
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.tracked, g)
				delete(p.inStep, g)
				delete(p.inTry, g)
				p.endTurn(g)
				if left > 0 {
					p.inheritFailures(parent, g)
				}
				if left--; left == 0 || (left > 0 && (race || failure != nil)) {
					left, decider, err = 0, i, failure
					cancelRest()
					p.giveTurn(parent)
					close(decided)
				}
				p.advance()
			}()
			failure = branch(ctx, i)
		}()
	}
	<-decided
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beginTurn(parent)
	return decider, err
}
