package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs"
)

const timelineRows = 200

// timeline is some of a run's steps, drawn to one scale.
type timeline struct {
	// Worker is the times at which a worker held the run. Only an attempt that failed has a row too.
	Worker []bar
	Rows   []timelineRow
	// Ticks label the left edge, the middle and the right edge.
	Ticks [3]string
	// First and Last are the places that are shown. Earlier and Later are where the other pages begin, or 0.
	First, Last, Earlier, Later int
}

type timelineRow struct {
	runs.RunStep
	Bars []bar
	// AfterUndone is set if an earlier step was undone, so that a retry cannot begin here.
	AfterUndone bool
}

// bar has its place and its width as percentages, for an SVG's attributes.
type bar struct{ X, Width, Status string }

func newTimeline(run runs.Run, page op.Page[runs.RunStep]) (t timeline) {
	steps := page.Items
	if len(steps) == 0 {
		return t
	}
	if t.First, t.Last = steps[0].Place, steps[len(steps)-1].Place; t.First > 1 {
		t.Earlier = max(t.First-timelineRows, 1)
	}
	if page.NextCursor != nil {
		t.Later = t.Last + 1
	}
	now := time.Now()
	left, right := steps[0].StartedAt, steps[0].StartedAt
	for _, s := range steps {
		left = slices.MinFunc([]time.Time{left, s.StartedAt}, time.Time.Compare)
		// An attempt may outlast the steps of this page by far.
		if s.Kind != "attempt" || t.Later == 0 {
			right = slices.MaxFunc([]time.Time{right, *cmp.Or(s.EndedAt, &now)}, time.Time.Compare)
		}
	}
	length := max(right.Sub(left), time.Millisecond)
	for i := range t.Ticks {
		t.Ticks[i] = span(left.Sub(run.StartAt) + length*time.Duration(i)/2)
	}
	draw := func(start, end time.Time, status string) bar {
		const least = 0.5
		x := min(100*float64(start.Sub(left))/float64(length), 100-least)
		return bar{fmt.Sprintf("%.2f%%", x), fmt.Sprintf("%.2f%%", min(max(100*float64(end.Sub(start))/float64(length), least), 100-x)), status}
	}
	undone := firstUndone(steps)
	for _, s := range steps {
		row, whole := timelineRow{RunStep: s, AfterUndone: undone != nil && cmp.Or(s.EndedAt, &now).After(*undone)}, draw(s.StartedAt, *cmp.Or(s.EndedAt, &now), s.Status)
		switch {
		case s.Carried:
		case s.Kind == "attempt":
			if t.Worker, row.Bars = append(t.Worker, whole), []bar{whole}; s.Status != runs.Failed {
				continue
			}
		case s.Kind != "step" && s.Status == runs.Succeeded && s.ChildID == "":
			whole.Status = "waited"
			fallthrough
		case s.Tries == nil:
			row.Bars = []bar{whole}
		}
		for _, try := range s.Tries {
			row.Bars = append(row.Bars, draw(try.StartedAt, try.EndedAt, map[bool]string{true: runs.Succeeded, false: runs.Failed}[try.Error == ""]))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// firstUndone is when the earliest step that was later undone ended, or nil.
func firstUndone(steps []runs.RunStep) *time.Time {
	for _, s := range steps {
		if slices.ContainsFunc(steps, func(undo runs.RunStep) bool { return undo.Status == runs.Succeeded && undo.Key == "undo:"+s.Key }) {
			return s.EndedAt
		}
	}
	return nil
}

// HasChildren reports whether any row is a wait for other runs.
func (t timeline) HasChildren() bool {
	return slices.ContainsFunc(t.Rows, func(r timelineRow) bool { return r.Kind == "child" || r.Kind == "children" })
}
