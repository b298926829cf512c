// Package toolschema rewrites JSON Schemas into the subset that MCP hosts and model APIs take.
//
// A rewritten schema is only shown. Values are checked against the original.
package toolschema

import (
	"encoding/json"
	"slices"
	"strings"
)

// Input returns a tool's input schema as a plain object: with no reference, no union at its top, and a type for every property.
func Input(schema []byte) json.RawMessage {
	top := flatten(schema)
	typeProperties(top)
	return encode(top)
}

// Output returns a tool's output schema with no true or false for a property. It allows the same values, since hosts check results against it.
func Output(schema []byte) json.RawMessage {
	top := asObject(parse(schema))
	properties := top.child("properties")
	for name, property := range properties.all() {
		switch property {
		case literal("true"):
			properties.set(name, objectOf())
		case literal("false"):
			properties.set(name, objectOf("not", objectOf()))
		}
	}
	return encode(top)
}

// TakesObject reports whether a schema says that it allows an object: by its type, a reference or a branch of a union.
func TakesObject(schema []byte) bool { return takesObject(inline(schema)) }

func takesObject(schema *object) bool {
	if schema.has("type") {
		return slices.Contains(typesOf(schema), "object")
	}
	return slices.ContainsFunc(schema.list("anyOf"), func(branch any) bool { return takesObject(asObject(branch)) })
}

func typesOf(schema *object) []any {
	if name := schema.text("type"); name != "" {
		return []any{name}
	}
	return schema.list("type")
}

func flatten(schema []byte) *object {
	top := inline(schema)
	hoist(top)
	top.remove("not", "enum", "const")
	top.set("type", "object")
	if !top.has("properties") {
		top.set("properties", objectOf())
	}
	return top
}

// hoist replaces a union of objects by one object with the properties of all. It requires those that every branch does.
func hoist(schema *object) {
	branches := slices.DeleteFunc(slices.Clone(schema.list("anyOf")), func(branch any) bool {
		return asObject(branch).has("type") && !takesObject(asObject(branch))
	})
	if schema.remove("anyOf"); len(branches) == 0 {
		return
	}
	variants, requiredBy := objectOf(), map[any]int{}
	var sets []string
	for _, node := range branches {
		branch := asObject(node)
		hoist(branch)
		for name, property := range branch.child("properties").all() {
			variants.set(name, append(variants.list(name), property))
		}
		for _, name := range requiredOf(branch) {
			requiredBy[name]++
		}
		sets = append(sets, requiredSet(branch))
	}
	properties := objectOf()
	for name := range variants.all() {
		if schemas := distinct(variants.list(name)); len(schemas) == 1 {
			properties.set(name, schemas[0])
		} else {
			properties.set(name, objectOf("anyOf", schemas))
		}
	}
	union := objectOf("properties", properties)
	if required := slices.DeleteFunc(requiredOf(asObject(branches[0])), func(name any) bool { return requiredBy[name] < len(branches) }); len(required) > 0 {
		union.set("required", required)
	}
	merge(schema, union)
	if sets = slices.Compact(sets); len(sets) > 1 {
		describe(schema, "Give at least one of these sets of properties: "+strings.Join(sets, " or ")+".")
	}
}

func requiredOf(schema *object) []any {
	return slices.DeleteFunc(slices.Clone(schema.list("required")), func(name any) bool {
		_, ok := name.(string)
		return !ok
	})
}

// requiredSet spells what a branch requires, as in (kind = "card", number).
func requiredSet(branch *object) string {
	var names []string
	for _, required := range requiredOf(branch) {
		name := required.(string)
		if choices := choicesOf(branch.child("properties").child(name)); len(choices) == 1 {
			name += " = " + string(encode(choices[0].value))
		}
		names = append(names, name)
	}
	return "(" + strings.Join(names, ", ") + ")"
}

// typeProperties gives a type to every property under an inlined schema, and items to every array.
func typeProperties(node any) {
	list, _ := node.([]any)
	for _, item := range list {
		typeProperties(item)
	}
	schema := asObject(node)
	if schema == nil {
		return
	}
	for _, keyword := range []string{"properties", "patternProperties"} {
		for _, property := range schema.child(keyword).all() {
			giveType(asObject(property))
			typeProperties(property)
		}
	}
	for _, keyword := range []string{"anyOf", "items", "prefixItems", "additionalItems", "additionalProperties"} {
		typeProperties(schema.get(keyword))
	}
	if slices.Contains(typesOf(schema), "array") && !schema.has("items") {
		schema.set("items", objectOf())
	}
}

// giveType keeps a host from sending the value as a string, as some do where a schema names no type.
func giveType(schema *object) {
	var types []any
	switch choices := choicesOf(schema); {
	case schema.has("type"):
		return
	case schema.has("anyOf"):
		for _, branch := range schema.list("anyOf") {
			giveType(asObject(branch))
		}
		return
	case len(choices) > 0:
		for _, c := range choices {
			types = append(types, typeOf(c.value))
		}
	case schema.has("properties"):
		types = []any{"object"}
	case schema.has("items"):
		types = []any{"array"}
	default:
		types = []any{"string", "number", "boolean", "object", "array", "null"}
	}
	if types = distinct(types); len(types) == 1 {
		schema.set("type", types[0])
		return
	}
	for i, name := range types {
		types[i] = objectOf("type", name)
	}
	schema.set("anyOf", types)
}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case []any:
		return "array"
	case *object:
		return "object"
	}
	switch value {
	case literal("true"), literal("false"):
		return "boolean"
	case literal("null"):
		return "null"
	}
	return "number"
}
