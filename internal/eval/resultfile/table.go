package resultfile

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// format is the tool that wrote a file, or "" for plain rows.
type format string

const (
	inspect   format = "Inspect"
	promptfoo format = "promptfoo"
	lmEval    format = "lm-eval"
	sweBench  format = "SWE-bench"
)

// table is the wanted columns of one file. A column's key is its folded name or dotted path.
// What the reader of a tool's format works out for a row has a key that begins with toolKey.
type table struct {
	layout
	path   string
	format format
	rows   []row
	// columns gives each key that the file has its name there, and names lists all the file's columns.
	columns map[string]string
	names   []string
	// flaws holds, by key, why a column cannot give a field its value. That matters only if it is used.
	flaws map[string]func(field string) error
	used  map[string]bool
	notes []string
	// semicolons is set for a CSV file from a country that writes decimal commas.
	semicolons bool
	json       bool
	// keys remembers the folded form of each name.
	keys map[string]string
}

const (
	toolKey   = "@"
	metricKey = toolKey + "metric:"
)

func newTable(path string, l layout) *table {
	return &table{
		layout: l, path: path, columns: map[string]string{}, keys: map[string]string{},
		flaws: map[string]func(string) error{}, used: map[string]bool{},
	}
}

// row holds the cells that are not empty, by key.
type row struct {
	at    place
	cells map[string]string
}

// place is where a row is. In a file whose lines tell nothing it has the case's id instead.
type place struct {
	path string
	line int
	id   string
}

func (p place) String() string {
	if p.line == 0 {
		return fmt.Sprintf("%s case %.80q", p.path, p.id)
	}
	return fmt.Sprintf("%s line %d", p.path, p.line)
}

// layout says which columns to read.
type layout struct {
	// wanted has their keys, parents the paths that lead to those, and ids the keys that may hold a case's id.
	wanted, parents, ids map[string]bool
	// flagged says that a flag names a column. A tool's rows are searched for the wanted ones only then.
	flagged bool
	// idColumn is the name that an error gives for the column of ids.
	idColumn string
}

func newLayout(idColumn string, ids, others []string) layout {
	l := layout{wanted: map[string]bool{}, parents: map[string]bool{}, ids: map[string]bool{}, idColumn: idColumn}
	for _, name := range ids {
		l.ids[fold(name)] = true
	}
	for _, name := range slices.Concat(ids, others) {
		key := fold(name)
		l.wanted[key] = true
		for i, c := range key {
			if c == '.' {
				l.parents[key[:i]] = true
			}
		}
	}
	return l
}

// fold makes "Case ID", "case-id" and "caseId" one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// column notes a column of the file and returns its key.
func (t *table) column(name string) string {
	key, known := t.keys[name]
	if known {
		return key
	}
	if key = fold(name); len(t.keys) < 10_000 {
		t.keys[name] = key
	}
	if t.wanted[key] && t.columns[key] == "" {
		t.columns[key] = name
	}
	if name != "" && len(t.names) < 60 {
		t.names = append(t.names, name)
	}
	return key
}

// flaw records the first reason why a column cannot be used. The format's first argument is the field that it would fill.
func (t *table) flaw(key string, at place, format string, args ...any) {
	if t.flaws[key] == nil {
		t.flaws[key] = func(field string) error {
			return fmt.Errorf("%s %s", at, fmt.Sprintf(format, append([]any{field}, args...)...))
		}
	}
}

// use takes a column for a field that needs one value in each row.
func (t *table) use(key, field string) error {
	if t.used[key] = true; key != "" && t.flaws[key] != nil {
		return t.flaws[key](field)
	}
	return nil
}

// unread lists the columns of a file of plain rows that fill no field.
func (t *table) unread() (names []string) {
	for _, name := range t.names {
		if key := fold(name); t.format == "" && !t.used[key] && !t.parents[key] {
			names = append(names, name)
		}
	}
	return names
}

// set gives a row a value that the reader of a tool's format has worked out.
func (t *table) set(r row, name, value string) {
	if value == "" {
		return
	}
	key := toolKey + name
	if r.cells[key] = value; t.columns[key] == "" {
		t.columns[key] = strings.TrimPrefix(name, metricKey[len(toolKey):])
	}
}

func (t *table) setMetric(r row, name, value string) { t.set(r, metricKey[len(toolKey):]+name, value) }

func (t *table) add(r row) error {
	if len(t.rows) == maxRows {
		return fmt.Errorf("%s is past the limit of %d rows", r.at, maxRows)
	}
	t.rows = append(t.rows, r)
	return nil
}

func (t *table) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s line %d %s", t.path, line, fmt.Sprintf(format, args...))
}

// fault is an error about one cell.
func (t *table) fault(r row, key, format string, args ...any) error {
	return fmt.Errorf("%s, column %q: %.80q %s", r.at, t.columns[key], r.cells[key], fmt.Sprintf(format, args...))
}

// values returns the different values of a column, sorted.
func (t *table) values(key string) []string {
	values := make([]string, len(t.rows))
	for i, r := range t.rows {
		values[i] = r.cells[key]
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// listChoices writes a line for each way to settle a question.
func listChoices(flag string, values []string) string {
	var list strings.Builder
	for _, value := range values[:min(len(values), 20)] {
		if strings.ContainsFunc(value, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:/", r)
		}) {
			value = fmt.Sprintf("%.120q", value)
		}
		fmt.Fprintf(&list, "\n  %s%.130s", flag, value)
	}
	if len(values) > 20 {
		fmt.Fprintf(&list, "\n  and %d more", len(values)-20)
	}
	return list.String()
}
