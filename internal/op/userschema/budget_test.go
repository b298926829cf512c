package userschema

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/platform/problem"
)

const largest = 4 << 20

// joined returns count texts with commas between, each with its index in place of @ and the next in place of %.
func joined(count int, text string) string {
	all := make([]string, count)
	for i := range all {
		all[i] = text
		if strings.ContainsAny(text, "@%") {
			all[i] = strings.ReplaceAll(strings.ReplaceAll(text, "@", fmt.Sprint(i)), "%", fmt.Sprint(i+1))
		}
	}
	return strings.Join(all, ",")
}

// filled returns an array of the largest size that an input may have.
func filled(item string) string { return filledTo(largest, item) }

func filledTo(size int, item string) string {
	return "[" + joined((size-2)/(len(strings.ReplaceAll(item, "@", "123456"))+1), item) + "]"
}

func nested(depth int, before, core, after string) string {
	return strings.Repeat(before, depth) + core + strings.Repeat(after, depth)
}

func quoted(text string, times int) string { return `"` + strings.Repeat(text, times) + `"` }

// chain returns a schema of count definitions that each lead to the next.
func chain(count int, link, last string) string {
	return fmt.Sprintf(`{"$ref":"#/$defs/d0","$defs":{%s,"d%d":%s}}`, joined(count, `"d@":`+link), count, last)
}

const next = `{"$ref":"#/$defs/d%"}`

// workOf checks a value with no limit.
func workOf(t testing.TB, schema, value string) (int, error) {
	t.Helper()
	c, err := compile("schema", []byte(schema), &meter{ctx: t.Context(), limit: compileWork})
	if err != nil {
		t.Fatal(err)
	}
	m := &meter{ctx: t.Context(), limit: math.MaxInt / 2}
	err = evaluate(c.root, "input", []byte(value), m)
	return m.used, err
}

func checkOnce(t testing.TB, schema, value string) error {
	return newChecker().Direct(t.Context()).Check("input", []byte(schema), []byte(value))
}

func wantRefusal(t *testing.T, err error, cause string) {
	t.Helper()
	if p := problem.As(err); p == nil || p.Status != 400 || !strings.Contains(p.Detail, cause) {
		t.Errorf("got %.300v, want a 400 with %q", err, cause)
	}
}

// expression returns the schema of And | Or | Not. operand is the schema of one of the args, and tag that of op.
func expression(operand, tag, more string) string {
	var defs []string
	for _, name := range []string{"and", "or", "not"} {
		defs = append(defs, fmt.Sprintf(`"%s":{"type":"object","properties":{"args":{"type":"array","items":%s},"op":%s},"required":["op","args"]%s}`,
			name, operand, strings.ReplaceAll(tag, "@", name), strings.ReplaceAll(more, "@", name)))
	}
	return `{"$ref":"#/$defs/any","$defs":{"any":{"anyOf":` + operands + `},` + strings.Join(defs, ",") + `}}`
}

const operands = `[{"$ref":"#/$defs/and"},{"$ref":"#/$defs/or"},{"$ref":"#/$defs/not"},{"type":"string"}]`

var unions = map[string]string{
	"type hints":            expression(`{"anyOf":`+operands+`}`, `{"enum":["@"]}`, `,"additionalProperties":false`),
	"a discriminator":       expression(`{"oneOf":`+operands+`,"discriminator":{"propertyName":"op"}}`, `{"const":"@","type":"string"}`, ""),
	"one shared definition": expression(`{"$ref":"#/$defs/any"}`, `{"const":"@"}`, ""),
	"no constant tag":       expression(`{"anyOf":`+operands+`}`, `{"pattern":"^@$"}`, ""),
	"a tag checked last":    expression(`{"anyOf":`+operands+`}`, `{}`, `,"allOf":[{"properties":{"op":{"const":"@"}}}]`),
	"unevaluatedProperties": expression(`{"oneOf":`+operands+`,"unevaluatedProperties":false}`, `{"pattern":"^@$"}`, ""),
}

func negations(depth int, core string) string {
	return nested(depth, `{"args":[`, core, `],"op":"not"}`)
}

func TestRecursiveUnionsTakeLinearWork(t *testing.T) {
	t.Parallel()
	for name, schema := range unions {
		for core, fits := range map[string]bool{`"x"`: true, `1`: false} {
			shallow, _ := workOf(t, schema, negations(30, core))
			deep, err := workOf(t, schema, negations(300, core))
			if (err == nil) != fits || deep > 12*shallow || deep > 300*4000 {
				t.Errorf("%s around %s: depth 30 took %d, depth 300 took %d and gave %.100v", name, core, shallow, deep, err)
			}
		}
	}
}

func TestRepeatedReferencesAreFollowedOnce(t *testing.T) {
	t.Parallel()
	for _, keyword := range []string{"allOf", "anyOf"} {
		schema := chain(200, `{"`+keyword+`":[`+next+`,`+next+`]}`, `{"type":"string"}`)
		if work, err := workOf(t, schema, `"x"`); err != nil || work > quickWork {
			t.Errorf("%s took %d and gave %v", keyword, work, err)
		}
		wantRefusal(t, checkOnce(t, schema, `1`), "input: got number, want string")
	}
}

type sample struct{ name, schema, value, cause string }

func ordinaryInputs() []sample {
	const anyJSON = `{"anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"null"},` +
		`{"type":"array","items":{"$ref":"#"}},{"type":"object","propertyNames":{"type":"string"},"additionalProperties":{"$ref":"#"}}]}`
	const order = `{"items":{"type":"object","additionalProperties":false,"required":["id","at","price","tags"],"properties":{` +
		`"id":{"type":"integer","minimum":0},"at":{"type":"string","pattern":"^\\d{4}-\\d\\d-\\d\\d$"},` +
		`"price":{"anyOf":[{"type":"number"},{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}]},` +
		`"tags":{"type":"array","uniqueItems":true,"items":{"enum":["a","b","c"]}}}}}`
	variants := `{"items":{"oneOf":[` + joined(100, `{"type":"object","required":["kind","n"],"properties":{"kind":{"const":"k@"},"n":{"type":"integer"}}}`) + `]}}`
	all := []sample{
		{name: "bounded integers", schema: `{"items":{"anyOf":[{"type":"null"},{"type":"integer","minimum":0,"maximum":9}]}}`, value: filled("1")},
		{name: "prices", schema: `{"items":{"multipleOf":0.01}}`, value: filled("9.95")},
		{name: "unique integers", schema: `{"uniqueItems":true}`, value: filled("@")},
		{name: "any JSON, flat", schema: anyJSON, value: filled("1")},
		{name: "any JSON, nested", schema: anyJSON, value: filled(`{"a":[1,{"b":[]}],"c":"d"}`)},
		{name: "one large map", schema: `{"additionalProperties":{"type":"integer"},"propertyNames":{"pattern":"^k"}}`, value: "{" + joined(340_000, `"k@":1`) + "}"},
		{name: "orders", schema: order, value: filled(`{"id":@,"at":"2026-01-02","price":"12.50","tags":["a","c"]}`)},
		{name: "a union of 100", schema: variants, value: filled(`{"n":@,"kind":"k99"}`)},
		{name: "base64", schema: `{"pattern":"^$|^(?:[0-9a-zA-Z+/]{4})*(?:(?:[0-9a-zA-Z+/]{2}==)|(?:[0-9a-zA-Z+/]{3}=))?$"}`, value: quoted("QUJD", largest/4-1)},
		{name: "escaped text", schema: `{"maxLength":5000000,"pattern":"^(?:[^\\\\]|\\\\.)*$"}`, value: quoted("é and e ", largest/9-1)},
	}
	for name, schema := range unions {
		item := negations(3, `"customer.name = 'x'"`)
		wide := filled(item)
		if name == "a tag checked last" { // No branch can be ruled out early, so it takes several times the work.
			wide = "[" + joined(largest/4/len(item), item) + "]"
		}
		all = append(all, sample{name: "a union by " + name, schema: schema, value: `{"op":"not","args":` + wide + `}`})
	}
	return all
}

func TestLargeOrdinaryInputsPass(t *testing.T) {
	t.Parallel()
	for _, s := range ordinaryInputs() {
		if err := checkOnce(t, s.schema, s.value); err != nil {
			t.Errorf("%s: %v", s.name, err)
		}
	}
}

// costlyInputs takes the size of the values that spend their whole budget, which is quicker with small ones.
func costlyInputs(size int) []sample {
	const work, match = "its schema takes more work", "Simplify the pattern"
	many := func(count int, part string) string { return `{"items":{"allOf":[` + joined(count, part) + `]}}` }
	return []sample{
		{"a long way round", chain(20, nested(20, `{"not":`, next, `}`), `{"items":{"$ref":"#/$defs/d0"}}`), nested(125, "[", "", "]"), "more than 10000 subschemas"},
		{"cycles", chain(60, `{"anyOf":[`+next+`,`+next+`]}`, `{"$ref":"#"}`), `1`, work},
		{"annotations", strings.Replace(chain(60, `{"allOf":[`+next+`,`+next+`]}`, `{}`), "{", `{"unevaluatedProperties":false,`, 1), `{}`, work},
		{"many subschemas", many(1000, `{"type":"number"}`), filledTo(size, "1"), work},
		{"many bounds", many(1000, `{"minimum":0}`), filledTo(size, "1.5"), work},
		{"many constants", many(1000, `{"const":{"b":1,"a":"x"}}`), filledTo(size, `{"a":"x","b":1}`), work},
		{"many properties", many(500, `{"required":["b"],"properties":{"a":true}}`), filledTo(size, `{"a":1,"b":2}`), work},
		{"many lengths", many(1000, `{"minLength":1}`), filledTo(size, quoted("é", 5000)), work},
		{"many formats", `{"$schema":"http://json-schema.org/draft-07/schema",` + many(1000, `{"format":"uri-template"}`)[1:], filledTo(size, `"a/b/{c}"`), work},
		{"many sets", `{"allOf":[` + joined(1000, `{"uniqueItems":true}`) + `]}`, filledTo(size, "@"), work},
		{"many verdicts", strings.Replace(chain(500, `{"allOf":[`+next+`,`+next+`]}`, `{}`), `"$ref":"#/$defs/d0"`, `"items":{"$ref":"#/$defs/d0"}`, 1), filledTo(size, "1"), work},
		{"long divisions", many(40, `{"multipleOf":`+strings.Repeat("3", 400)+`}`), filledTo(size, strings.Repeat("9", 800)+"e900"), work},
		{"backtracking", `{"pattern":"^(?=(a+)+$)"}`, `"` + strings.Repeat("a", 60) + `!"`, match},
		{"backreferences", `{"pattern":"(.*)(.*)\\2\\1!"}`, quoted("a", 5000), match},
		{"a wide pattern", `{"pattern":"(?:a|ab){1,500}!"}`, quoted("a", size-2), match},
		{"many choices", `{"pattern":"^(?:a|.b?)*$"}`, quoted("a", largest-2), match},
		{"a search in a search", `{"pattern":"(?=\\p{L}*!)"}`, quoted("é", size/2-1), match},
		{"wrong items", `{"items":{"type":"string"}}`, filled("1"), "input[9]: got number, want string"},
		{"wrong at the end", `{"items":{"type":"number"}}`, filled("1")[:largest-9] + `"x"]`, "got string, want number"},
		{"unwanted properties", `{"additionalProperties":false}`, "{" + joined(340_000, `"k@":1`) + "}", "additional properties 'k0', 'k1'"},
		{"too many matches", `{"contains":true,"maxContains":1}`, filled("1"), "matched 2,097,151 items at 0 1 2"},
	}
}

func TestCostlyInputsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for _, s := range costlyInputs(256 << 10) {
		t.Run(s.name, func(t *testing.T) { wantRefusal(t, checkOnce(t, s.schema, s.value), s.cause) })
	}
}

// It is not parallel, so that no other test's allocations are counted.
func TestWrongItemsTakeLittleMemory(t *testing.T) {
	value := filled("1")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := checkOnce(t, `{"items":{"type":"string"}}`, value)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 6*largest || len(problem.As(err).Errors) != maxErrors {
		t.Errorf("allocated %d bytes, and gave %v", allocated, err)
	}
}

// costlySchemas each grow one measure on which the library's compiler is slow.
var costlySchemas = map[string]func(n int) string{
	"subschemas": func(n int) string { return `{"allOf":[` + joined(20*n, `{}`) + `]}` },
	"depth":      func(n int) string { return `{"allOf":[` + joined(n/15+1, nested(120, `{"not":`, `{}`, `}`)) + `]}` },
	"long pointers": func(n int) string {
		return `{"properties":{` + quoted("k", 30_000) + `:{"allOf":[` + joined(5*n, `{}`) + `]}}}`
	},
	"resources": func(n int) string { return `{"allOf":[` + joined(4*n, `{"$id":"r@"}`) + `]}` },
	"a long base": func(n int) string {
		return `{"$id":"http://h/` + strings.Repeat("a/", 15_000) + `","allOf":[` + joined(2*n, `{"$id":"@"}`) + `]}`
	},
	"unknown places": func(n int) string {
		return `{"x":[` + joined(3*n/2, `{"y":{}}`) + `],"allOf":[` + joined(3*n/2, `{"$ref":"#/x/@/y"}`) + `,` + joined(n, `{}`) + `]}`
	},
	"aliases": func(n int) string {
		refs := ""
		for i := range n/5 + 1 {
			refs += `,{"$ref":"#/allOf/` + strings.Repeat("0", i+2) + `"}`
		}
		return `{"allOf":[{"allOf":[` + joined(500, `{}`) + `]}` + refs + `]}`
	},
	"equal hashes": func(n int) string {
		items := make([]string, n)
		for i := range items {
			items[i] = "[" + strings.NewReplacer("0", "1e99,", "1", "-1e99,").Replace(fmt.Sprintf("%010b", i)) + "0]"
		}
		return `{"$schema":"http://json-schema.org/draft-04/schema","enum":[` + strings.Join(items, ",") + `]}`
	},
	"repeats":         func(n int) string { return fmt.Sprintf(`{"pattern":"(?=(?:(?:ab){%d}){2000})"}`, n) },
	"Unicode classes": func(n int) string { return `{"pattern":"(?i)[` + strings.Repeat(`\\pL`, 10*n) + `]"}` },
	"folded ranges":   func(n int) string { return `{"pattern":"(?i)` + strings.Repeat(`[B-\\x{1E942}]`, 2*n) + `"}` },
}

func TestCostlySchemasAreRefused(t *testing.T) {
	t.Parallel()
	for name, schema := range costlySchemas {
		t.Run(name, func(t *testing.T) {
			checks := newChecker().Direct(t.Context())
			if err := checks.Accept("input_schema", []byte(schema(1))); err != nil {
				t.Error(err)
			}
			wantRefusal(t, checks.Accept("input_schema", []byte(schema(1000))), "input_schema: takes more work to compile")
		})
	}
}

// models is a schema of nearly the largest size, as a generator from classes writes it.
var models = chain(170, `{"type":"object","id":"Model@","required":["id"],"additionalProperties":false,"properties":{"id":{"type":"integer"},`+
	`"name":{"type":"string","pattern":"^[\\p{L} ]{1,%}$"},"kind":{"enum":["a","b"]},"tags":{"type":"array","items":{"type":"string"}},`+
	`"on":{"type":"boolean","default":false},"next":{"anyOf":[`+next+`,{"type":"null"}]}}}`, `{}`)

func TestLargeOrdinarySchemasAreAccepted(t *testing.T) {
	t.Parallel()
	flat := `{"properties":{` + joined(2400, `"p@":{"type":"string"}`) + `}}`
	for _, schema := range []string{models, flat, `{"enum":[` + joined(8000, `"v@"`) + `]}`} {
		if err := newChecker().Direct(t.Context()).Accept("schema", []byte(schema)); err != nil {
			t.Errorf("%.60s: %v", schema, err)
		}
	}
}

func TestCheckEndsWithItsContext(t *testing.T) {
	t.Parallel()
	c, _ := compile("schema", []byte(`{"pattern":"^(?=(a+)+$)"}`), &meter{ctx: t.Context(), limit: compileWork})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	m := &meter{ctx: ctx, limit: math.MaxInt, next: quickWork}
	if err := evaluate(c.root, "input", []byte(`"`+strings.Repeat("a", 99)+`!"`), m); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSchemasInMemoryAreBounded(t *testing.T) {
	t.Parallel()
	checker := newChecker()
	const schemas = 12
	for i := range schemas {
		if err := checker.Direct(t.Context()).Accept("schema", fmt.Appendf(nil, `{"pattern":"(?:ab){%d}"}`, 100_000+i)); err != nil {
			t.Fatal(err)
		}
	}
	if kept := checker.cache.Len(); kept == 0 || kept == schemas || checker.cachedBytes > cacheBytes {
		t.Errorf("%d schemas are kept, of %d bytes", kept, checker.cachedBytes)
	}
}

// The benchmarks show the time that a unit of work takes, which should be alike for all.

func benchmarkInputs(b *testing.B, samples []sample) {
	for _, s := range samples {
		b.Run(s.name, func(b *testing.B) {
			c, err := compile("schema", []byte(s.schema), &meter{ctx: b.Context(), limit: compileWork})
			if err != nil {
				b.Fatal(err)
			}
			value := []byte(s.value)
			benchmarkWork(b, baseWork+workPerByte*len(value), func(m *meter) { _ = evaluate(c.root, "input", value, m) })
		})
	}
}

func benchmarkWork(b *testing.B, limit int, work func(*meter)) {
	b.ReportAllocs()
	var m meter
	for b.Loop() {
		m = meter{ctx: b.Context(), limit: limit}
		work(&m)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*m.used), "ns/unit")
	b.ReportMetric(100*float64(m.used)/float64(limit), "%budget")
}

func BenchmarkOrdinaryInputs(b *testing.B) { benchmarkInputs(b, ordinaryInputs()) }
func BenchmarkCostlyInputs(b *testing.B)   { benchmarkInputs(b, costlyInputs(largest)) }

// BenchmarkCostlySchemas compiles about the largest of each kind that is accepted.
func BenchmarkCostlySchemas(b *testing.B) {
	run := func(name, schema string) {
		b.Run(name, func(b *testing.B) {
			benchmarkWork(b, compileWork, func(m *meter) { _, _ = compile("schema", []byte(schema), m) })
		})
	}
	run("ordinary", models)
	for name, schema := range costlySchemas {
		n := 1000
		for ; n > 1; n = n * 7 / 8 {
			if _, err := compile("schema", []byte(schema(n)), &meter{ctx: b.Context(), limit: compileWork}); err == nil {
				break
			}
		}
		run(name, schema(n))
	}
}
