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
// It may instead end or block on something else, which shows only for a branch of Race.
const (
	plainTurn   = 2 * time.Millisecond
	trackedTurn = time.Second
)

// branches knows the handler's goroutines.
type branches struct {
	main      goroutine
	mainCalls int
	// inStep holds the step whose function a goroutine is running, and tracked the branches of a Race.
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

// Race runs each branch in a goroutine and returns the index and the error of the first to return.
// The others' contexts are cancelled before they can be given anything more.
func (p *Pass) Race(ctx context.Context, count int, branch func(ctx context.Context, i int) error) (winner int, err error) {
	parent := currentGoroutine()
	ctx, cancelLosers := context.WithCancel(ctx)
	defer cancelLosers()
	p.mu.Lock()
	outer := p.inStep[parent]
	p.endTurn(parent)
	p.advance()
	p.mu.Unlock()

	won, decided := make(chan struct{}), false
	for i := range count {
		go func() {
			g, failure := currentGoroutine(), error(&Failure{Code: "panic", Err: errors.New("a branch ended its goroutine"), Retryable: true})
			p.mu.Lock()
			p.tracked[g], p.inStep[g] = true, outer
			p.mu.Unlock()
			defer func() {
				failure = orPanic(failure, recover())
				p.mu.Lock()
				defer p.mu.Unlock()
				delete(p.tracked, g)
				delete(p.inStep, g)
				if p.endTurn(g); !decided {
					decided, winner, err = true, i, failure
					cancelLosers()
					p.inheritFailures(parent, g)
					p.giveTurn(parent)
					close(won)
				}
				p.advance()
			}()
			failure = branch(ctx, i)
		}()
	}
	<-won
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beginTurn(parent)
	return winner, err
}
