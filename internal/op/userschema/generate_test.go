package userschema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
)

type object = map[string]any

// generator makes schemas and values from a few names and numbers, so that they often meet.
type generator struct {
	*rand.Rand
	draft    string
	patterns []string
}

var drafts = []string{
	"https://json-schema.org/draft/2020-12/schema", "https://json-schema.org/draft/2020-12/schema", "https://json-schema.org/draft/2019-09/schema",
	"http://json-schema.org/draft-07/schema", "http://json-schema.org/draft-06/schema", "http://json-schema.org/draft-04/schema",
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), patterns: []string{"^a", "b$", "^[a-c]+$", `(?i)É|\d`}}
	g.draft = pick(g, drafts...)
	return g
}

func pick[T any](g *generator, options ...T) T { return options[g.IntN(len(options))] }

func several(count int, one func() any) []any {
	all := make([]any, count)
	for i := range all {
		all[i] = one()
	}
	return all
}

func (g *generator) name() string { return pick(g, "a", "b", "c", "ab", "é\n") }

func (g *generator) number() json.Number {
	return pick[json.Number](g, "0", "-0.0", "1", "1.0", "10e-1", "2", "-2", "0.5", "1.5", "0.1", "0.30", "1E2", "100", "1e-30", "36893488147419103232", "73786976294838206464e3")
}

func (g *generator) byName(one func() any) object {
	members := object{}
	for range g.IntN(4) {
		members[g.name()] = one()
	}
	return members
}

func (g *generator) value(depth int) any {
	inner := func() any { return g.value(depth - 1) }
	switch n := g.IntN(9); {
	case n < 3 && depth > 0:
		return g.byName(inner)
	case n < 5 && depth > 0:
		return several(g.IntN(4), inner)
	}
	return pick[any](g, nil, true, false, g.name(), g.name(), "", "2020-01-01", g.number(), g.number(), g.number())
}

const definitions = 3

func (g *generator) document(depth int) object {
	root, defs := g.keywords(depth), object{}
	for i := range definitions {
		def := g.keywords(depth)
		if g.draft == drafts[0] && g.IntN(3) == 0 {
			def["$id"], def["$dynamicAnchor"] = fmt.Sprint("r", i), "node"
			def[pick(g, "items", "additionalProperties")] = object{"$dynamicRef": "#node"}
		}
		defs[fmt.Sprint("d", i)] = def
	}
	root["$schema"], root["definitions"] = g.draft, defs
	if g.draft == drafts[0] && g.IntN(2) == 0 {
		root["$dynamicAnchor"] = "node"
	}
	return root
}

func (g *generator) schema(depth int) any {
	switch n := g.IntN(12); {
	case n == 0 && g.draft != drafts[5]:
		return g.IntN(2) == 0
	case n < 3:
		return object{"$ref": g.reference()}
	}
	return g.keywords(depth)
}

func (g *generator) reference() string {
	return schemaURL + pick(g, "#", "#/definitions/d0", "#/definitions/d1", "#/definitions/d2")
}

func (g *generator) keywords(depth int) object {
	s := object{}
	sub := func() any { return g.schema(depth - 1) }
	names := func() any { return pick(g, []string{"a"}, []string{"b", "a"}, []string{"c", "é\n"}) }
	for range 1 + g.IntN(3) {
		choices := 11
		if depth > 0 {
			choices = 26
		}
		switch g.IntN(choices) {
		case 0, 1:
			s["type"] = pick[any](g, "object", "array", "string", "integer", "number", "null", []string{"boolean", "integer", "object"})
		case 2:
			s["const"] = g.value(g.IntN(3))
		case 3:
			s["enum"] = several(1+g.IntN(3), func() any { return g.value(g.IntN(2)) })
		case 4:
			s[pick(g, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")] = g.number()
		case 5:
			s[pick(g, "minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains")] = g.IntN(3)
		case 6:
			s["pattern"] = pick(g, g.patterns...)
		case 7:
			s["required"] = names()
		case 8:
			s["uniqueItems"], s["format"] = true, pick(g, "date", "hostname", "unknown")
		case 9:
			s[pick(g, "dependencies", "dependentRequired")] = g.byName(names)
		case 10:
			s[pick(g, "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems")] = false
		case 11, 12, 13:
			s["properties"] = g.byName(sub)
		case 14:
			s["patternProperties"] = object{pick(g, g.patterns...): sub()}
		case 15:
			s[pick(g, "dependencies", "dependentSchemas")] = g.byName(sub)
		case 16:
			s[pick(g, "items", "prefixItems")] = several(1+g.IntN(2), sub)
		case 17, 18, 19:
			s[pick(g, "allOf", "anyOf", "oneOf")] = several(1+g.IntN(3), sub)
		case 20:
			s["if"], s[pick(g, "then", "else")] = sub(), sub()
		case 21:
			s["contains"], s[pick(g, "minContains", "maxContains", "maxItems")] = sub(), g.IntN(3)
		case 22:
			s["$ref"] = g.reference()
		default:
			s[pick(g, "items", "not", "propertyNames", "additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems")] = sub()
		}
	}
	return s
}

func encode(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}
