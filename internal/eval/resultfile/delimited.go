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

// sheet is delimited text from its header on.
type sheet struct {
	text      []byte
	above     int
	delimiter rune
}

func (s sheet) reader() *csv.Reader {
	r := csv.NewReader(bytes.NewReader(s.text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = s.delimiter, -1, s.delimiter != '\t'
	return r
}

// findHeader returns the text from the line that rates highest as a header, with the delimiter that splits it so.
func findHeader(text []byte, rate func(names []string) int) (best sheet) {
	most := 0
	for line := 0; line < titleLines && len(text) > 0; line++ {
		for _, delimiter := range ",;\t|" {
			names, _ := sheet{text[:min(len(text), 1<<20)], line, delimiter}.reader().Read()
			if rating := rate(names); rating > most {
				most, best = rating, sheet{text, line, delimiter}
			}
		}
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return best
}

// rate counts the wanted columns, and puts a line that names an id above any that does not.
func (l layout) rate(names []string) int {
	keys, withID := map[string]bool{}, 0
	for _, name := range names {
		if key := fold(name); l.wanted[key] {
			if keys[key] = true; l.ids[key] {
				withID = len(l.wanted)
			}
		}
	}
	return len(keys) + withID
}

func unixLines(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

func (t *table) findSheet(text []byte) (sheet, error) {
	s := findHeader(text, t.rate)
	if s.text == nil {
		first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
		return s, fmt.Errorf("%s has no header with a column %q: it begins %.200q. Name the columns with --column FIELD=NAME", t.path, t.idColumn, first)
	}
	return s, nil
}

func (t *table) readDelimited(text []byte) error {
	text = unixLines(text)
	if s := findHeader(text, ratePromptfoo); s.text != nil {
		if arms := promptfooColumns(s); arms != nil {
			return t.readPromptfooSheet(s, arms)
		}
	}
	s, err := t.findSheet(text)
	if err != nil {
		return err
	}
	var keys []string
	return t.eachRecord(s, func(line int, header, cells []string) error {
		if keys == nil {
			keys = t.readHeader(s.above+1, header)
		}
		return t.add(t.rowOf(line, keys, cells))
	})
}

// eachRecord calls visit with each record below the header. It has as many cells as the header has names.
func (t *table) eachRecord(s sheet, visit func(line int, header, cells []string) error) error {
	t.semicolons = s.delimiter == ';'
	reader := s.reader()
	var header []string
	var width, widthLine int
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if e, ok := errors.AsType[*csv.ParseError](err); ok {
			return t.errorf(s.above+e.StartLine, "cannot be read: %v", e.Err)
		}
		line, _ := reader.FieldPos(0)
		line += s.above
		all := len(cells)
		cells = trimCells(cells)
		switch {
		case len(cells) == 0:
			continue
		case header == nil:
			header = cells
		case len(cells) > len(header) || all < len(header):
			// A cell too many or too few shifts the rest into other columns.
			err = t.errorf(line, "does not have the header's %d cells, but %d", len(header), all)
		case width != 0 && all != width:
			err = t.errorf(line, "has %d cells, and line %d has %d", all, widthLine, width)
		default:
			width, widthLine = all, line
			err = visit(line, header, cells[:len(header)])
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

// readHeader returns the key of each column.
func (t *table) readHeader(line int, names []string) []string {
	keys, first := make([]string, len(names)), map[string]string{}
	for i, name := range names {
		keys[i] = t.column(name)
		if other, taken := first[keys[i]]; taken {
			t.flaw(keys[i], place{path: t.path, line: line}, "has two columns for %s, %q and %q", other, name)
		}
		first[keys[i]] = name
	}
	return keys
}

func (t *table) rowOf(line int, keys, cells []string) row {
	r := row{place{path: t.path, line: line}, map[string]string{}}
	for i, key := range keys {
		if cells[i] != "" && t.wanted[key] {
			r.cells[key] = cells[i]
		}
	}
	return r
}

// refuseSummary keeps a spreadsheet's last row of means from passing for a case.
func (t *table) refuseSummary(idKey string) error {
	last := t.rows[len(t.rows)-1]
	if !t.json && slices.Contains([]string{"total", "totals", "grandtotal", "sum", "mean", "average", "avg"}, fold(strings.TrimSuffix(last.cells[idKey], ":"))) {
		return t.fault(last, idKey, "looks like a summary of the rows above: delete the row, or move it up if it is a case")
	}
	return nil
}
