package resultfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/ledger"
)

// record is a case whose cells have been understood, by the fields of a submission.
type record struct {
	at      place
	texts   map[string]string
	numbers map[string]*float64
	stated  []string
	// trouble says why the case was not measured, and cached that its cost and latency are those of a cache.
	trouble string
	cached  bool
}

func newRecord(at place) record {
	return record{at: at, texts: map[string]string{}, numbers: map[string]*float64{}}
}

func (r record) gaps(fields ...string) (gaps []gap) {
	for _, field := range fields {
		switch n, isUtility := r.numbers[field], strings.HasSuffix(field, utility); {
		case n == nil && r.cached && !isUtility:
			gaps = append(gaps, gap{r.at, field + " is missing, as the answer was cached"})
		case n == nil:
			gaps = append(gaps, gap{r.at, field + " is missing"})
		case isUtility && !ledger.IsUtility(*n):
			gaps = append(gaps, gap{r.at, field + " is outside 0 to 1"})
		}
	}
	return gaps
}

// holdsPairs reports whether each row has both arms' scores.
func (t *table) holdsPairs(columns map[string]string) bool {
	return t.format == "" && (t.first(baselineUtility, candidateUtility) != "" || columns[baselineUtility]+columns[candidateUtility] != "")
}

// pairRecords reads a table whose rows have the fields of a submission.
func (s Source) pairRecords(t *table) ([]record, error) {
	columns, err := byField("--column", s.Columns, slices.Concat(pairFields, []string{fieldError, fieldCached}))
	if err != nil {
		return nil, err
	}
	set, err := byField("--set", s.Set, pairFields[1:])
	if err != nil {
		return nil, err
	}
	if s.Metric+s.Slice != "" {
		return nil, fmt.Errorf("%s has both arms in each row, and --metric and --slice need a file for each", t.path)
	}
	keys, err := t.pairKeys(columns)
	if err != nil {
		return nil, err
	}
	mark, err := t.notation([]string{keys[baselineUtility], keys[candidateUtility], keys[candidateCost], keys[candidateLatency]})
	if err != nil {
		return nil, err
	}
	records, ids := make([]record, len(t.rows)), make([]string, len(t.rows))
	for i, row := range t.rows {
		r := newRecord(row.at)
		if r.cached = isYes(row.cells[keys[fieldCached]]); t.errorOf(row, keys[fieldError], false) != "" && slices.Contains([]string{"", ledger.Complete}, fold(row.cells[keys["status"]])) {
			r.trouble = "the row has an error"
		}
		for _, field := range pairFields {
			if r.trouble != "" && strings.HasSuffix(field, utility) {
				continue
			}
			cell := row.cells[keys[field]]
			if r.cached && (field == candidateCost || field == candidateLatency) {
				cell = ""
			}
			if err := r.fill(t, mark, field, cell); err != nil {
				return nil, t.fault(row, keys[field], "%v", err)
			}
			if strings.HasSuffix(field, utility) {
				r.numbers[field] = s.Scale.apply(r.numbers[field])
			}
			if err := r.state(field, set[field]); err != nil {
				return nil, err
			}
		}
		records[i], ids[i] = r, r.texts[caseID]
	}
	const advice = "Repeats of one task are not independent cases: average its epochs into one row, " +
		"or give each arm a file of its own with a column \"epoch\""
	if taskIDs(ids) != nil && columns[caseID] == "" {
		return nil, t.fault(t.rows[0], keys[caseID], "looks like an epoch of a task. %s. If each is a case, say so with --column case_id=%s", advice, t.columns[keys[caseID]])
	}
	if err = t.refuseRepeats(ids, keys[caseID], advice); err == nil && columns[caseID] == "" {
		err = t.refuseRowIDs(ids, keys[caseID], t.choose(fieldEpoch, ""))
	}
	return records, err
}

// pairKeys returns the key of each field that the file has.
func (t *table) pairKeys(columns map[string]string) (map[string]string, error) {
	id, err := t.chooseID(columns[caseID], "")
	if err != nil {
		return nil, err
	}
	keys := map[string]string{caseID: id}
	for _, field := range slices.Concat(pairFields[1:], []string{fieldError, fieldCached}) {
		named := columns[field]
		if named == noColumn {
			continue
		}
		if keys[field] = t.first(alternatives(cmp.Or(named, field))...); named == "" && usualNames[field] != nil {
			keys[field] = t.choose(field, "")
		}
		if keys[field] == "" && named != "" {
			return nil, t.noSuchColumn(named, field)
		}
		if err := t.use(keys[field], field); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// sidesOfPairs returns the baseline and the candidate.
func sidesOfPairs(path string, records []record) []*side {
	old := &side{Arm: compare.Arm{Name: "the baseline in " + path, Metric: utility}}
	candidate := &side{Arm: compare.Arm{Name: "the candidate in " + path, Metric: utility}}
	for _, r := range records {
		b := compare.Row{ID: r.texts[caseID], Error: r.trouble}
		if status := r.texts["status"]; status != "" && status != ledger.Complete {
			b.Error = "the status is " + status
		}
		c := b
		if b.Error == "" {
			b.Score, c.Score = r.numbers[baselineUtility], r.numbers[candidateUtility]
			c.Cost, c.Latency = r.numbers[candidateCost], r.numbers[candidateLatency]
		}
		old.Rows, candidate.Rows, old.places = append(old.Rows, b), append(candidate.Rows, c), append(old.places, r.at)
	}
	candidate.places = old.places
	return []*side{old, candidate}
}

// state gives a field the value of --set, if there is one and the file gave none.
func (r *record) state(field, value string) error {
	known := func() bool { return r.numbers[field] != nil || r.texts[field] != "" }
	if value == "" || known() {
		return nil
	}
	if err := r.fill(&table{}, "", field, value); err != nil || !known() {
		return fmt.Errorf("--set %s: %q %w", field, value, cmp.Or(err, errors.New("states no value")))
	}
	r.stated = append(r.stated, field+"="+value)
	return nil
}

// fill sets a field from a cell of t, unless that says it is unknown.
func (r *record) fill(t *table, mark notation, field, cell string) (err error) {
	switch {
	case slices.Contains(measurements, field):
		if r.numbers[field], err = t.number(mark, cell); err == nil && !strings.HasSuffix(field, utility) {
			err = checkAmount(r.numbers[field])
		}
		return err
	case field == caseID:
		err = checkID(cell)
	case strings.TrimSpace(cell) == "" || strings.EqualFold(cell, "null") || strings.EqualFold(cell, "nan"):
		return nil
	case field == "detail" || field == "evidence_ref":
		err = checkText(cell, ledger.MaxReferenceBytes)
	case choices[field] != nil:
		i := slices.IndexFunc(choices[field], func(choice string) bool { return fold(choice) == fold(cell) })
		if i < 0 {
			return fmt.Errorf("is not one of %s", strings.Join(choices[field], ", "))
		}
		cell = choices[field][i]
	default:
		err = checkText(cell, ledger.MaxIDBytes)
	}
	r.texts[field] = cell
	return err
}

func checkID(cell string) error {
	if strings.TrimSpace(cell) == "" {
		return errors.New("is blank, and a case needs an id")
	}
	return checkText(cell, ledger.MaxIDBytes)
}

func checkText(cell string, limit int) error {
	switch {
	case len(cell) > limit:
		return fmt.Errorf("is %d bytes, and the limit is %d", len(cell), limit)
	case strings.ContainsRune(cell, 0):
		return errors.New("holds a NUL")
	}
	return nil
}
