package resultfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// titleLines is how far down a file its header may be.
const titleLines = 20

func newCSV(text []byte, delimiter rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	return r
}

// findHeader returns the text from the line that names the most wanted columns,
// the number of lines above it, and the delimiter that splits it so.
func findHeader(text []byte, l layout) (rest []byte, above int, delimiter rune) {
	most := 0
	for line := 0; line < titleLines && len(text) > 0; line++ {
		for _, candidate := range ",;\t|" {
			names, _ := newCSV(text[:min(len(text), 1<<20)], candidate).Read()
			names = slices.DeleteFunc(names, func(name string) bool { return l.fields[fold(name)] == nil })
			if len(names) > most {
				most, rest, above, delimiter = len(names), text, line, candidate
			}
		}
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return rest, above, delimiter
}

func (t *table) readDelimited(text []byte, l layout) error {
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	rest, above, delimiter := findHeader(text, l)
	if rest == nil {
		first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
		return fmt.Errorf("%s has no header with a column %q: it begins %.200q. Name the columns with --column FIELD=NAME", t.path, l.idColumn, first)
	}
	t.semicolons = delimiter == ';'
	reader := newCSV(rest, delimiter)
	var header [][]string
	var width, widthLine int
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return t.refuseSummary()
		}
		if e, ok := errors.AsType[*csv.ParseError](err); ok {
			return t.errorf(above+e.StartLine, "cannot be read: %v", e.Err)
		}
		line, _ := reader.FieldPos(0)
		line += above
		all := len(cells)
		cells = trimCells(cells)
		switch {
		case len(cells) == 0:
			continue
		case header == nil:
			header, err = t.readHeader(line, cells, l)
		case len(cells) > len(header) || all < len(header):
			// A cell too many or too few shifts the rest into other columns.
			err = t.errorf(line, "does not have the header's %d cells, but %d", len(header), all)
		case width != 0 && all != width:
			err = t.errorf(line, "has %d cells, and line %d has %d", all, widthLine, width)
		default:
			width, widthLine = all, line
			err = t.add(rowOf(line, header, cells))
		}
		if err != nil {
			return err
		}
	}
}

// trimCells takes the space from around each cell, and the empty cells from the end.
func trimCells(cells []string) []string {
	end := 0
	for i := range cells {
		if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
			end = i + 1
		}
	}
	return cells[:end]
}

// readHeader returns the fields that each column fills.
func (t *table) readHeader(line int, names []string, l layout) ([][]string, error) {
	header := make([][]string, len(names))
	for i, name := range names {
		for _, field := range l.fields[fold(name)] {
			if first, taken := t.columns[field]; taken {
				return nil, t.errorf(line, "has two columns for %s, %q and %q", field, first, name)
			}
		}
		header[i] = t.column(name, l)
	}
	return header, nil
}

func rowOf(line int, header [][]string, cells []string) row {
	r := row{line, map[string]string{}}
	for i, cell := range cells {
		for _, field := range header[i] {
			if cell != "" {
				r.cells[field] = cell
			}
		}
	}
	return r
}

// refuseSummary keeps a spreadsheet's last row of means from passing for a case.
func (t *table) refuseSummary() error {
	if len(t.rows) == 0 {
		return nil
	}
	last := t.rows[len(t.rows)-1]
	if slices.Contains([]string{"total", "totals", "grandtotal", "sum", "mean", "average", "avg"}, fold(strings.TrimSuffix(last.cells[caseID], ":"))) {
		return t.fault(last, caseID, "looks like a summary of the rows above: delete the row, or move it up if it is a case")
	}
	return nil
}
