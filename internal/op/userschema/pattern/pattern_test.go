package pattern

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func free(int) {}

func match(t *testing.T, p *Pattern, text string) (matched bool, work int) {
	t.Helper()
	matched, err := NewMatcher(func(units int) { work += units }).Match(p, []byte(text))
	if err != nil {
		t.Fatalf("%s on %.50q: %v", p, text, err)
	}
	return matched, work
}

func mustCompile(t *testing.T, source string) *Pattern {
	t.Helper()
	p, err := Compile(source, free)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return p
}

func TestPatternsOfECMA262(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		source  string
		yes, no []string
	}{
		{`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, []string{"1.50", "-.5", "7"}, []string{"", "-", ".", "1e3"}},
		{`^(?=.{1,253}\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(?:\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\.?$`,
			[]string{"example.com", "a."}, []string{"-a.com", "a..b", strings.Repeat("a.", 130)}},
		{`^(\p{Extended_Pictographic}|\p{Emoji_Component})+$`, []string{"👍🏽", "🇫🇷"}, []string{"a", ""}},
		{`^[\u0061-\u007a]+$`, []string{"az"}, []string{"A", "a\n"}},
		{`^\S{1,2000}$`, []string{strings.Repeat("é", 2000)}, []string{strings.Repeat("a", 2001), "a\u00a0", "\v"}},
		{`^\uD83D\uDE00\u{1F600}\cJ\0\x41[\b]$`, []string{"😀😀\n\x00A\b"}, []string{"😀"}},
		{`(?<=\$\d*)5(?<!15)`, []string{"$25"}, []string{"25", "$15"}},
		{`^(["'])(?<word>\w+)\1\k<word>$`, []string{`"ab"ab`}, []string{`"ab'ab`, `"ab"a`}},
		{`^(?:(a)|b)*\1$`, []string{"aa", "ab"}, []string{"aba", "a"}},
		{`^(?=(a+?))\1b`, []string{"ab"}, []string{"aab"}},
		{`(?<=\1(ab))c`, []string{"ababc"}, []string{"abc"}},
		{`^(?=(?:a*)*$)`, []string{"", "aaa"}, []string{"ab"}},
		{`^(?=.)[^][\w-.]\_{a}[]?$`, []string{"a-_{a}"}, []string{"\n-_{a}", "a _{a}"}},
		{`^(?=.)(?i:é[^k])\p{Script=Greek}\P{Letter}$`, []string{"Éxπ1"}, []string{"éKπ1", "éxp1", "éxππ"}},
		{`(?=)(?m:^b$)(?s:.)`, []string{"a\rb\n"}, []string{"ab\n", "b"}},
	} {
		p := mustCompile(t, c.source)
		for want, texts := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range texts {
				if got, _ := match(t, p, text); got != want {
					t.Errorf("%s on %.50q: got %v", c.source, text, got)
				}
			}
		}
	}
}

func TestBadPatternsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for source, cause := range map[string]string{
		`(`: "has no )", `a)`: "has no (", `[a`: "has no ]", `*a`: "nothing to repeat", `a**`: "nothing to repeat", `(?<=a)+`: "nothing to repeat",
		`a{2,1}`: "out of order", `[b-a]`: "out of order", `a\`: "ends with", `a\Z`: `\Z is no escape`, `\u12`: "hexadecimal", `\u{110000}`: "hexadecimal",
		`\p{Nothing}`: "no Unicode property", `\k<a>`: "no group is named", `(?<1!>a)`: "identifier", `(?>a)`: "no kind of group",
		strings.Repeat("(?=", 5000): "nested more than",
	} {
		if err := Validate(source, free); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.20s: got %v, want %q", source, err, cause)
		}
	}
}

func TestPatternsOfRE2KeepTheirMeaning(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	some := func(most int, parts ...string) string {
		var text strings.Builder
		for range random.IntN(most + 1) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		return text.String()
	}
	var source func(depth int) string
	source = func(depth int) string {
		group := "a"
		if depth > 0 {
			group = "(" + some(1, "?:", "?i:", "?m:", "?s:", "?P<n>") + source(depth-1) + ")"
		}
		return some(6, group, group, group, "a", "b", "k", "é", ".", "[ab]", "[^a]", `\s`, `\pL`, "[[:upper:]]", `\Q.\E`,
			"^", "$", `\A`, `\z`, `\b`, `\B`, "|", "*", "*", "+", "?", "*?", "{2}", "{0,2}", "{2,}")
	}
	compared := 0
	for range 8000 {
		source := source(2)
		reference, err := regexp.Compile(source)
		if err != nil {
			continue
		}
		p := mustCompile(t, source)
		for range 15 {
			text := some(7, "a", "a", "b", "A", "\u212a", "É", "é", ".", " ", "\n", "\r", "\u00a0")
			if got, _ := match(t, p, text); got != reference.MatchString(text) {
				t.Fatalf("%s on %q: got %v", source, text, got)
			}
			compared++
		}
	}
	if compared < 20_000 {
		t.Errorf("only %d matches were compared", compared)
	}
}

func TestMatchingIsLinearOutsideLookarounds(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("a", 20_000) + "!"
	for _, source := range []string{`^(a+)+$`, `(a|aa)*b`, `a*a*a*b`, `(a*)*b`, `^(?=a)(\w+\s?)*$`, `(?:a{1,3}){1,3}b`} {
		if matched, work := match(t, mustCompile(t, source), text); matched || work > 150*len(text) {
			t.Errorf("%s: got %v for %d units", source, matched, work)
		}
	}
}
