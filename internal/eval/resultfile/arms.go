package resultfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
)

// maxArms is the most files or prompts of a comparison.
const maxArms = 101

// ReadArms reads the old results and then each candidate's: from a file each, or all from one file.
// The notes say what a reader of the verdict should know about the files.
func (o Options) ReadArms(paths []string) (arms []*compare.Arm, notes []string, err error) {
	if len(paths) > maxArms {
		return nil, nil, fmt.Errorf("%d candidates are more than the limit of %d", len(paths)-1, maxArms-1)
	}
	r := &armReader{Options: o}
	var sides []*side
	if len(paths) == 1 {
		sides, err = r.readAlone(paths[0])
	} else {
		sides, err = r.readEach(paths)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, s := range sides {
		if err := s.refuseOutOfRange(o.Scale); err != nil {
			return nil, nil, err
		}
		arms = append(arms, &s.Arm)
	}
	if err := refuseMispairing(arms); err != nil {
		return nil, nil, err
	}
	r.noteDoubts(arms)
	return arms, r.notes, nil
}

// side is an arm, and where each of its rows came from.
type side struct {
	compare.Arm
	places []place
	unread []string
}

func (s *side) refuseOutOfRange(scale Scale) error {
	for i, r := range s.Rows {
		switch {
		case r.Score == nil || (*r.Score >= 0 && *r.Score <= 1):
		case scale == Scale{}:
			return fmt.Errorf("%s has the score %g, which is outside 0 to 1: give the range of the scores with --scale LOW..HIGH", s.places[i], *r.Score)
		default:
			return fmt.Errorf("%s has the score %.6g, which is outside --scale %s", s.places[i], scale.worst+*r.Score*(scale.best-scale.worst), &scale)
		}
	}
	return nil
}

// armReader reads the arms of one comparison or import.
type armReader struct {
	Options
	// stated has the values of --set by field, and is nil unless the arms are for the ledger.
	stated map[string]string

	columns map[string]string
	// found has the fields of --column that some file had.
	found map[string]bool
	notes []string
}

func (r *armReader) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

func (r *armReader) open(path string) (*table, error) {
	t, err := readTable(path, r.layout())
	if err == nil {
		err = t.filter(r.Where)
	}
	for _, note := range t.notes {
		r.note("%s", note)
	}
	return t, err
}

// readAlone reads a file that holds the old arm and its candidates.
func (r *armReader) readAlone(path string) ([]*side, error) {
	t, err := r.open(path)
	if err != nil {
		return nil, err
	}
	if t.holdsPairs(r.Columns) {
		records, err := Source{Options: r.Options}.pairRecords(t)
		if err != nil {
			return nil, err
		}
		return sidesOfPairs(path, records), nil
	}
	arms := t.split()
	switch {
	case len(arms) == 1:
		return nil, fmt.Errorf("%s holds the results of one prompt or model: give the old file and the new one. "+
			"If it has a column for each side, name them with --column baseline_utility=OLD --column candidate_utility=NEW", path)
	case len(arms) > maxArms:
		return nil, choosePrompts(arms, fmt.Sprint("at most ", maxArms))
	}
	return r.readPrompts(arms)
}

func (r *armReader) readPrompts(arms []*table) ([]*side, error) {
	return r.readSides(len(arms), func(i int) (*table, string, error) {
		cells := arms[i].rows[0].cells
		return arms[i], fmt.Sprintf("prompt %s: %.80s", cells[toolKey+promptNumber], cells[toolKey+promptLabel]), nil
	})
}

func (r *armReader) readEach(paths []string) ([]*side, error) {
	if i := slices.Index(paths, "-"); i >= 0 && slices.Contains(paths[i+1:], "-") {
		return nil, errors.New("only one file can be standard input")
	}
	return r.readSides(len(paths), func(i int) (*table, string, error) {
		t, err := r.open(paths[i])
		if err != nil {
			return nil, "", err
		}
		if arms := t.split(); len(arms) > 1 {
			return nil, "", choosePrompts(arms, "one")
		}
		if scores := r.Metric + r.Columns[fieldScore]; t.format == "" && paths[0] == paths[1] && strings.Contains(scores, ",") {
			return nil, "", fmt.Errorf("%q would give both sides the first of those columns: give %s once, with --column baseline_utility=OLD --column candidate_utility=NEW", scores, paths[0])
		}
		return t, paths[i], nil
	})
}

// readSides holds one table at a time.
func (r *armReader) readSides(count int, open func(i int) (t *table, name string, err error)) (sides []*side, err error) {
	if r.columns, err = byField("--column", r.Columns, armFields); err != nil {
		return nil, err
	}
	if r.columns[fieldScore] != "" && r.Metric != "" {
		return nil, errors.New("--metric and --column both name the score: give one of them")
	}
	r.found = map[string]bool{}
	var t *table
	for i := range count {
		s := &side{}
		if t, s.Name, err = open(i); err != nil {
			return nil, err
		}
		// The ledger has no use for the baseline's cost.
		if err := r.read(t, s, r.stated == nil || i > 0); err != nil {
			return nil, err
		}
		sides = append(sides, s)
	}
	for _, field := range slices.Sorted(maps.Keys(r.columns)) {
		if !r.found[field] && r.columns[field] != noColumn {
			return nil, t.noSuchColumn(r.columns[field], field)
		}
	}
	return sides, nil
}

// refuseMispairing refuses a candidate most of whose inputs the old arm has under other ids, as when ids are line numbers.
func refuseMispairing(arms []*compare.Arm) error {
	type placed struct{ id, input string }
	inputs, same := map[string]bool{}, map[placed]bool{}
	for _, row := range arms[0].Rows {
		if row.Input != "" && !strings.HasSuffix(row.Input, ellipsis) {
			inputs[row.Input], same[placed{row.ID, row.Input}], same[placed{id: row.ID}] = true, true, true
		}
	}
	for _, arm := range arms[1:] {
		moved := 0
		for _, row := range arm.Rows {
			if inputs[row.Input] && same[placed{id: row.ID}] && !same[placed{row.ID, row.Input}] {
				moved++
			}
		}
		if moved > len(arm.Rows)/2 {
			return fmt.Errorf("%d rows of %s have an input that %s has under another id: pair the cases by a column that names them, with --column id=NAME", moved, arm.Name, arms[0].Name)
		}
	}
	return nil
}

// noteDoubts points out what may make a pairing unsound, and cannot be known from the files.
func (r *armReader) noteDoubts(arms []*compare.Arm) {
	inputs, varies := make(map[string]string, len(arms[0].Rows)), map[string]bool{}
	for _, row := range arms[0].Rows {
		if row.Input != "" && !strings.HasSuffix(row.Input, ellipsis) {
			other := inputs[row.ID]
			if inputs[row.ID] = max(other, row.Input); other != "" && other != row.Input {
				varies[row.ID] = true
			}
		}
	}
	distinct := make(map[string]bool, len(inputs))
	for _, input := range inputs {
		distinct[input] = true
	}
	if len(distinct) > 1 && len(distinct) <= len(inputs)/2 {
		r.note("The %d cases have only %d different inputs. If they are repeats, the verdict is too sure of itself: name the task with --column id=NAME.", len(inputs), len(distinct))
	}
	for _, arm := range arms[1:] {
		changed := map[string]bool{}
		for _, row := range arm.Rows {
			if old := inputs[row.ID]; old != "" && row.Input != "" && old != row.Input && !varies[row.ID] {
				changed[row.ID] = true
			}
		}
		if len(changed) > 0 {
			r.note("The input differs in %d of the cases of %s. Check that an id means the same case in both.", len(changed), arm.Name)
		}
		if arm.Metric != arms[0].Metric && cmp.Or(r.Metric, r.columns[fieldScore]) == "" {
			r.note("The score is %q in %s and %q in %s.", arms[0].Metric, arms[0].Name, arm.Metric, arm.Name)
		}
	}
}
