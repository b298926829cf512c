package resultfile_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenure/tenure/internal/eval/compare"
	"github.com/tenure/tenure/internal/eval/resultfile"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// FuzzImport holds that a file is refused by name, or gives the same cases with a byte-order mark before it.
func FuzzImport(f *testing.F) {
	f.Add("case_id,baseline_utility,candidate_utility\r\na,0,1\r\n\r\n")
	f.Add("Results\nCase ID;Baseline Utility;Candidate Utility\n\"a;b\";0,5;true\n")
	f.Add(`{"case_id":"a","baseline_utility":NaN,"candidate_utility":1e999}`)
	f.Fuzz(func(t *testing.T, text string) {
		path := file(t, "results", text)
		cases, err := read(resultfile.Source{File: path})
		if err != nil && !strings.Contains(err.Error(), path) {
			t.Fatalf("the error does not name the file: %v", err)
		}
		if err != nil || !utf8.ValidString(text) || strings.HasPrefix(text, "\ufeff") {
			return
		}
		if marked, err := read(resultfile.Source{File: file(t, "results", "\ufeff"+text)}); err != nil || marked != cases {
			t.Fatalf("%s became %s, %v", cases, marked, err)
		}
	})
}

// FuzzArms holds that whatever is read, in any format, can be compared with itself and ties.
func FuzzArms(f *testing.F) {
	for _, text := range []string{inspectLog, promptfooV2, promptfooV3, promptfooSheet, lmEvalLine("none", `"acc":1`), "id,score\na,1\na,0\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := file(t, "results", text)
		arms, _, err := resultfile.Options{}.ReadArms([]string{path, path})
		if err != nil {
			Contains(t, err.Error(), path)
		} else if c, err := compare.Compare(arms[0], arms[1:], compare.Options{Delta: 0.05}); err == nil {
			Equal(t, c.Results[0].Tied, c.Results[0].Cases)
		}
	})
}
