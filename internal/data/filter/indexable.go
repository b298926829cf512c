package filter

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// maxDigits keeps a number well inside Postgres's numeric.
const maxDigits = 1000

// Indexable refuses valid JSON that jsonb cannot hold.
func Indexable(at string, value []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value))
	for {
		t, err := decoder.ReadToken()
		var fault string
		switch {
		case err != nil:
			return nil // The end.
		case t.Kind() == '"' && strings.ContainsRune(t.String(), 0):
			fault = "must not hold a NUL"
		case t.Kind() == '0' && !fitsNumeric(t.String()):
			fault = "must have at most 1,000 digits and an exponent within ±1,000"
		default:
			continue
		}
		return problem.Invalid(op.Location(append([]string{at}, slices.Collect(decoder.StackPointer().Tokens())...)), "%s", fault)
	}
}

func fitsNumeric(number string) bool {
	_, exponent, scaled := strings.Cut(strings.ToLower(number), "e")
	n, err := strconv.Atoi(exponent)
	return len(number) <= maxDigits && (!scaled || (err == nil && -maxDigits <= n && n <= maxDigits))
}
