package pattern

// tree is a parsed pattern of either syntax.
type tree struct {
	root *node
	// groups is the number of capturing groups if the pattern has a backreference, and otherwise 0.
	groups int
	names  map[string][]int
}

type nodeKind uint8

const (
	sequence nodeKind = iota
	choice
	character
	repeat
	capture
	anchor
	lookaround
	backreference
)

const unbounded = -1

type node struct {
	kind nodeKind
	subs []*node

	class     *class
	assertion assertion
	// min and max bound a repeat, and the groups from firstGroup up to endGroup are inside it.
	min, max             int
	firstGroup, endGroup int
	// group or name is what a capture fills or a backreference reads.
	group int
	name  string

	lazy, behind, negated, ignoreCase bool
}

type assertion uint8

const (
	textStart assertion = iota
	textEnd
	// A line ends at \n in RE2, and at any line terminator in ECMA-262.
	afterNewline
	beforeNewline
	afterTerminator
	beforeTerminator
	wordBoundary
	noWordBoundary
)

func oneOf(r ranges) *node { return &node{kind: character, class: newClass(r)} }
