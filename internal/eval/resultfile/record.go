package resultfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/ledger"
)

// record is a row whose cells have been understood.
type record struct {
	at      place
	texts   map[string]string
	numbers map[string]*float64
	stated  []string
}

func (r record) gaps(fields ...string) (gaps []gap) {
	for _, field := range fields {
		if n := r.numbers[field]; n == nil {
			gaps = append(gaps, gap{r.at, field + " is missing"})
		} else if strings.HasSuffix(field, utility) && !ledger.IsUtility(*n) {
			gaps = append(gaps, gap{r.at, field + " is outside 0 to 1"})
		}
	}
	return gaps
}

// read returns the wanted fields of a file. Flags may name any of the known ones.
func (s Source) read(path string, known, wanted []string) (*table, []record, error) {
	columns, err := byField("--column", s.Columns, known)
	if err != nil {
		return nil, nil, err
	}
	set, err := byField("--set", s.Set, known[1:])
	if err != nil {
		return nil, nil, err
	}
	l := layout{fields: map[string][]string{}, idColumn: cmp.Or(columns[caseID], caseID)}
	for _, field := range wanted {
		name := fold(cmp.Or(columns[field], field))
		l.fields[name] = append(l.fields[name], field)
	}
	t, err := readTable(path, l)
	if err != nil {
		return nil, nil, err
	}
	for _, field := range wanted {
		if t.columns[field] == "" && (field == caseID || columns[field] != "") {
			return nil, nil, fmt.Errorf("%s has no column %q; its others are %q. Name the right one with --column %s=NAME",
				path, cmp.Or(columns[field], field), t.others, field)
		}
	}
	records, err := t.records(wanted, set)
	return t, records, err
}

// byField checks the fields that a flag names. In a file of pairs, cost and latency can only be the candidate's.
func byField(flag string, given map[string]string, known []string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		field := name
		if (name == cost || name == latency) && !slices.Contains(known, name) {
			field = "candidate_" + name
		}
		if !slices.Contains(known, field) {
			return nil, fmt.Errorf("%s %s: the fields here are %s", flag, name, strings.Join(known, ", "))
		}
		values[field] = given[name]
	}
	return values, nil
}

func (t *table) records(fields []string, set map[string]string) ([]record, error) {
	mark, err := t.notation()
	if err != nil {
		return nil, err
	}
	records, lines := make([]record, len(t.rows)), make(map[string]int, len(t.rows))
	for i, row := range t.rows {
		r := record{at: place{t.path, row.line}, texts: map[string]string{}, numbers: map[string]*float64{}}
		for _, field := range fields {
			known, err := r.fill(t, mark, field, row.cells[field])
			if err != nil {
				return nil, t.fault(row, field, "%v", err)
			}
			if value, stated := set[field]; stated && !known {
				if known, err = r.fill(&table{}, "", field, value); err != nil || !known {
					return nil, fmt.Errorf("--set %s: %q %w", field, value, cmp.Or(err, errors.New("states no value")))
				}
				r.stated = append(r.stated, field+"="+value)
			}
		}
		id := r.texts[caseID]
		if first := lines[id]; first != 0 {
			return nil, t.fault(row, caseID, "repeats the case of line %d", first)
		}
		records[i], lines[id] = r, row.line
	}
	return records, nil
}

// fill sets a field from a cell of t, and reports whether that gave it a value.
func (r *record) fill(t *table, mark notation, field, cell string) (bool, error) {
	if slices.Contains(measurements, field) {
		n, err := t.number(mark, cell)
		if r.numbers[field] = n; n != nil && *n < 0 && !strings.HasSuffix(field, utility) {
			err = errors.New("is negative")
		}
		return n != nil, err
	}
	limit := ledger.MaxIDBytes
	if field == "detail" || field == "evidence_ref" {
		limit = ledger.MaxReferenceBytes
	}
	switch blank := strings.TrimSpace(cell) == ""; {
	case blank && field == caseID:
		return false, errors.New("is blank, and a case needs an id")
	case field != caseID && (blank || strings.EqualFold(cell, "null") || strings.EqualFold(cell, "nan")):
		return false, nil
	case len(cell) > limit:
		return false, fmt.Errorf("is %d bytes, and the limit is %d", len(cell), limit)
	case strings.ContainsRune(cell, 0):
		return false, errors.New("holds a NUL")
	}
	if allowed := choices[field]; allowed != nil {
		i := slices.IndexFunc(allowed, func(choice string) bool { return fold(choice) == fold(cell) })
		if i < 0 {
			return false, fmt.Errorf("is not one of %s", strings.Join(allowed, ", "))
		}
		cell = allowed[i]
	}
	r.texts[field] = cell
	return true, nil
}
