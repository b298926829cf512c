// Package filter turns a condition on records' metadata into SQL.
//
// Users' keys and values are only ever parameters. A condition is true or false
// for every record, never unknown, so "not" selects exactly the rest.
package filter

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// RecordFilter is one of: and, or, not, or a condition with field and op.
type RecordFilter struct {
	And   []RecordFilter  `json:"and,omitzero" minItems:"1"`
	Or    []RecordFilter  `json:"or,omitzero" minItems:"1"`
	Not   *RecordFilter   `json:"not,omitzero"`
	Field string          `json:"field,omitzero" minLength:"1" maxBytes:"256" doc:"A key of the metadata."`
	Op    string          `json:"op,omitzero" enum:"eq,ne,lt,lte,gt,gte,in,exists,contains,prefix"`
	Value json.RawMessage `json:"value,omitzero" doc:"An array for in, and true or false for exists."`
}

const (
	maxNodes   = 128
	maxChoices = 1000
)

// SQL returns the condition on the jsonb column "fields". A nil filter selects everything.
// at is the filter's place in the request, for errors.
func (f *RecordFilter) SQL(at string, args *postgres.Args) (string, error) {
	if f == nil {
		return "true", nil
	}
	return (&compiler{args: args, root: at}).node(at, *f)
}

// Check fails if SQL would.
func (f *RecordFilter) Check(at string) error {
	_, err := f.SQL(at, new(postgres.Args))
	return err
}

type compiler struct {
	args  *postgres.Args
	root  string
	nodes int
}

func (c *compiler) node(at string, f RecordFilter) (string, error) {
	if c.nodes++; c.nodes > maxNodes {
		return "", problem.Invalid(c.root, "has more than %d parts", maxNodes)
	}
	forms := 0
	for _, given := range []bool{f.And != nil, f.Or != nil, f.Not != nil, f.Field != "" || f.Op != "" || f.Value != nil} {
		if given {
			forms++
		}
	}
	switch {
	case forms != 1:
		return "", problem.Invalid(at, "must have exactly one of: and, or, not, or field with op")
	case f.And != nil:
		return c.join(at, "and", f.And)
	case f.Or != nil:
		return c.join(at, "or", f.Or)
	case f.Not != nil:
		sql, err := c.node(at+".not", *f.Not)
		return not(sql), err
	case f.Field == "":
		return "", problem.Invalid(at+".field", "is required")
	case f.Op == "":
		return "", problem.Invalid(at+".op", "is required")
	}
	if err := Indexable(at+".value", f.Value); err != nil {
		return "", err
	}
	sql, needs := c.condition(f)
	if needs != "" {
		return "", problem.Invalid(at+".value", "must be %s for op %q", needs, f.Op)
	}
	return "(" + sql + ")", nil
}

func not(sql string) string { return "((" + sql + ") IS NOT TRUE)" }

func (c *compiler) join(at, word string, filters []RecordFilter) (_ string, err error) {
	parts := make([]string, len(filters))
	for i, f := range filters {
		if parts[i], err = c.node(fmt.Sprintf("%s.%s[%d]", at, word, i), f); err != nil {
			return "", err
		}
	}
	return "(" + strings.Join(parts, " "+word+" ") + ")", nil
}

const scalar = "a string, a number, true, false or null"

func isScalar(value json.RawMessage) bool {
	kind := jsontext.Value(value).Kind()
	return len(value) > 0 && kind != '{' && kind != '['
}

// condition returns the SQL, or else what kind of value the op needs.
func (c *compiler) condition(f RecordFilter) (sql, needs string) {
	kind := jsontext.Value(f.Value).Kind()
	// Use containment (@>), since the index on the metadata supports it.
	pair := func(value string) string {
		key, _ := jsontext.AppendQuote(nil, f.Field)
		return "{" + string(key) + ":" + value + "}"
	}
	has := func(value string) string { return "fields @> " + c.args.Add(pair(value)) + "::jsonb" }
	onText := func(format string) string {
		var text string
		_ = json.Unmarshal(f.Value, &text)
		key := c.args.Add(f.Field) + "::text"
		return "jsonb_typeof(fields -> " + key + ") = 'string' AND " + fmt.Sprintf(format, `(fields ->> `+key+`) COLLATE "C"`, c.args.Add(text)+"::text")
	}
	switch f.Op {
	case "eq", "ne", "contains":
		switch {
		case !isScalar(f.Value):
			return "", scalar
		case f.Op == "eq":
			return has(string(f.Value)), ""
		case f.Op == "ne":
			return not(has(string(f.Value))), ""
		case kind == '"':
			return has("["+string(f.Value)+"]") + " OR " + onText("strpos(%s, %s) > 0"), ""
		}
		return has("[" + string(f.Value) + "]"), ""
	case "in":
		var choices []json.RawMessage
		needs = fmt.Sprintf("an array of at most %d values, each %s", maxChoices, scalar)
		if kind != '[' || json.Unmarshal(f.Value, &choices) != nil || len(choices) > maxChoices {
			return "", needs
		}
		pairs := make([]string, len(choices))
		for i, choice := range choices {
			if pairs[i] = pair(string(choice)); !isScalar(choice) {
				return "", needs
			}
		}
		return "fields @> ANY (" + c.args.Add(pairs) + "::jsonb[])", ""
	case "exists":
		if f.Value != nil && kind != 't' && kind != 'f' {
			return "", "true, false or left out"
		}
		return "(fields ? " + c.args.Add(f.Field) + "::text) = " + c.args.Add(kind != 'f'), ""
	case "prefix":
		if kind != '"' {
			return "", "a string"
		}
		return onText("starts_with(%s, %s)"), ""
	}
	order := map[string]string{"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}[f.Op]
	switch kind {
	case '"':
		return onText("%s " + order + " %s"), ""
	case '0':
		field := "fields -> " + c.args.Add(f.Field) + "::text"
		return "jsonb_typeof(" + field + ") = 'number' AND " + field + " " + order + " " + c.args.Add(string(f.Value)) + "::jsonb", ""
	}
	return "", "a number or a string"
}
