package resultfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// notation is the decimal mark of a file: "." or ",", or "" if none of its numbers tells.
type notation string

var (
	// ambiguousNumber matches a number such as 1,234, whose one separator may mark decimals or thousands.
	ambiguousNumber = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}%?$`)
	grouped         = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)

	swapMarks = strings.NewReplacer(",", ".", ".", ",")
)

// notation finds the decimal mark from the numbers that can be read in one way only.
func (t *table) notation(keys []string) (notation, error) {
	if t.json {
		return "", nil // A text such as "0,5" must not change what a JSON number means.
	}
	var found notation
	var first int
	for _, r := range t.rows {
		for _, key := range keys {
			cell := r.cells[key]
			if !strings.ContainsAny(cell, ".,") || ambiguousNumber.MatchString(cell) {
				continue
			}
			mark := notation(".")
			if _, err := mark.parse(cell); err != nil {
				mark = ","
				if _, err := mark.parse(cell); err != nil {
					continue
				}
			}
			if found == "" {
				found, first = mark, r.at.line
			} else if mark != found {
				return "", t.fault(r, key, "has the decimal mark %q, and line %d has %q: use one of them throughout", mark, first, found)
			}
		}
	}
	return found, nil
}

// parse returns nil for a cell that says the value is unknown.
func (n notation) parse(cell string) (*float64, error) {
	switch cell = strings.ToLower(strings.TrimSpace(cell)); cell {
	case "", "nan", "null":
		return nil, nil
	case "true":
		return new(1.0), nil
	case "false":
		return new(0.0), nil
	}
	cell, percent := strings.CutSuffix(cell, "%")
	if cell = strings.TrimSpace(cell); n == "," {
		cell = swapMarks.Replace(cell)
	}
	if strings.Contains(cell, ",") && grouped.MatchString(cell) {
		cell = strings.ReplaceAll(cell, ",", "")
	}
	if percent {
		cell += "e-2"
	}
	value, err := strconv.ParseFloat(cell, 64)
	if err != nil || strings.Trim(cell, "0123456789.e+-") != "" { // ParseFloat also takes inf and hexadecimal.
		return nil, errors.New("is not a number, true or false; an unknown value is an empty cell")
	}
	return &value, nil
}

// number is parse for a cell of t.
func (t *table) number(n notation, cell string) (*float64, error) {
	if n == "" && (t.semicolons || strings.Contains(cell, ",")) && ambiguousNumber.MatchString(cell) {
		return nil, fmt.Errorf("could be %s or %s, and no other number in the file tells: write it without a thousands separator, or with a fourth decimal",
			strings.ReplaceAll(cell, ",", "."), strings.NewReplacer(",", "", ".", "").Replace(cell))
	}
	return n.parse(cell)
}
