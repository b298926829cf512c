// Package resultfile reads users' CSV, JSON and YAML files into the ledger's submissions and entries.
//
// Receipts cannot be undone. So a file is read and checked in full before anything is
// sent, and an ambiguous file is refused with the line in question.
package resultfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file. No policy takes more trials.
const (
	maxFileBytes = 256 << 20
	maxRows      = 1_000_000
)

// readText returns a file as UTF-8. The path "-" is standard input.
func readText(path string, limit int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, utf.BOMOverride(transform.Nop)), limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > limit {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, limit>>20)
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s line %d is not UTF-8 text: save the file as UTF-8, and a spreadsheet as CSV UTF-8", path, number)
		}
	}
	return text, nil
}

// table is the wanted columns of one file.
type table struct {
	path string
	// columns gives each field that the file has its name there, and others lists the names left unread.
	columns map[string]string
	others  []string
	rows    []row
	// semicolons is set for a CSV file from a country that writes decimal commas.
	semicolons bool
	json       bool
}

// row holds the cells that are not empty, by field.
type row struct {
	line  int
	cells map[string]string
}

// layout says which columns to read.
type layout struct {
	// fields maps the folded name of a column to the fields that it fills.
	fields map[string][]string
	// idColumn is the column that every file must have.
	idColumn string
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

func readTable(path string, l layout) (*table, error) {
	text, err := readText(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	t := &table{path: path, columns: map[string]string{}}
	start, extension := bytes.TrimSpace(text), strings.ToLower(filepath.Ext(path))
	switch {
	case len(start) == 0:
	case strings.Contains(extension, "json"), extension != ".csv" && (start[0] == '{' || start[0] == '['):
		err = t.readJSON(text, l)
	default:
		err = t.readDelimited(text, l)
	}
	if err == nil && len(t.rows) == 0 {
		err = fmt.Errorf("%s has no cases", path)
	}
	return t, err
}

// column notes a column of the file and returns the fields that it fills.
func (t *table) column(name string, l layout) []string {
	fields := l.fields[fold(name)]
	for _, field := range fields {
		t.columns[field] = name
	}
	if fields == nil && name != "" && len(t.others) < 50 && !slices.Contains(t.others, name) {
		t.others = append(t.others, name)
	}
	return fields
}

func (t *table) add(r row) error {
	if len(t.rows) == maxRows {
		return t.errorf(r.line, "is past the limit of %d cases", maxRows)
	}
	t.rows = append(t.rows, r)
	return nil
}

func (t *table) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s line %d %s", t.path, line, fmt.Sprintf(format, args...))
}

// fault is an error about one cell.
func (t *table) fault(r row, field, format string, args ...any) error {
	return fmt.Errorf("%s line %d, column %q: %.80q %s", t.path, r.line, t.columns[field], r.cells[field], fmt.Sprintf(format, args...))
}
