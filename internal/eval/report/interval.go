package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/eval/compare"
)

// intervals is a picture of one or more ranges of the gain, on one axis.
type intervals struct {
	Rows []interval
	// Tolerated is the loss that --no-worse-than allows, or 0.
	Tolerated float64
	reach     float64
}

type interval struct {
	Name string
	compare.Summary
}

func newIntervals(tolerated float64, rows ...interval) *intervals {
	reach := tolerated
	for _, r := range rows {
		reach = max(reach, math.Abs(r.Lower), math.Abs(r.Upper), math.Abs(r.Gain))
	}
	return &intervals{rows, tolerated, reach * 1.3}
}

// At is where a gain lies, from 0 to 100. No change is in the middle.
func (v *intervals) At(gain float64) float64 { return tenth(50 + 50*gain/v.reach) }

// Floor is where the tolerated loss lies.
func (v *intervals) Floor() float64 { return v.At(-v.Tolerated) }

// Range is the interval in figures.
func (r interval) Range() string {
	return signed(r.Lower, &r.Summary) + " to " + signed(r.Upper, &r.Summary)
}

func (v *intervals) text() string {
	const width = 41
	cell := func(gain float64) int {
		i := int(math.Round(v.At(gain) / 100 * (width - 1)))
		if i == width/2 && gain != 0 { // An end that is close to zero must still show its side.
			i += int(math.Copysign(1, gain))
		}
		return i
	}
	var out strings.Builder
	fmt.Fprintf(&out, "  %-16s%s%16s\n", "< worse", "no change", "better >")
	for _, r := range v.Rows {
		line, low, high := slices.Repeat([]byte{' '}, width), cell(r.Lower), cell(r.Upper)
		for i := low; i <= high; i++ {
			line[i] = '='
		}
		if v.Tolerated > 0 {
			line[cell(-v.Tolerated)] = ':'
		}
		if line[width/2] = '|'; r.Cases > 0 {
			line[cell(r.Gain)] = 'o'
		}
		line[low], line[high] = '[', ']'
		fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  %s  %s  %s", line, r.Range(), oneLine(r.Name)), " "))
	}
	if out.WriteString("  o the change that was seen   [==] where the true change lies"); v.Tolerated > 0 {
		out.WriteString("   : the loss that is tolerated")
	}
	return out.String() + "\n"
}

// decimals is enough to tell the ends of an interval from each other and from zero.
func decimals(s *compare.Summary) int {
	n := 3
	for n < 6 && min((s.Upper-s.Lower)/5, math.Abs(s.Lower), math.Abs(s.Upper)) < math.Pow10(-n)/2 {
		n++
	}
	return n
}

func signed(gain float64, s *compare.Summary) string { return fmt.Sprintf("%+.*f", decimals(s), gain) }
