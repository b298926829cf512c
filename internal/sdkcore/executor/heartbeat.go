package executor

import (
	"context"
	"time"

	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

const (
	// slowestBeat bounds how long a handler that takes no steps goes without hearing of a cancel.
	slowestBeat = 3 * time.Second
	// progressDelay lets quick reports, and those of replayed steps, share one write.
	progressDelay = 100 * time.Millisecond
)

// Progress reports how far the run has come. It does not block.
func (p *Pass) Progress(fraction float64, message string) {
	if !(fraction > 0) { // NaN too
		fraction = 0
	}
	p.mu.Lock()
	p.progress = &protocol.Progress{Fraction: min(fraction, 1), Message: problem.Clean(message, 1024)}
	p.mu.Unlock()
	select {
	case p.moved <- struct{}{}:
	default:
	}
}

func (p *Pass) takeProgress() *protocol.Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	progress := p.progress
	p.progress = nil
	return progress
}

// heartbeats renews the lease until stop is called, which sends the last progress.
func (p *Pass) heartbeats() (stop func()) {
	quit, stopped := make(chan struct{}), make(chan struct{})
	interval := min(protocol.Seconds(p.Lease.LeaseSeconds)/3, slowestBeat)
	go func() {
		defer close(stopped)
		timer := time.NewTimer(interval)
		defer timer.Stop()
		for moved := p.moved; ; {
			select {
			case <-quit:
				if progress := p.takeProgress(); progress != nil {
					p.beat(progress)
				}
				return
			case <-moved:
				moved = nil
				timer.Reset(progressDelay)
			case <-timer.C:
				if !p.beat(p.takeProgress()) {
					return
				}
				moved = p.moved
				timer.Reset(interval)
			}
		}
	}()
	return func() {
		close(quit)
		<-stopped
	}
}

// inDoubt reports whether the lease may have run out. A worker that was paused must
// renew it first, or it could begin a step that another has finished meanwhile.
func (p *Pass) inDoubt() bool {
	return p.ctx.Err() == nil && time.Since(*p.renewed.Load()) >= protocol.Seconds(p.Lease.LeaseSeconds)
}

// beat reports whether the lease still holds.
func (p *Pass) beat(progress *protocol.Progress) bool {
	p.beating.Lock()
	defer p.beating.Unlock()
	var sent time.Time
	state, err := request(p, func(ctx context.Context, h protocol.Heartbeat) (protocol.LeaseState, error) {
		// One frontend that hangs must not use up the lease.
		ctx, cancel := context.WithTimeout(ctx, max(protocol.Seconds(p.Lease.LeaseSeconds)/3, time.Second))
		defer cancel()
		sent = time.Now()
		return p.Service.Heartbeat(ctx, h)
	}, protocol.Heartbeat{Ref: p.ref, Progress: progress})
	if err != nil {
		_ = p.halt(halt{lost: err})
		return false
	}
	p.renewed.Store(&sent)
	p.hear(state.CancelRequested)
	return true
}

func (p *Pass) hear(cancelRequested bool) {
	if cancelRequested {
		p.cancel(context.Canceled)
	}
}
