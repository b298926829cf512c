package pattern

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// atomEscape reads what follows a backslash outside a class.
func (p *parser) atomEscape() *node {
	switch {
	case p.take("b"):
		return &node{kind: anchor, assertion: wordBoundary}
	case p.take("B"):
		return &node{kind: anchor, assertion: noWordBoundary}
	case p.take("k<"):
		return p.reference(0, p.groupName())
	}
	start := p.rest
	if group, ok := p.number(); ok && start[0] != '0' && group <= p.allGroups {
		return p.reference(group, "")
	}
	p.rest = start
	set, ok := p.classEscape()
	if !ok {
		set = single(p.characterEscape())
	}
	return oneOf(p.cased(set))
}

func (p *parser) reference(group int, name string) *node {
	n := &node{kind: backreference, group: group, name: name, ignoreCase: p.flags.ignoreCase}
	p.references = append(p.references, n)
	return n
}

// classEscape reads an escape that stands for a set, if one is next.
func (p *parser) classEscape() (set ranges, ok bool) {
	if p.rest == "" || !strings.ContainsAny(p.rest[:1], "dDsSwWpP") {
		return nil, false
	}
	letter := p.next()
	switch unicode.ToLower(letter) {
	case 'd':
		set = digits
	case 's':
		set = whiteSpace
	case 'w':
		set = wordLetters
	default:
		opened := p.take("{")
		name, rest, closed := strings.Cut(p.rest, "}")
		p.rest = rest
		if set = property(name); !opened || !closed || set == nil {
			p.fail(`\%c{%s} is no Unicode property that Tenure knows`, letter, name)
		}
	}
	// The set is sorted once or twice, which takes longer than copying it.
	p.spend(8 * rangeCost * len(set))
	if unicode.IsUpper(letter) {
		set = set.inverted()
	}
	return set, true
}

// characterEscape reads an escape that stands for one character.
func (p *parser) characterEscape() rune {
	if p.rest == "" {
		p.fail(`the pattern ends with \`)
		return 0
	}
	r := p.next()
	if i := strings.IndexRune("fnrtv", r); i >= 0 {
		return rune("\f\n\r\t\v"[i])
	}
	switch {
	case r == 'c' && p.rest != "" && isLetter(rune(p.rest[0])):
		return p.next() % 32
	case r == 'x':
		return p.hex(2)
	case r == 'u':
		return p.unicodeEscape()
	case r >= '0' && r <= '7':
		r -= '0'
		for i := 0; i < 2 && r < 32 && p.rest != "" && p.rest[0] >= '0' && p.rest[0] <= '7'; i++ {
			r = r*8 + p.next() - '0'
		}
	case isLetter(r):
		// Without the u flag it would be the letter, but \Z or \h is more likely another dialect's escape.
		p.fail(`\%c is no escape of ECMA-262`, r)
	}
	return r
}

func isLetter(r rune) bool { return r|0x20 >= 'a' && r|0x20 <= 'z' }

func (p *parser) unicodeEscape() rune {
	if p.take("{") {
		r := p.hex(strings.IndexByte(p.rest, '}'))
		p.take("}")
		return r
	}
	r := p.hex(4)
	if second := *p; utf16.IsSurrogate(r) && second.take(`\u`) {
		if pair := utf16.DecodeRune(r, second.hex(4)); pair != unicode.ReplacementChar {
			p.rest = second.rest
			return pair
		}
	}
	return r
}

func (p *parser) hex(length int) rune {
	if length >= 0 && length <= len(p.rest) {
		if n, err := strconv.ParseUint(p.rest[:length], 16, 32); err == nil && n <= unicode.MaxRune {
			p.rest = p.rest[length:]
			return rune(n)
		}
	}
	p.fail(`a \x or \u escape is not followed by a code point in hexadecimal`)
	return 0
}
