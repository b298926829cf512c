// Package filter turns a condition on records' metadata into SQL.
//
// Users' keys and values are only ever parameters. A condition is true or false
// for every record, never unknown, so "not" selects exactly the rest.
package filter

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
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
	// maxBytes bounds all the values of a filter together.
	maxBytes = 1 << 20
	// fewChoices are compared one by one faster than they are hashed.
	fewChoices = 4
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

// largeBytes is the size of a filter's values past which it is large. That is about a thousand numbers or two hundred UUIDs.
const largeBytes = 8 << 10

// Large reports whether a filter costs far more for each record than an ordinary one.
func (f *RecordFilter) Large() bool { return f.size() > largeBytes }

func (f *RecordFilter) size() int {
	if f == nil {
		return 0
	}
	const condition = 100 // It costs about as much as that many bytes of values.
	size := condition + len(f.Value) + f.Not.size()
	for _, part := range slices.Concat(f.And, f.Or) {
		size += part.size()
	}
	return size
}

type compiler struct {
	args  *postgres.Args
	root  string
	nodes int
	bytes int
	// negated is set inside an odd number of nots, where no index helps.
	negated bool
	// indexed counts the choices that were offered to the index.
	indexed int
}

func (c *compiler) node(at string, f RecordFilter) (string, error) {
	if c.nodes++; c.nodes > maxNodes {
		return "", problem.Invalid(c.root, "has more than %d parts", maxNodes)
	}
	if c.bytes += len(f.Value); c.bytes > maxBytes {
		return "", problem.New(http.StatusRequestEntityTooLarge, "too_large", "has more than %d bytes of values", maxBytes).At(c.root)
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
		c.negated = !c.negated
		sql, err := c.node(at+".not", *f.Not)
		c.negated = !c.negated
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
	has := func(value string) string { return "fields @> " + c.args.Add(pair(f.Field, value)) + "::jsonb" }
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
		isNested := func(choice json.RawMessage) bool { return !isScalar(choice) }
		if kind != '[' || json.Unmarshal(f.Value, &choices) != nil || len(choices) > maxChoices || slices.ContainsFunc(choices, isNested) {
			return "", fmt.Sprintf("an array of at most %d values, each %s", maxChoices, scalar)
		}
		return c.oneOf(f, choices), ""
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

// pair is the JSON object with one member.
func pair(field, value string) string {
	key, _ := jsontext.AppendQuote(nil, field)
	return "{" + string(key) + ":" + value + "}"
}

// oneOf returns the SQL of an "in". Containment can use the index, but compares a record with each choice in turn. So a lookup
// in a hash table decides, and containment follows only where the index may help, for at most maxChoices in the whole filter.
func (c *compiler) oneOf(f RecordFilter, choices []json.RawMessage) string {
	contained := func() string {
		pairs := make([]string, len(choices))
		for i, choice := range choices {
			pairs[i] = pair(f.Field, string(choice))
		}
		return "fields @> ANY (" + c.args.Add(pairs) + "::jsonb[])"
	}
	if len(choices) <= fewChoices {
		return contained()
	}
	// Unlike = ANY, a subquery is hashed in a generic plan too. IS TRUE keeps it from becoming a join, which would be made after the containment.
	hashed := "(fields -> " + c.args.Add(f.Field) + "::text IN (SELECT jsonb_array_elements(" + c.args.Add(string(f.Value)) + "::jsonb))) IS TRUE"
	if c.negated || c.indexed+len(choices) > maxChoices {
		return hashed
	}
	c.indexed += len(choices)
	return hashed + " AND " + contained()
}
