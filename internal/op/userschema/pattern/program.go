package pattern

type opcode uint8

const (
	opMatch opcode = iota
	// opChar takes one character of class, and opRun from a to b of them, the most first.
	opChar
	opRun
	// opSplit goes on at a and, if that fails, at b. opJump goes on at a.
	opSplit
	opJump
	opAssert
	// opLook runs the program that follows it, and goes on at a.
	opLook
	// opSave puts the position in slot a, opClear empties the slots from a up to b,
	// and opProgress fails if the position is still that in slot a.
	opSave
	opClear
	opProgress
	// opRepeatGroup takes again the text between the positions in slots a and a+1.
	opRepeatGroup
)

// noPoint marks an instruction whose visits are not remembered.
const noPoint = -1

type instruction struct {
	op                            opcode
	assertion                     assertion
	backward, negated, ignoreCase bool
	a, b                          int32
	point                         int32
	class                         *class
}

type assembler struct {
	*Pattern
	tree
	spend   Spend
	classes map[*class]bool
	// backward is set inside a lookbehind.
	backward bool
	// remember is set where a failure depends on the position alone, so that no place needs a second try.
	remember bool
}

func assemble(source string, t tree, spend Spend) *Pattern {
	a := assembler{
		Pattern: &Pattern{source: source, slots: 2 * t.groups},
		tree:    t, spend: spend, classes: map[*class]bool{}, remember: t.groups == 0,
	}
	a.node(t.root)
	a.emit(instruction{op: opMatch})
	const instructionBytes, classBytes, spanBytes = 32, 48, 8
	a.bytes = instructionBytes * cap(a.program)
	for c := range a.classes {
		a.bytes += classBytes + spanBytes*cap(c.ranges)
	}
	return a.Pattern
}

func (a *assembler) here() int32 { return int32(len(a.program)) }

func (a *assembler) emit(in instruction) int32 {
	a.spend(instructionCost)
	in.backward, in.point = a.backward, noPoint
	if a.remember && (in.op == opSplit || in.op == opRun && in.a != in.b) {
		in.point = int32(a.points)
		a.points++
	}
	if in.class != nil {
		a.classes[in.class] = true
	}
	a.program = append(a.program, in)
	return a.here() - 1
}

func slotOf(group int) int32 { return int32(2 * (group - 1)) }

func (a *assembler) node(n *node) {
	a.spend(4)
	switch n.kind {
	case sequence:
		for i := range n.subs {
			if a.backward {
				i = len(n.subs) - 1 - i
			}
			a.node(n.subs[i])
		}
	case choice:
		a.choice(n.subs)
	case character:
		a.emit(instruction{op: opChar, class: n.class})
	case repeat:
		a.repeat(n)
	case capture:
		a.capture(n)
	case anchor:
		a.emit(instruction{op: opAssert, assertion: n.assertion})
	case lookaround:
		look := a.emit(instruction{op: opLook, negated: n.negated})
		inner := *a
		inner.backward, inner.remember = n.behind, false
		inner.node(n.subs[0])
		a.emit(instruction{op: opMatch})
		a.program[look].a = a.here()
	case backreference:
		groups := []int{n.group}
		if n.name != "" {
			groups = a.names[n.name] // Of groups that share a name, at most one has matched.
		}
		for _, group := range groups {
			a.emit(instruction{op: opRepeatGroup, a: slotOf(group), ignoreCase: n.ignoreCase})
		}
	}
}

func (a *assembler) choice(options []*node) {
	var jumps []int32
	for _, option := range options[:len(options)-1] {
		split := a.emit(instruction{op: opSplit, a: a.here() + 1})
		a.node(option)
		jumps = append(jumps, a.emit(instruction{op: opJump}))
		a.program[split].b = a.here()
	}
	a.node(options[len(options)-1])
	for _, jump := range jumps {
		a.program[jump].a = a.here()
	}
}

func (a *assembler) capture(n *node) {
	if a.groups == 0 {
		a.node(n.subs[0])
		return
	}
	first, second := slotOf(n.group), slotOf(n.group)+1
	if a.backward {
		first, second = second, first
	}
	a.emit(instruction{op: opSave, a: first})
	a.node(n.subs[0])
	a.emit(instruction{op: opSave, a: second})
}

// soleClass returns the class of a node that is one character and nothing else.
func (a *assembler) soleClass(n *node) *class {
	for len(n.subs) == 1 && (n.kind == sequence || n.kind == choice || n.kind == capture && a.groups == 0) {
		n = n.subs[0]
		a.spend(1)
	}
	return n.class
}

func (a *assembler) repeat(n *node) {
	// Only a backreference can tell a lazy repeat from a greedy one.
	if c := a.soleClass(n.subs[0]); c != nil && (!n.lazy || a.groups == 0) {
		least := int32(n.min)
		if n.max == unbounded && least > 0 {
			a.emit(instruction{op: opRun, class: c, a: least, b: least})
			least = 0
		}
		a.emit(instruction{op: opRun, class: c, a: least, b: int32(n.max)})
		return
	}
	for range n.min {
		a.iteration(n)
	}
	var splits []int32
	if n.max == unbounded {
		splits = append(splits, a.optionalIteration(n))
		a.emit(instruction{op: opJump, a: splits[0]})
	}
	for range n.max - n.min {
		splits = append(splits, a.optionalIteration(n))
	}
	for _, split := range splits {
		in := &a.program[split]
		if in.a, in.b = split+1, a.here(); n.lazy {
			in.a, in.b = in.b, in.a
		}
	}
}

func (a *assembler) iteration(n *node) {
	if a.groups > 0 && n.firstGroup < n.endGroup {
		a.emit(instruction{op: opClear, a: slotOf(n.firstGroup), b: slotOf(n.endGroup)})
	}
	a.node(n.subs[0])
}

// optionalIteration returns the split that begins it, whose targets are still to be set.
func (a *assembler) optionalIteration(n *node) int32 {
	split := a.emit(instruction{op: opSplit})
	if a.remember { // An iteration that takes nothing comes back to a place that has been tried.
		a.iteration(n)
		return split
	}
	slot := int32(a.slots)
	a.slots++
	a.emit(instruction{op: opSave, a: slot})
	a.iteration(n)
	a.emit(instruction{op: opProgress, a: slot})
	return split
}
