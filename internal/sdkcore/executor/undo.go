package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

const (
	undoPrefix = "undo:"
	undoTries  = 3
)

// undos holds what the handler has said of undoing its steps.
type undos struct {
	declared     []undo
	undoDeclared bool
	// In a lease for undo steps, the handler is first replayed with replayOnly set, and then they run with undoing set.
	replayOnly, undoing bool
}

type undo struct {
	step  string
	scope Scope
	fn    func(context.Context) error
}

// Undo declares how a step is undone, if it has finished when the run ends without success.
func (p *Pass) Undo(s Scope, step string, fn func(context.Context) error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.declared = append(slices.DeleteFunc(p.declared, func(u undo) bool { return u.step == step }), undo{step, s, fn})
	if !p.undoDeclared {
		p.undoDeclared = true
		p.enqueue(protocol.JournalRecord{Kind: protocol.RecordUndo})
	}
}

// beginUndo ends the replay, and returns the undos of the finished steps, the latest first.
func (p *Pass) beginUndo() (due []undo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lost() {
		return nil
	}
	if p.ctx.Err() != nil || p.draining() {
		p.stop = &halt{}
		return nil
	}
	p.stop, p.returned, p.replayOnly, p.undoing = nil, false, false, true
	p.cursor = len(p.journal.order)
	p.unsettled = nil
	p.endTurn(p.turn)
	for _, u := range p.declared {
		if e := p.journal.outcome(u.step); e != nil && e.Kind == protocol.EntryValue {
			due = append(due, u)
		}
	}
	slices.SortFunc(due, func(a, b undo) int { return cmp.Compare(p.journal.byKey[b.step].Seq, p.journal.byKey[a.step].Seq) })
	return due
}

// runUndos goes on past one that fails, since the others are owed all the same.
func (p *Pass) runUndos(due []undo) (json.RawMessage, error) {
	for _, u := range due {
		s := u.scope
		s.Context, s.undo, s.Retry.Attempts = p.ctx, true, cmp.Or(s.Retry.Attempts, undoTries)
		_, err := p.Step(s, undoPrefix+u.step, func(ctx context.Context) (json.RawMessage, error) { return nil, u.fn(ctx) })
		if errors.Is(err, ErrInterrupted) || p.ctx.Err() != nil {
			return nil, ErrInterrupted
		}
		if err != nil {
			p.Log.Error("a step could not be undone", "handler", p.Lease.Handler, "run", p.Lease.RunID, "step", u.step)
		}
	}
	return nil, nil
}
