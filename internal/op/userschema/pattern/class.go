package pattern

import (
	"cmp"
	"slices"
	"unicode"
	"unicode/utf8"
)

// span is the code points from lo to hi, both included.
type span struct{ lo, hi rune }

// ranges is a set of code points.
type ranges []span

var (
	everything  = ranges{{0, unicode.MaxRune}}
	digits      = ranges{{'0', '9'}}
	wordLetters = ranges{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}
	terminators = ranges{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}
	whiteSpace  = slices.Concat(ranges{{'\t', '\r'}, {0xFEFF, 0xFEFF}}, terminators, fromTables(unicode.Zs)).merged()
)

func single(r rune) ranges { return ranges{{r, r}} }

func fromTables(tables ...*unicode.RangeTable) (r ranges) {
	add := func(lo, hi, stride rune) {
		if stride == 1 {
			r = append(r, span{lo, hi})
			return
		}
		for c := lo; c <= hi; c += stride {
			r = append(r, span{c, c})
		}
	}
	for _, table := range tables {
		for _, s := range table.R16 {
			add(rune(s.Lo), rune(s.Hi), rune(s.Stride))
		}
		for _, s := range table.R32 {
			add(rune(s.Lo), rune(s.Hi), rune(s.Stride))
		}
	}
	return r
}

// merged returns the set in order, with no spans that touch.
func (r ranges) merged() (out ranges) {
	for _, s := range slices.SortedFunc(slices.Values(r), func(a, b span) int { return cmp.Compare(a.lo, b.lo) }) {
		if last := len(out) - 1; last >= 0 && s.lo <= out[last].hi+1 {
			out[last].hi = max(out[last].hi, s.hi)
		} else {
			out = append(out, s)
		}
	}
	return out
}

func (r ranges) inverted() (out ranges) {
	next := rune(0)
	for _, s := range r.merged() {
		if s.lo > next {
			out = append(out, span{next, s.lo - 1})
		}
		next = s.hi + 1
	}
	if next <= unicode.MaxRune {
		out = append(out, span{next, unicode.MaxRune})
	}
	return out
}

// lastCased is the highest code point that has another case.
var lastCased = rune(unicode.CaseRanges[len(unicode.CaseRanges)-1].Hi)

// foldCost is the work of finding the other cases of one code point.
const foldCost = 10

// folded adds the other cases of each letter.
func (r ranges) folded(spend Spend) ranges {
	out := slices.Clone(r)
	for _, s := range r {
		spend(foldCost * int(max(min(s.hi, lastCased)-s.lo+1, 0)))
		for c := s.lo; c <= min(s.hi, lastCased); c++ {
			for other := unicode.SimpleFold(c); other != c; other = unicode.SimpleFold(other) {
				if other < s.lo || other > s.hi {
					out = append(out, span{other, other})
				}
			}
		}
	}
	return out
}

// class is a set that is quick to test.
type class struct {
	ascii  [2]uint64
	ranges ranges
}

func newClass(r ranges) *class {
	c := &class{ranges: r.merged()}
	for _, s := range c.ranges {
		for b := s.lo; b <= s.hi && b < utf8.RuneSelf; b++ {
			c.ascii[b>>6] |= 1 << (b & 63)
		}
	}
	return c
}

func (c *class) hasASCII(b byte) bool { return c.ascii[b>>6&1]&(1<<(b&63)) != 0 }

func (r ranges) has(c rune) bool {
	lo, hi := 0, len(r)
	for lo < hi {
		switch mid := (lo + hi) / 2; {
		case c < r[mid].lo:
			hi = mid
		case c > r[mid].hi:
			lo = mid + 1
		default:
			return true
		}
	}
	return false
}
