package records

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Fold normalizes a text or a query for Postgres's text search parser. In the C locale that parser treats every
// non-ASCII character as a letter with no case. In any locale it reads "input/output" as one path and drops text
// between angle brackets. Stored terms depend on Fold, so changing it needs a reindex.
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
