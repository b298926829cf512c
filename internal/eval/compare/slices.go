package compare

import (
	"fmt"
	"maps"
	"slices"
)

// Slice is the verdict on the cases that have one value of a field.
type Slice struct {
	Value string `json:"value"`
	Summary
}

const maxSlices = 200

// slices takes a case's value from the old arm, so that a candidate cannot move a case to another slice.
func (o Options) slices(pairs []Pair) (all []Slice, err error) {
	byValue := map[string][]Pair{}
	for _, p := range pairs {
		value := p.Old.slice()
		if value == "" {
			value = p.New.slice()
		}
		if byValue[value] = append(byValue[value], p); len(byValue) > maxSlices {
			return nil, fmt.Errorf("--slice %s: the field has more than %d values", o.Slice, maxSlices)
		}
	}
	o.Delta /= float64(len(byValue))
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		all = append(all, Slice{value, o.summarize(byValue[value])})
	}
	return all, nil
}

func (c *Case) slice() (value string) {
	for _, r := range c.Rows {
		value = max(value, r.Slice)
	}
	return value
}

// WorseSlices returns the slices whose verdict is worse.
func (r *Result) WorseSlices() (worse []Slice) {
	for _, s := range r.Slices {
		if s.Verdict == Worse {
			worse = append(worse, s)
		}
	}
	return worse
}
