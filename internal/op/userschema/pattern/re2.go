package pattern

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// parseRE2 reads a pattern as package regexp does.
func parseRE2(source string, spend Spend) (tree, bool) {
	spend(re2Cost(source))
	parsed, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return tree{}, false
	}
	return tree{root: fromRE2(parsed, spend)}, true
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	wideRange   = regexp.MustCompile(`-(?:[^\x00-\x7f]|\\x\{)`)
)

// re2Cost pays in advance for the two things that make syntax.Parse slow, since it cannot be stopped:
// it copies a table for each Unicode class, and folds the case of a range one code point at a time.
func re2Cost(source string) int {
	const tableCost = 40_000
	cost := tableCost * (strings.Count(source, `\p`) + strings.Count(source, `\P`))
	if strings.Contains(source, "(?") && ignoresCase.MatchString(source) {
		cost = 4*cost + foldCost*int(lastCased)*len(wideRange.FindAllStringIndex(source, -1))
	}
	return cost
}

var re2Assertions = map[syntax.Op]assertion{
	syntax.OpBeginText: textStart, syntax.OpEndText: textEnd,
	syntax.OpBeginLine: afterNewline, syntax.OpEndLine: beforeNewline,
	syntax.OpWordBoundary: wordBoundary, syntax.OpNoWordBoundary: noWordBoundary,
}

func fromRE2(re *syntax.Regexp, spend Spend) *node {
	spend(rangeCost * len(re.Rune))
	n := &node{}
	for _, sub := range re.Sub {
		n.subs = append(n.subs, fromRE2(sub, spend))
	}
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture, syntax.OpEmptyMatch:
		n.kind = sequence
	case syntax.OpAlternate:
		n.kind = choice
	case syntax.OpStar:
		n.kind, n.max = repeat, unbounded
	case syntax.OpPlus:
		n.kind, n.min, n.max = repeat, 1, unbounded
	case syntax.OpQuest:
		n.kind, n.max = repeat, 1
	case syntax.OpRepeat:
		n.kind, n.min, n.max = repeat, re.Min, re.Max
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			set := single(r)
			if re.Flags&syntax.FoldCase != 0 {
				set = set.folded(spend)
			}
			n.subs = append(n.subs, oneOf(set))
		}
	case syntax.OpCharClass, syntax.OpNoMatch:
		var set ranges
		for i := 0; i < len(re.Rune); i += 2 {
			set = append(set, span{re.Rune[i], re.Rune[i+1]})
		}
		return oneOf(set)
	case syntax.OpAnyChar:
		return oneOf(everything)
	case syntax.OpAnyCharNotNL:
		return oneOf(single('\n').inverted())
	default:
		n.kind, n.assertion = anchor, re2Assertions[re.Op]
	}
	return n
}
