package pattern

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Matcher matches by backtracking. It keeps its buffers from one match to the next, and is for one goroutine.
type Matcher struct {
	spend Spend
	// work is not yet reported to spend.
	work    int
	program []instruction
	text    []byte
	stack   []frame
	slots   []int32
	visits  visits
}

// frame is a choice to come back to, or a slot's value to restore on the way.
type frame struct {
	// pc is where to go on. If it is negative, pos goes back into slot ^pc.
	pc, pos int32
	// limit is where the run at pc can give back no more characters, or none in a frame that is not a run's.
	limit int32
}

const (
	none      = -1
	maxFrames = 2 << 20
	// stepCost is the work of one instruction, and reportEvery the most that goes unreported.
	stepCost    = 2
	reportEvery = 4096
)

// NewMatcher returns a matcher that reports its work to spend.
func NewMatcher(spend Spend) *Matcher { return &Matcher{spend: spend} }

// Match reports whether any part of the text matches.
func (m *Matcher) Match(p *Pattern, text []byte) (matched bool, err error) {
	m.program, m.text, m.stack = p.program, text, m.stack[:0]
	m.slots = slices.Grow(m.slots[:0], p.slots)[:p.slots]
	for i := range m.slots {
		m.slots[i] = none
	}
	if !m.visits.reset(p.points, len(text)) {
		return false, ErrMemory
	}
	m.work = 4*stepCost + p.slots + len(m.visits.pages)/16
	anchored := p.program[0].op == opAssert && p.program[0].assertion == textStart
	for pos := int32(0); ; pos = m.step(pos, false) {
		if m.work++; m.viable(0, pos) {
			matched, err = m.run(0, pos)
		}
		if matched || err != nil || anchored || int(pos) == len(text) {
			m.spend(m.work)
			return matched, err
		}
	}
}

// run follows the program from pc until it matches or has no choice left.
func (m *Matcher) run(pc, pos int32) (bool, error) {
	base := len(m.stack)
	for {
		if m.work += stepCost; m.work > reportEvery {
			m.spend(m.work)
			m.work = 0
			if len(m.stack) > maxFrames || m.visits.full() {
				return false, ErrMemory
			}
			if len(m.stack) > cap(m.stack)-reportEvery { // Doubling leaves less garbage than append's growth does.
				m.stack = slices.Grow(m.stack, len(m.stack))
			}
		}
		in, ok := &m.program[pc], true
		pc++
		switch in.op {
		case opMatch:
			return true, nil
		case opChar:
			pos, ok = m.take(in, pos)
		case opRun:
			pos, ok = m.takeRun(in, pc-1, pos)
		case opSplit:
			m.work += stepCost
			if ok = m.visits.first(in.point, pos); ok && m.viable(in.b, pos) {
				m.stack = append(m.stack, frame{in.b, pos, none})
			}
			pc = in.a
		case opJump:
			pc = in.a
		case opAssert:
			ok = m.holds(in.assertion, pos)
		case opLook:
			found, err := m.look(pc, pos)
			if err != nil {
				return false, err
			}
			pc, ok = in.a, found != in.negated
		case opSave:
			m.save(in.a, pos)
		case opClear:
			for slot := in.a; slot < in.b; slot++ {
				m.save(slot, none)
			}
		case opProgress:
			ok = m.slots[in.a] != pos
		case opRepeatGroup:
			pos, ok = m.takeGroup(in, pos)
		}
		if !ok {
			if pc, pos, ok = m.backtrack(base); !ok {
				return false, nil
			}
		}
	}
}

// backtrack returns the latest choice above base.
func (m *Matcher) backtrack(base int) (pc, pos int32, ok bool) {
	for len(m.stack) > base {
		m.work++
		top := &m.stack[len(m.stack)-1]
		if top.limit != none && top.pos != top.limit {
			top.pos = m.step(top.pos, !m.program[top.pc].backward)
			return top.pc + 1, top.pos, true
		}
		m.stack = m.stack[:len(m.stack)-1]
		if top.pc < 0 {
			m.slots[^top.pc] = top.pos
		} else if top.limit == none {
			return top.pc, top.pos, true
		}
	}
	return 0, 0, false
}

func (m *Matcher) save(slot, pos int32) {
	m.work += stepCost
	m.stack = append(m.stack, frame{^slot, m.slots[slot], none})
	m.slots[slot] = pos
}

// look runs a lookaround. Its choices are never tried again, but what it saved can still be undone.
func (m *Matcher) look(pc, pos int32) (bool, error) {
	base := len(m.stack)
	found, err := m.run(pc, pos)
	m.work += 2*stepCost + len(m.stack) - base
	kept := slices.DeleteFunc(m.stack[base:], func(f frame) bool { return f.pc >= 0 })
	m.stack = m.stack[:base+len(kept)]
	return found, err
}

// viable is false if the instruction at pc fails at once. It keeps most choices off the stack.
func (m *Matcher) viable(pc, pos int32) (ok bool) {
	switch in := &m.program[pc]; {
	case in.op == opChar, in.op == opRun && in.a > 0:
		_, ok = m.take(in, pos)
		return ok
	case in.op == opAssert:
		return m.holds(in.assertion, pos)
	}
	return true
}

// step returns the position one character on.
func (m *Matcher) step(pos int32, backward bool) int32 {
	_, next := m.peek(pos, backward)
	return next
}

// peek returns the character after or before pos, or none at the text's edge, and the position beyond it.
func (m *Matcher) peek(pos int32, backward bool) (rune, int32) {
	switch {
	case backward && pos > 0:
		r, size := utf8.DecodeLastRune(m.text[:pos])
		return r, pos - int32(size)
	case !backward && int(pos) < len(m.text):
		r, size := utf8.DecodeRune(m.text[pos:])
		return r, pos + int32(size)
	}
	return none, pos
}

func (m *Matcher) take(in *instruction, pos int32) (int32, bool) {
	if !in.backward && int(pos) < len(m.text) && m.text[pos] < utf8.RuneSelf {
		return pos + 1, in.class.hasASCII(m.text[pos])
	}
	m.work += 2 * stepCost
	r, next := m.peek(pos, in.backward)
	return next, in.class.ranges.has(r)
}

func (m *Matcher) takeRun(in *instruction, pc, pos int32) (int32, bool) {
	if !m.visits.first(in.point, pos) {
		return pos, false
	}
	limit, taken := pos, int32(0)
	for taken != in.b {
		next, ok := m.take(in, pos)
		// A run without a bound is in the same state at a position wherever it began.
		if !ok || in.b == unbounded && !m.visits.first(in.point, next) {
			break
		}
		pos = next
		if taken++; taken == in.a {
			limit = pos
		}
	}
	m.work += stepCost + int(taken)*3/2
	if taken > in.a {
		m.stack = append(m.stack, frame{pc, pos, limit})
	}
	return pos, taken >= in.a
}

func (m *Matcher) takeGroup(in *instruction, pos int32) (int32, bool) {
	from, to := m.slots[in.a], m.slots[in.a+1]
	if from == none || to == none {
		return pos, true
	}
	group, end := m.text[from:to], pos
	m.work += 4 * len(group)
	for range utf8.RuneCount(group) {
		end = m.step(end, in.backward)
	}
	taken := m.text[min(pos, end):max(pos, end)]
	return end, bytes.Equal(group, taken) || in.ignoreCase && bytes.EqualFold(group, taken)
}

func (m *Matcher) holds(a assertion, pos int32) bool {
	switch a {
	case textStart:
		return pos == 0
	case textEnd:
		return int(pos) == len(m.text)
	}
	m.work += 2 * stepCost
	before, _ := m.peek(pos, true)
	after, _ := m.peek(pos, false)
	switch a {
	case afterNewline:
		return before == none || before == '\n'
	case beforeNewline:
		return after == none || after == '\n'
	case afterTerminator:
		return before == none || terminators.has(before)
	case beforeTerminator:
		return after == none || terminators.has(after)
	}
	return (wordLetters.has(before) != wordLetters.has(after)) == (a == wordBoundary)
}
