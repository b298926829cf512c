package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
)

const listedLosses = 100

func counts(s *compare.Summary) string {
	text := fmt.Sprintf("%d won, %d tied, %d lost", s.Won, s.Tied, s.Lost)
	if s.Missing > 0 {
		text += fmt.Sprintf(", %d missing", s.Missing)
	}
	return text
}

// lostCases lists the largest losses, with the old arm's best answer beside the new one's worst.
func lostCases(pairs []compare.Pair, oldName, newName string) []block {
	var lost []*compare.Pair
	for i := range pairs {
		if p := &pairs[i]; p.Old.Measured > 0 && p.New.Measured > 0 && p.Gain() < 0 {
			lost = append(lost, p)
		}
	}
	if lost == nil {
		return nil
	}
	slices.SortStableFunc(lost, func(a, b *compare.Pair) int { return cmp.Compare(a.Gain(), b.Gain()) })
	t := &table{Columns: []column{
		{"Case", label}, {oldName + " score", numeric}, {newName + " score", numeric},
		{"Input", excerpt}, {oldName + " output", excerpt}, {newName + " output", excerpt},
	}}
	for _, p := range lost[:min(len(lost), listedLosses)] {
		before, after := p.Old.Rows[p.Old.Measured-1], p.New.Rows[0]
		input := cmp.Or(after.Input, before.Input)
		if input == p.ID {
			input = ""
		}
		t.Rows = append(t.Rows, []string{p.ID, number(p.Old.Score), number(p.New.Score), input, before.Output, after.Output})
	}
	t.dropEmptyColumns()
	b := block{Heading: "Lost cases", Table: t, Long: true}
	if b.Text = fmt.Sprintf("The %s score is lower in %s.", strings.ToLower(newName), count(len(lost), "case")); len(lost) > listedLosses {
		b.Text += fmt.Sprintf(" These are the %d largest losses.", listedLosses)
	}
	return []block{b}
}

func (t *table) dropEmptyColumns() {
	for i := len(t.Columns) - 1; i >= 0; i-- {
		if slices.ContainsFunc(t.Rows, func(row []string) bool { return row[i] != "" }) {
			continue
		}
		t.Columns = slices.Delete(t.Columns, i, i+1)
		for j, row := range t.Rows {
			t.Rows[j] = slices.Delete(row, i, i+1)
		}
	}
}

// missingCases lists some of the cases that lack a score, and why.
func missingCases(pairs []compare.Pair) []block {
	t, all := &table{Columns: []column{{"Case", label}, {"Old", excerpt}, {"New", excerpt}}}, 0
	for _, p := range pairs {
		if p.Old.Measured == p.Old.Epochs && p.New.Measured == p.New.Epochs {
			continue
		}
		if all++; all <= 2*listedCases {
			t.Rows = append(t.Rows, []string{p.ID, whyMissing(p.Old), whyMissing(p.New)})
		}
	}
	if all == 0 {
		return nil
	}
	t.dropEmptyColumns()
	b := block{Heading: "Missing scores", Table: t, Long: true}
	if all > len(t.Rows) {
		b.Text = fmt.Sprintf("The first %d of %d cases.", len(t.Rows), all)
	}
	return []block{b}
}

func whyMissing(c compare.Case) string {
	switch {
	case c.Measured == c.Epochs:
		return ""
	case c.Rows == nil:
		return "not in the file"
	case c.Measured == len(c.Rows):
		return fmt.Sprintf("only %d of %d epochs", c.Measured, c.Epochs)
	}
	return cmp.Or(c.Rows[len(c.Rows)-1].Error, "no score")
}
