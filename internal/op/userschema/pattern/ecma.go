package pattern

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNesting bounds the parser's recursion, and the matcher's.
const maxNesting = 200

// parser reads ECMA-262 as with the u flag. A schema does not carry its patterns' flags, so
// it also takes what is valid only without that flag, such as \_ and a brace that stands for itself.
type parser struct {
	rest  string
	spend Spend
	// err is the first error. Setting it empties rest, which ends every loop.
	err error

	groups, allGroups int
	names             map[string][]int
	references        []*node
	depth             int
	flags             flags
}

type flags struct{ ignoreCase, multiline, dotAll bool }

func parseECMA(source string, spend Spend) (tree, error) {
	// Whether \2 is a backreference depends on the groups that follow it, so a first pass counts them.
	first := parser{rest: source, spend: spend, allGroups: math.MaxInt32, names: map[string][]int{}}
	first.disjunction()
	p := parser{rest: source, spend: spend, allGroups: first.groups, names: map[string][]int{}}
	t := tree{root: p.disjunction(), names: p.names}
	if p.rest != "" {
		p.fail("a ) has no (")
	}
	for _, reference := range p.references {
		if t.groups = p.groups; reference.name != "" && p.names[reference.name] == nil {
			p.fail("no group is named %q", reference.name)
		}
	}
	return t, p.err
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
	p.rest = ""
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *parser) next() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return r
}

func (p *parser) disjunction() *node {
	n := &node{kind: choice}
	for more := true; more; more = p.take("|") {
		terms := &node{kind: sequence}
		for p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')' {
			terms.subs = append(terms.subs, p.term())
		}
		n.subs = append(n.subs, terms)
	}
	return n
}

func (p *parser) term() *node {
	if _, _, ok := p.quantifier(); ok {
		p.fail("a quantifier has nothing to repeat")
		return &node{}
	}
	firstGroup := p.groups + 1
	atom := p.atom()
	if atom.kind == anchor || atom.behind {
		return atom
	}
	least, most, ok := p.quantifier()
	if !ok {
		return atom
	}
	if most != unbounded && most < least {
		p.fail("the numbers in {%d,%d} are out of order", least, most)
	}
	return &node{kind: repeat, subs: []*node{atom}, min: least, max: most, lazy: p.take("?"), firstGroup: firstGroup, endGroup: p.groups + 1}
}

func (p *parser) quantifier() (least, most int, ok bool) {
	start := p.rest
	switch {
	case p.take("*"):
		return 0, unbounded, true
	case p.take("+"):
		return 1, unbounded, true
	case p.take("?"):
		return 0, 1, true
	case p.take("{"):
		least, ok = p.number()
		if most = least; p.take(",") {
			var bounded bool
			if most, bounded = p.number(); !bounded {
				most = unbounded
			}
		}
		if ok && p.take("}") {
			return least, most, true
		}
	}
	p.rest = start
	return 0, 0, false
}

// number reads decimal digits. No text is as long as the value at which it saturates.
func (p *parser) number() (int, bool) {
	after := strings.TrimLeft(p.rest, "0123456789")
	n, err := strconv.ParseInt(p.rest[:len(p.rest)-len(after)], 10, 32)
	p.rest = after
	return int(n), !errors.Is(err, strconv.ErrSyntax)
}

func (p *parser) atom() *node {
	switch r := p.next(); {
	case r == '^' && p.flags.multiline:
		return &node{kind: anchor, assertion: afterTerminator}
	case r == '^':
		return &node{kind: anchor, assertion: textStart}
	case r == '$' && p.flags.multiline:
		return &node{kind: anchor, assertion: beforeTerminator}
	case r == '$':
		return &node{kind: anchor, assertion: textEnd}
	case r == '.' && p.flags.dotAll:
		return oneOf(everything)
	case r == '.':
		return oneOf(terminators.inverted())
	case r == '(':
		return p.group()
	case r == '[':
		return p.class()
	case r == '\\':
		return p.atomEscape()
	default:
		return oneOf(p.cased(single(r)))
	}
}

func (p *parser) cased(r ranges) ranges {
	if p.flags.ignoreCase {
		return r.folded(p.spend)
	}
	return r
}

func (p *parser) group() *node {
	outer := p.flags
	n := &node{kind: lookaround}
	switch {
	case p.take("?="):
	case p.take("?!"):
		n.negated = true
	case p.take("?<="):
		n.behind = true
	case p.take("?<!"):
		n.behind, n.negated = true, true
	case p.take("?<"):
		p.groups++
		name := p.groupName()
		n.kind, n.group, p.names[name] = capture, p.groups, append(p.names[name], p.groups)
	case p.take("?"):
		n.kind = sequence
		p.modifiers()
	default:
		p.groups++
		n.kind, n.group = capture, p.groups
	}
	if p.depth++; p.depth > maxNesting {
		p.fail("groups are nested more than %d deep", maxNesting)
	}
	n.subs = []*node{p.disjunction()}
	if !p.take(")") {
		p.fail("a ( has no )")
	}
	p.depth--
	p.flags = outer
	return n
}

func (p *parser) groupName() string {
	name, rest, closed := strings.Cut(p.rest, ">")
	p.rest = rest
	valid := closed && name != ""
	for i, r := range name {
		valid = valid && (r == '$' || r == '_' || unicode.In(r, unicode.L, unicode.Nl) || i > 0 && unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc, unicode.Pc))
	}
	if !valid {
		p.fail("a group's name must be an identifier between < and >")
	}
	return name
}

// modifiers reads what stands between (? and the colon, as in (?i-s:x).
func (p *parser) modifiers() {
	for on := true; !p.take(":"); {
		switch r := p.next(); {
		case r == 'i':
			p.flags.ignoreCase = on
		case r == 'm':
			p.flags.multiline = on
		case r == 's':
			p.flags.dotAll = on
		case r == '-' && on:
			on = false
		default:
			p.fail("(? begins no kind of group that ECMA-262 has")
			return
		}
	}
}

func (p *parser) class() *node {
	negated := p.take("^")
	var set ranges
	for !p.take("]") {
		if p.rest == "" {
			p.fail("a [ has no ]")
			break
		}
		from, isChar := p.classAtom()
		if len(p.rest) < 2 || p.rest[0] != '-' || p.rest[1] == ']' {
			set = append(set, from...)
			continue
		}
		p.next()
		switch to, toIsChar := p.classAtom(); {
		case !isChar || !toIsChar: // As in [\w-.], where the hyphen stands for itself.
			set = append(append(append(set, from...), to...), span{'-', '-'})
		case to[0].lo < from[0].lo:
			p.fail("the range %c-%c is out of order", from[0].lo, to[0].lo)
		default:
			set = append(set, span{from[0].lo, to[0].lo})
		}
	}
	if set = p.cased(set); negated {
		set = set.inverted()
	}
	return oneOf(set)
}

func (p *parser) classAtom() (set ranges, isChar bool) {
	if p.take(`\b`) {
		return single('\b'), true
	}
	if !p.take(`\`) {
		return single(p.next()), true
	}
	if set, ok := p.classEscape(); ok {
		return set, false
	}
	return single(p.characterEscape()), true
}
