package records_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/data/filter"
	"github.com/tenure/tenure/internal/platform/postgres"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestFiltersSelectWhatTheySay(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	c.Post("records", `{"records": [
		{"id": "a", "text": "x", "metadata": {"n": 2, "s": "50%_off", "tags": ["red", 7], "it's": 1}},
		{"id": "b", "text": "x", "metadata": {"n": 10.0, "s": "Zebra", "tags": "bored", "big": 9007199254740993}},
		{"id": "c", "text": "x", "metadata": {"n": "10", "s": null, "big": 9007199254740992}},
		{"id": "d", "text": "x"}]}`).Want(200)
	for condition, want := range map[string]string{
		`n eq 10`: "b", `n eq "10"`: "c", `n ne 10`: "acd", `s eq null`: "c", `tags eq "red"`: "", `big eq 9007199254740993`: "b",
		`n lt 10`: "a", `n lte 10`: "ab", `n gt 2`: "b", `n gte 2`: "ab", `n gt "1"`: "c", `s lt "a"`: "ab",
		`n in [2,"10"]`: "ac", `n in []`: "", `s exists true`: "abc", `s exists false`: "d", `it's eq 1`: "a",
		`tags contains "red"`: "ab", `tags contains "re"`: "b", `tags contains 7`: "a", `s contains "%"`: "a",
		`s prefix "50%"`: "a", `s prefix "_"`: "", `s prefix ""`: "ab", `n prefix "1"`: "c",
	} {
		parts := strings.Fields(condition)
		filter := Object{"field": parts[0], "op": parts[1], "value": json.RawMessage(parts[2])}
		selected := func(route string, body Object) string {
			return strings.Join(slices.Sorted(slices.Values(c.IDs(route, body))), "")
		}
		Equal(t, condition+" → "+selected("records/query", Object{"filter": filter}), condition+" → "+want)
		Equal(t, selected("search", Object{"query": "x", "filter": filter}), want)
		rest := strings.Map(func(r rune) rune { return map[bool]rune{true: -1, false: r}[strings.ContainsRune(want, r)] }, "abcd")
		Equal(t, selected("records/query", Object{"filter": Object{"not": filter}}), rest)
	}
	Equal(t, c.IDs("records/query", `{"filter": {"and": [{"field": "n", "op": "exists"},
		{"or": [{"field": "n", "op": "lt", "value": 5}, {"not": {"field": "tags", "op": "exists"}}]}]}}`), []string{"a", "c"})
}

func TestAMistypedFilterIsNamedAndDeletesNothing(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	c.Write(Object{"id": "a", "text": "x"})
	const good = `{"field": "n", "op": "exists"}`
	for filter, says := range map[string]string{
		`{"field": "n", "op": "equals", "value": 1}`:         "filter.op",
		`{"feild": "n", "op": "eq", "value": 1}`:             "filter.feild: is not a field",
		`{"n": 1}`:                                           "filter.n: is not a field",
		`{"op": "eq", "value": 1}`:                           "filter.field: is required",
		`{"field": "n", "value": 1}`:                         "filter.op: is required",
		`{"field": "n", "op": "ne"}`:                         "filter.value: must be a string, a number",
		`{"field": "n", "op": "eq", "value": [1]}`:           "filter.value",
		`{"field": "n", "op": "eq", "value": "\u0000"}`:      "filter.value: must not hold a NUL",
		`{"field": "n", "op": "lt", "value": 1e9999999}`:     "filter.value",
		`{"not": {"field": "n", "op": "lt", "value": true}}`: "filter.not.value: must be a number or a string",
		`{"field": "n", "op": "in", "value": "a"}`:           "filter.value: must be an array",
		`{"field": "n", "op": "in", "value": [[]]}`:          "filter.value: must be an array",
		`{"field": "n", "op": "prefix", "value": 1}`:         "filter.value: must be a string",
		`{"field": "n", "op": "exists", "value": "no"}`:      "filter.value",
		`{"and": []}`:                                            "filter.and",
		`{"or": [` + good + `, {}]}`:                             "filter.or[1]: must have exactly one",
		`{"not": ` + good + `, "field": "n"}`:                    "filter: must have exactly one",
		`{"or": [` + strings.Repeat(good+",", 200) + good + `]}`: "more than 128 parts",
	} {
		c.Post("records/delete", `{"filter": `+filter+`}`).Refused(400, "invalid_request", says)
		c.Post("search", `{"query": "x", "filter": `+filter+`}`).Refused(400, "invalid_request", says)
	}
	Equal(t, c.Info().Raw("records"), "1")
}

// choices is an "in" on the field v, with the values and then count numbers below zero.
func choices(count int, values ...string) Object {
	for i := range count {
		values = append(values, fmt.Sprint(-1-i))
	}
	return Object{"field": "v", "op": "in", "value": json.RawMessage("[" + strings.Join(values, ",") + "]")}
}

func TestALongInSelectsWhatEqualsOneOfItsChoices(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	values := []string{`10`, `10.0`, `1e1`, `"10"`, `0`, `-0.0`, `9007199254740993`, `9007199254740992`, `true`, `"true"`, `null`, `""`, `"é"`, `"\u00e9"`, `"e\u0301"`}
	all := []Object{{"id": "none", "text": "x"}}
	for i, value := range append(values, `[10]`, `[null]`, `{"v": 10}`) {
		all = append(all, Object{"id": fmt.Sprint(i), "text": "x", "metadata": Object{"v": json.RawMessage(value)}})
	}
	c.Write(all...)
	selected := func(filter Object) []string { return c.IDs("records/query", Object{"filter": filter}) }
	for _, value := range values {
		equal, long := Object{"field": "v", "op": "eq", "value": json.RawMessage(value)}, choices(20, value, value)
		Equal(t, selected(long), selected(equal))
		Equal(t, selected(Object{"or": []Object{choices(1000), long}}), selected(equal))
		Equal(t, selected(Object{"not": long}), selected(Object{"not": equal}))
	}
}

func TestALongInIsHashedAndStillUsesTheIndex(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Collection("notes", nil)
	plan := func(f Object, settings string) string {
		var parsed filter.RecordFilter
		text, err := json.Marshal(f)
		Check(t, errors.Join(err, json.Unmarshal(text, &parsed)))
		var args postgres.Args
		where, err := parsed.SQL("filter", &args)
		Check(t, err)
		tx, err := s.DB.Begin(t.Context())
		Check(t, err)
		defer func() { _ = tx.Rollback(t.Context()) }()
		_, err = tx.Exec(t.Context(), `SET LOCAL `+settings)
		Check(t, err)
		rows, _ := tx.Query(t.Context(), `EXPLAIN SELECT id FROM records_1 WHERE `+where, args...)
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		Check(t, err)
		return strings.Join(lines, "\n")
	}
	Contains(t, plan(choices(1000), "enable_seqscan = off"), "Bitmap Index Scan")
	// Only a record that the hash table has is compared with the choices, and with no more than 1,000.
	for _, f := range []Object{choices(1000), {"or": slices.Repeat([]Object{choices(1000)}, 8)}} {
		scan := plan(f, "enable_bitmapscan = off")
		before, _, _ := strings.Cut(scan, "@>")
		Contains(t, before, "hashed SubPlan")
		Equal(t, strings.Count(scan, "@>"), 1)
	}
	Equal(t, strings.Contains(plan(Object{"not": choices(1000)}, "enable_bitmapscan = off"), "@>"), false)
}

func TestAFiltersValuesAreBoundedTogether(t *testing.T) {
	t.Parallel()
	c := New(t).Collection("notes", nil)
	part := Object{"field": "v", "op": "eq", "value": strings.Repeat("x", 1<<19-len(`""`))}
	c.Post("records/query", Object{"filter": Object{"or": []Object{part, part}}}).Want(200)
	c.Post("records/query", Object{"filter": Object{"or": []Object{part, part, choices(1)}}}).Refused(413, "too_large", "filter: has more than 1048576 bytes")
}
