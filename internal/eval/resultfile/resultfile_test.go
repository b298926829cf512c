package resultfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"

	"github.com/tenure/tenure/internal/eval/resultfile"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
)

var procedure = &ledger.Procedure{Proposal: ledger.Proposal{PolicyID: "policy", ContextID: "context"}, BaselineRevision: "v1"}

func file(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// read returns each case as a line: id, status, the four measurements and the detail.
func read(s resultfile.Source) (string, error) {
	s.Phase = ledger.Qualification
	r, err := s.Read(procedure)
	if err != nil {
		return "", err
	}
	var lines []string
	for _, c := range r.Cases {
		line, _ := jsonv2.Marshal([]any{c.CaseID, c.Status, c.BaselineUtility, c.CandidateUtility, c.CandidateCostUnits, c.CandidateLatencyMS, c.Detail})
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "\n"), nil
}

const (
	header = "case_id,baseline_utility,candidate_utility,candidate_cost_units,candidate_latency_ms\n"
	clean  = header + "b,0,1,1.125,1250\na,0.25,0.5,0.01,980.5\n"
	lines  = `{"case_id":"b","baseline_utility":0,"candidate_utility":1,"candidate_cost_units":1.125,"candidate_latency_ms":1250}
{"case_id":"a","baseline_utility":0.25,"candidate_utility":0.5,"candidate_cost_units":1e-2,"candidate_latency_ms":980.5}
`
)

func TestFilesAsPeopleSaveThemGiveTheCleanResult(t *testing.T) {
	replace := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace(clean, ",", "\t"))
	Check(t, err)
	for name, text := range map[string]string{
		"clean.csv":           clean,
		"mark.csv":            "\ufeff" + clean,
		"crlf.csv":            replace(clean, "\n", "\r\n"),
		"cr.csv":              replace(clean, "\n", "\r"),
		"header.csv":          replace(clean, "case_id", " Case ID ", "baseline_utility", "baselineUtility", "candidate_u", "CANDIDATE-U"),
		"spaces.csv":          replace(clean, ",", " , "),
		"blank-rows.csv":      "\n,,,,\n" + replace(clean, "\n", "\n\n , ,,,\n"),
		"empty-column.csv":    replace(clean, "\n", ",\n"),
		"index-column.csv":    "," + replace(clean, "\nb", "\n0,b", "\na", "\n1,a"),
		"semicolons.csv":      replace(clean, ",", ";", ".", ","),
		"grouped.csv":         replace(clean, ",", ";", ".", ",", "1250", "1.250"),
		"grouped-english.csv": replace(clean, "1250", `"1,250"`),
		"quoted-commas.csv":   header + `b,0,1,"1,125",1250` + "\n" + `a,"0,25","0,5","0,01","980,5"`,
		"title.csv":           "[Draft] \"Results; by case_id, May\nsep=,\n\n" + clean,
		"words.csv":           replace(clean, "b,0,1,", "b,FALSE,True,", "0.25", "25%"),
		"tabs.tsv":            replace(clean, ",", "\t"),
		"excel-unicode.txt":   wide,
		"lines.jsonl":         lines,
		"windows.jsonl":       "\ufeff" + replace(lines, "\n", "\r\n\r\n", "case_id", "Case ID"),
		"texts.jsonl":         replace(lines, ":0,", ":false,", "0.25", `"0.25"`, "}", `,"trace":{"case_id":[1]}}`),
		"array.json":          "[\n" + strings.Replace(lines, "\n", ",\n", 1) + "]",
		"no-extension":        lines,
	} {
		got, err := read(resultfile.Source{File: file(t, name, text)})
		if want := `["a","complete",0.25,0.5,0.01,980.5,null]` + "\n" + `["b","complete",0,1,1.125,1250,null]`; got != want {
			t.Errorf("%s gives %s, %v", name, got, err)
		}
	}
}

func TestUnknownNeverBecomesZero(t *testing.T) {
	for name, text := range map[string]string{
		"a.csv":   header + "NaN,,NaN,null, \n",
		"a.jsonl": `{"note":"\"NaN","case_id":"NaN","baseline_utility":NaN,"candidate_utility":null,"candidate_cost_units":""}`,
	} {
		got, err := read(resultfile.Source{File: file(t, name, text)})
		Check(t, err)
		Equal(t, got, `["NaN","complete",null,null,null,null,null]`)
	}
}

func TestFileInDoubtIsRefusedWithItsLine(t *testing.T) {
	semicolons := strings.ReplaceAll(header, ",", ";")
	for _, c := range []struct{ name, text, want string }{
		{"a.csv", clean + "\nb,0,1,1,1\n", `line 5, column "case_id": "b" repeats the case of line 2. Repeats of one task are not independent cases: average its epochs`},
		{"a.csv", "Title\n" + clean + "c,0,yes?,1,1\n", `line 5, column "candidate_utility": "yes?" is not a number`},
		{"a.csv", clean + "c,0,1,inf,1\n", `"inf" is not a number`},
		{"a.csv", clean + "c,0,1,0x10,1\n", `"0x10" is not a number`},
		{"a.csv", clean + "c,0,1,1e999,1\n", `"1e999" is not a number`},
		{"a.csv", clean + "c,0,1,-1,1\n", "is negative"},
		{"a.csv", clean + "c,0,0,5,1,1\n", "line 4 does not have the header's 5 cells, but 6"},
		{"a.csv", clean + "c,0,1,1\n", "line 4 does not have the header's 5 cells, but 4"},
		{"a.csv", clean + "c,0,0,5,1,\n", "line 4 has 6 cells, and line 3 has 5"},
		{"a.csv", clean + "\"c,0,1,1,1\nd,0,1,1,1\n", "line 4 cannot be read"},
		{"a.csv", clean + ",0,1,1,1\n", `line 4, column "case_id": "" is blank`},
		{"a.csv", clean + "Average,0.125,0.75,0.6,1115\n", "looks like a summary"},
		{"a.csv", clean + "caf\xe9,0,1,1,1\n", "line 4 is not UTF-8"},
		{"a.csv", clean + strings.Repeat("é", 256) + "x,0,1,1,1\n", "513 bytes"},
		{"a.csv", clean + `c,0,"0,5",1,1`, `has the decimal mark ",", and line 3 has "."`},
		{"a.csv", header + `c,0,1,1,"1,250"`, "could be 1.250 or 1250"},
		{"a.csv", semicolons + "c;0;1;1;1.250", "could be 1.250 or 1250"},
		{"a.csv", "case_id,Case ID\na,b\n", "two columns for case_id"},
		{"a.csv", "case_id,status\na,done\n", `"done" is not one of complete, rejected`},
		{"a.csv", "id,score\na,1\n", "holds the results of one arm"},
		{"a.csv", "key,points\na,1\n", `no header with a column "case_id": it begins "key,points"`},
		{"a.csv", header + "a_epoch_1,0,1,1,1\na_epoch_2,0,1,1,1\nb_epoch_1,0,1,1,1\n", "looks like an epoch of a task"},
		{"a.csv", "key,status\na,complete\n", `no column "case_id"; it has ["key" "status"]`},
		{"a.csv", header, "has no cases"},
		{"a.xlsx", "PK\x03\x04\x00\x00", "a spreadsheet as CSV"},
		{"a.jsonl", lines + `{"case_id":"c","candidate_ut`, "line 3 is not valid JSON"},
		{"a.jsonl", "Results\n" + lines, "line 1 is not valid JSON"},
		{"a.jsonl", lines + "\n7\n", "line 4 is not a JSON object"},
		{"a.jsonl", lines + `{"case_id":"c","caseId":"d"}`, "line 3 has two values for case_id"},
		{"a.jsonl", lines + `{"case_id":"c","candidate_utility":[1]}`, "must be a single value"},
		{"a.jsonl", `{"case_id":"c","candidate_utility":"0,5","candidate_cost_units":1.125}`, `"0,5" is not a number`},
		{"a.jsonl", lines + `{"case_id":"a\u0000"}`, "NUL"},
		{"a.json", "[\n" + strings.Replace(lines, "\n", ",\n", 1), "not valid JSON"},
	} {
		_, err := read(resultfile.Source{File: file(t, c.name, c.text)})
		Contains(t, fmt.Sprint(err), c.name, c.want)
	}
}

func TestTwoFilesJoinByCase(t *testing.T) {
	source := resultfile.Source{
		Baseline:  file(t, "old.csv", "task,solved,usd\nb,true,n/a\na,false,\nc,true,\n"),
		Candidate: file(t, "new.jsonl", `{"task":"a","solved":true,"usd":2} {"task":"b","solved":false,"usd":3,"latency_ms":9} {"task":"d","solved":1,"usd":4}`),
		Options:   resultfile.Options{Columns: map[string]string{"case_id": "task", "utility": "solved", "cost_units": "usd"}},
		Set:       map[string]string{"latency_ms": "0"},
	}
	got, err := read(source)
	Check(t, err)
	Equal(t, got, `["a","complete",0,1,2,0,"stated at import: latency_ms=0"]
["c","incomplete",1,null,null,null,"the candidate has no result"]
["b","complete",1,0,3,9,null]
["d","incomplete",null,1,4,0,"the baseline has no result; stated at import: latency_ms=0"]`)

	for want, change := range map[string]func(*resultfile.Source){
		`--set latency_ms: "soon" is not a number`: func(s *resultfile.Source) { s.Set = map[string]string{"latency_ms": "soon"} },
		"--set case_id: the fields here are":       func(s *resultfile.Source) { s.Set = map[string]string{"case_id": "a"} },
		"--column points: the fields here are":     func(s *resultfile.Source) { s.Columns = map[string]string{"points": "solved"} },
		`has no column "won"`:                      func(s *resultfile.Source) { s.Columns = map[string]string{"case_id": "task", "utility": "won"} },
		"no case_id in common":                     func(s *resultfile.Source) { s.Baseline = file(t, "other.csv", "task,solved\nz,1\n") },
	} {
		changed := source
		change(&changed)
		_, err := read(changed)
		Contains(t, fmt.Sprint(err), want)
	}
}

func TestEntriesReadAlikeFromYAMLAndJSON(t *testing.T) {
	for name, text := range map[string]string{
		"a.yaml": "\ufeff---\r\npolicy: {id: p, confidence_delta: 0.001}\r\nprocedure:\r\n  instructions: |\r\n    😀\r\n",
		"a.json": "{\n\t\"policy\": {\"id\": \"p\", \"confidence_delta\": 1e-3},\n\t\"procedure\": {\"instructions\": \"\\ud83d\\ude00\\n\"}}",
	} {
		got, err := resultfile.ReadEntries(file(t, name, text))
		Check(t, err)
		Equal(t, got, []resultfile.Entries{{
			Policy: Object{"id": "p", "confidence_delta": 0.001}, Procedure: Object{"instructions": "😀\n", "policy_id": "p"},
		}})
	}
	several, err := resultfile.ReadEntries(file(t, "a.yaml", "procedure: {id: a}\n---\nprocedure: {id: b}\n"))
	Check(t, err)
	Equal(t, len(several), 2)
	for text, want := range map[string]string{
		"polcy: {id: p}": "polcy", `{"polcy": {}}`: "polcy", "# Nothing.": "has no policy", "policy: {id: p, id: q}": `"id"`,
		"policy: {id: p, evaluation_contract: a}\ncontext: {id: c, evaluation_contract: b}\nprocedure: {id: x}": "must be the same",
	} {
		_, err := resultfile.ReadEntries(file(t, "a.yaml", text))
		Contains(t, fmt.Sprint(err), want)
	}
}

func TestCasesOfAnExperimentKeepTheirSpelling(t *testing.T) {
	inputs, err := resultfile.ReadInputs(file(t, "a.jsonl", "\ufeff"+`{"id":"a","input":{"n":9007199254740993.0}}`+"\r\n\r\n"+`{"Case ID":7}`), nil)
	Check(t, err)
	Equal(t, inputs, []resultfile.Input{{ID: "a", Input: []byte(`{"n":9007199254740993.0}`)}, {ID: "7"}})
	for text, want := range map[string]string{
		"": "has no cases", `{"key":1}`: `no column "case_id"; it has ["key"]`, `{"id":" "}`: "is blank", `{"id":7} {"id":null}`: "is blank",
		`{"id":7}` + "\n" + `{"id":"7"}`: `line 2, column "id": "7" repeats the case of line 1`,
		`{"id":"a","input":"\ud83d"}`:    "surrogate",
		"id,input\na,1":                  "line 1 is not valid JSON",
	} {
		_, err := resultfile.ReadInputs(file(t, "a.jsonl", text), nil)
		Contains(t, fmt.Sprint(err), want)
	}
}

func TestCasesOfAnExperimentMayHaveAnyShape(t *testing.T) {
	for _, c := range []struct {
		name, text string
		columns    map[string]string
		want       string
	}{
		{"a.csv", "id,input\na,Hello\n", nil, `[{"id":"a","input":"Hello"}]`},
		{"a.csv", "Cases\r\nTicket;Text;Queue\r\n007;Hi;billing\r\n", map[string]string{"id": "ticket"}, `[{"id":"007","input":{"Queue":"billing","Text":"Hi","Ticket":"007"}}]`},
		{"a.jsonl", `{"task_id":"a","input":1,"expected":2.0}`, nil, `[{"id":"a","input":{"task_id":"a","input":1,"expected":2.0}}]`},
		{"a.json", `[{"meta":{"key":3},"body":{"q":[1]}}]`, map[string]string{"case_id": "meta.key", "input": "body.q"}, `[{"id":"3","input":[1]}]`},
	} {
		inputs, err := resultfile.ReadInputs(file(t, c.name, c.text), c.columns)
		Check(t, err)
		got, _ := jsonv2.Marshal(inputs)
		Equal(t, string(got), c.want)
	}
	_, err := resultfile.ReadInputs(file(t, "a.csv", "id,text\na,b\n"), map[string]string{"input": "body"})
	Contains(t, fmt.Sprint(err), `has no column "body"`)
}

func TestImportMeasuresNeitherAnErrorNorACache(t *testing.T) {
	got, err := read(resultfile.Source{File: file(t, "a.csv", strings.TrimSpace(header)+",error,cached\na,0,1,1,1,429,\nb,0,1,0,2,,true\nc,0,1,1,1,None,false\n")})
	Check(t, err)
	Equal(t, got, `["a","incomplete",null,null,1,1,null]
["c","complete",0,1,1,1,null]
["b","complete",0,1,null,null,null]`)

	source := resultfile.Source{
		Baseline:  file(t, "old.csv", "id,score,error\na,0,key sk-1 is over quota\nb,0,\nc,0,\nd,0,\n"),
		Candidate: file(t, "new.csv", "id,epoch,passed,cost,cached\na,1,yes,1,\na,2,yes,1,\nb,1,yes,0,1\nb,2,yes,0,1\nc,1,yes,1,\nc,2,no,3,\nd,1,yes,1,\n"),
	}
	got, err = read(source)
	Check(t, err)
	Equal(t, got, `["a","incomplete",null,1,1,null,"the baseline has an error"]
["c","complete",0,0.5,2,null,null]
["b","complete",0,1,null,null,null]
["d","incomplete",0,null,1,null,"the candidate has an epoch with no score from 0 to 1"]`)

	source.Candidate = file(t, "new.csv", "id,score\na,1\na,0\n")
	_, err = read(source)
	Contains(t, fmt.Sprint(err), `line 3, column "id": "a" repeats the case of line 2`, "--column epoch=NAME")
}
