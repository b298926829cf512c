package records

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Fold prepares a text or a query for Postgres's parser. In the C locale that takes
// all beyond ASCII for a letter without case, and in any it reads "input/output" as one
// path and drops whatever stands between angle brackets. Stored terms depend on Fold.
func Fold(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '/' || r == '<' || r == '>':
			return ' '
		case r <= unicode.MaxASCII:
			return r
		case r == '\u00ad': // A soft hyphen is inside a word.
			return -1
		case unicode.In(r, unicode.L, unicode.N, unicode.M):
			return unicode.ToLower(r)
		}
		return ' '
	}, norm.NFKC.String(strings.ReplaceAll(text, "™", " "))) // NFKC would join "TM" to the word.
}
