package compare_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/eval/compare"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// armOf has a case for each word, and an epoch for each letter: a score of 0 or 1, E for an error, or - for no row.
// A word may begin with its slice and a colon.
func armOf(name string, words ...string) *compare.Arm {
	arm := &compare.Arm{Name: name, Numbered: true}
	for i, word := range strings.Fields(strings.Join(words, " ")) {
		slice, epochs := word[:max(strings.Index(word, ":"), 0)], word[strings.Index(word, ":")+1:]
		for _, letter := range strings.ReplaceAll(epochs, "-", "") {
			row := compare.Row{ID: fmt.Sprint(i), Slice: slice, Error: "429"}
			if letter != 'E' {
				row.Score, row.Error = new(float64(letter-'0')), ""
			}
			arm.Rows = append(arm.Rows, row)
		}
	}
	return arm
}

func times(n int, word string) string { return strings.Repeat(word+" ", n) }

func judge(t *testing.T, o compare.Options, old, candidate string) *compare.Result {
	t.Helper()
	o.Delta = 0.05
	c, err := compare.Compare(armOf("old", old), []*compare.Arm{armOf("new", candidate)}, o)
	Check(t, err)
	return c.Results[0]
}

func TestVerdictsAndExitCodes(t *testing.T) {
	type o = compare.Options
	for _, c := range []struct {
		options        o
		old, candidate string
		want           string
	}{
		{o{}, times(5, "0"), times(5, "1"), "better 0"},
		{o{}, times(4, "0"), times(4, "1"), "undecided 4"},
		{o{AllowUndecided: true}, times(5, "1"), times(5, "0"), "worse 3"},
		{o{NoWorseThan: 0.03}, times(100, "1"), times(100, "1"), "no_worse 0"},
		{o{NoWorseThan: 0.029}, times(100, "1"), times(100, "1"), "undecided 4"},
		{o{NoWorseThan: 0.2}, times(100, "1"), times(94, "1") + times(6, "0"), "no_worse 0"},
		// An error is no zero, in either arm.
		{o{}, times(10, "E") + times(30, "1"), times(40, "1"), "undecided 4"},
		{o{}, times(40, "1"), times(10, "E") + times(30, "1"), "undecided 4"},
		// Losses cannot be hidden as errors, or by dropping their rows or their epochs.
		{o{}, times(6, "0") + times(6, "1"), times(6, "1") + times(3, "E") + times(3, "-"), "undecided 4"},
		{o{IgnoreMissing: true}, times(6, "0") + times(6, "1"), times(6, "1") + times(6, "E"), "better 0"},
		{o{}, times(30, "01"), times(29, "-1") + "01", "undecided 4"},
		{o{}, times(30, "01"), times(30, "1E"), "undecided 4"},
		{o{}, times(30, "01"), times(30, "1"), "better 0"},
		{o{}, times(30, "01") + "010", times(30, "11") + "111", "better 0"},
		// Ten epochs of four tasks are four cases.
		{o{}, times(4, "0000000000"), times(4, "1111111111"), "undecided 4"},
		{o{AllowUndecided: true}, "1 1 E", "1 E 1", "undecided 0"},
		{o{AllowUndecided: true}, "1 1 1", "1 1 -", "undecided 4"},
		{o{AllowUndecided: true}, times(8, "E") + times(20, "1"), times(20, "1") + times(8, "0"), "undecided 4"},
		{o{AllowUndecided: true}, "1 1", "1 1 0 0 0", "undecided 4"},
		{o{AllowUndecided: true, IgnoreMissing: true}, "11 11", "11 1E", "undecided 4"},
		// Five losses would be worse at the whole delta, and six are at half of it.
		{o{Slice: "kind"}, times(30, "a:0") + times(5, "b:1"), times(30, "1") + times(5, "0"), "better 0"},
		{o{Slice: "kind"}, times(30, "a:0") + times(6, "b:1"), times(30, "a:1") + times(6, "a:0"), "better 3"},
	} {
		if r := judge(t, c.options, c.old, c.candidate); fmt.Sprint(r.Verdict, " ", r.ExitCode) != c.want {
			t.Errorf("%+v on %q and %q gives %+v and exit %d, want %s", c.options, c.old, c.candidate, r.Summary, r.ExitCode, c.want)
		}
	}
}

func TestMeansLeaveOutWhatTheBoundsFill(t *testing.T) {
	r := judge(t, compare.Options{}, "00 11 EE 10 --", "1E -- 11 01 11")
	Equal(t, []int{r.Cases, r.Won, r.Tied, r.Lost, r.Missing, r.MissingEpochs, r.OnlyNew}, []int{2, 1, 1, 0, 2, 1, 1})
	Equal(t, []float64{r.OldMean, r.NewMean, r.Gain}, []float64{0.25, 0.75, 0.5})
	lower, _ := compare.Bounds([]float64{0.5, -1, 0, 0}, 0.05)
	_, upper := compare.Bounds([]float64{1, 0, 1, 0}, 0.05)
	Equal(t, []float64{r.Lower, r.Upper}, []float64{lower, upper})

	for candidate, want := range map[string]string{"E E": `case "0" of new has "429"`, "- - 1": "no case in common"} {
		_, err := compare.Compare(armOf("old", "1 1"), []*compare.Arm{armOf("new", candidate)}, compare.Options{Delta: 0.05})
		Contains(t, fmt.Sprint(err), want)
	}
}

func TestCandidatesShareDeltaAndAreRanked(t *testing.T) {
	wins := func(name string, n int) *compare.Arm { return armOf(name, times(n, "1"), times(30-n, "0")) }
	c, err := compare.Compare(wins("old", 0), []*compare.Arm{wins("five", 5), wins("near", 18), wins("best", 20), armOf("errors", "1", times(29, "E"))}, compare.Options{Delta: 0.05})
	Check(t, err)
	var got []string
	for _, r := range c.Results {
		got = append(got, fmt.Sprint(r.Arm.Name, " ", r.Verdict, " ", r.CloseToBest))
	}
	Equal(t, got, []string{"best better true", "near better true", "five undecided false", "errors undecided true"})
}

func TestOrderOfRowsChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, cases := range []int{40, 1200} {
		var arms [2]compare.Arm
		for i := range 2 * 3 * cases {
			row := compare.Row{ID: fmt.Sprint(i / 6), Cost: new(random.Float64())}
			if random.IntN(50) > 0 {
				row.Score = new(random.Float64())
			}
			arms[i%2].Rows = append(arms[i%2].Rows, row)
		}
		var answers [2][]any
		for i := range answers {
			c, err := compare.Compare(&arms[0], []*compare.Arm{&arms[1]}, compare.Options{Delta: 0.05})
			Check(t, err)
			answers[i] = []any{c.Results[0].Summary, c.Results[0].Cost, c.Results[0].CasesNeeded}
			for _, arm := range arms {
				random.Shuffle(len(arm.Rows), func(a, b int) { arm.Rows[a], arm.Rows[b] = arm.Rows[b], arm.Rows[a] })
			}
		}
		Equal(t, answers[1], answers[0])
	}
}

// TestBetterIsRarelyWrong is a short form of the simulation in bench. No candidate here gains anything.
func TestBetterIsRarelyWrong(t *testing.T) {
	const runs, cases, delta = 200, 16, 0.2
	random := rand.New(rand.NewPCG(5, 6))
	coin := func(p float64) *float64 { return new(math.Floor(random.Float64() + p)) }
	for name, c := range map[string]struct {
		candidates, epochs int
		// draw scores an epoch of a case, whose own luck is from 0 to 1.
		draw func(luck float64) (old, candidate *float64)
	}{
		"equal arms": {1, 1, func(float64) (_, _ *float64) { return coin(0.5), coin(0.5) }},
		"a rare total loss": {1, 1, func(luck float64) (_, _ *float64) {
			if luck < 0.1 {
				return new(1.0), new(0.0)
			}
			return new(0.5), new(0.5 + 0.1/0.9)
		}},
		"epochs": {1, 4, func(luck float64) (_, _ *float64) { return coin(1 - luck), coin(luck) }},
		"errors on the losing cases": {1, 1, func(luck float64) (_, _ *float64) {
			if luck < 0.5 {
				return new(1.0), nil
			}
			return new(0.0), new(1.0)
		}},
		"several candidates": {4, 1, func(float64) (_, _ *float64) { return new(0.5), coin(0.5) }},
	} {
		random = rand.New(rand.NewPCG(5, 6))
		wrong := 0.0
		for range runs {
			var old compare.Arm
			var candidates []*compare.Arm
			for range c.candidates {
				old.Rows, candidates = nil, append(candidates, &compare.Arm{})
				for id := range cases {
					luck := random.Float64()
					for range c.epochs {
						before, after := c.draw(luck)
						arm := candidates[len(candidates)-1]
						old.Rows, arm.Rows = append(old.Rows, compare.Row{ID: fmt.Sprint(id), Score: before}), append(arm.Rows, compare.Row{ID: fmt.Sprint(id), Score: after})
					}
				}
			}
			got, err := compare.Compare(&old, candidates, compare.Options{Delta: delta})
			Check(t, err)
			if slices.ContainsFunc(got.Results, func(r *compare.Result) bool { return r.Verdict == compare.Better }) {
				wrong++
			}
		}
		if limit := delta + 2*math.Sqrt(delta*(1-delta)/runs); wrong/runs > limit {
			t.Errorf("%s: better in %v of %d runs", name, wrong, runs)
		}
	}
}
