package toolschema

import (
	"bytes"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// inline returns a schema without references or allOf, and with anyOf for oneOf.
//
// Where a reference is recursive, only its target's type is kept. So it is for the
// deeper references of a schema that would otherwise grow past eight times its size.
func inline(text []byte) (schema *object) {
	root := parse(text)
	for _, depth := range []int{32, 3, 1, 0} {
		in := inliner{root: root, open: map[*object]bool{}, depth: depth, budget: 8*len(text) + 32<<10}
		if schema = in.schema(root); in.budget >= 0 {
			break
		}
	}
	return schema
}

type inliner struct {
	root any
	// named holds the subschemas that have an $id or an anchor.
	named map[string]*object
	// open holds the subschemas that enclose the current one.
	open map[*object]bool
	// depth is how many more references may be followed, and budget how many more bytes written.
	depth, budget int
}

func (in *inliner) schema(node any) *object {
	source, out := asObject(node), objectOf()
	if in.budget -= 2; node == literal("false") {
		return objectOf("not", objectOf())
	}
	if source == nil || in.budget < 0 {
		return out
	}
	if !in.open[source] {
		in.open[source] = true
		defer delete(in.open, source)
	}
	var parts []*object
	var note string
	for keyword, value := range source.all() {
		in.budget -= len(keyword)
		switch keyword {
		case "$defs", "definitions", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "discriminator", "unevaluatedProperties", "unevaluatedItems":
		case "$ref", "$dynamicRef", "$recursiveRef":
			var target *object
			target, note = in.follow(source.text(keyword))
			parts = append(parts, target)
		case "allOf":
			for _, part := range source.list(keyword) {
				parts = append(parts, in.schema(part))
			}
		case "anyOf", "oneOf": // Two branches that have lost their references may both fit.
			parts = append(parts, objectOf("anyOf", in.each(source.list(keyword))))
		case "properties", "patternProperties":
			out.set(keyword, in.properties(source.child(keyword)))
		case "items", "prefixItems", "additionalItems", "additionalProperties", "propertyNames":
			out.set(keyword, in.subschemas(value))
		case "not", "if", "then", "else", "contains", "dependentSchemas", "dependencies", "contentSchema":
			// Here a looser subschema could make the whole stricter.
			if text := in.charge(value); !bytes.Contains(text, []byte(`"$ref"`)) && !bytes.Contains(text, []byte(`Ref":`)) {
				out.set(keyword, value)
			}
		default:
			in.charge(value)
			out.set(keyword, value)
		}
	}
	for _, part := range parts {
		merge(out, part)
	}
	describe(out, note)
	return out
}

func (in *inliner) charge(value any) []byte {
	text := encode(value)
	in.budget -= len(text)
	return text
}

func (in *inliner) each(nodes []any) []any {
	out := make([]any, len(nodes))
	for i, node := range nodes {
		out[i] = in.schema(node)
	}
	return out
}

func (in *inliner) subschemas(value any) any {
	if nodes, ok := value.([]any); ok {
		return in.each(nodes)
	}
	if value == literal("false") {
		return value
	}
	return in.schema(value)
}

func (in *inliner) properties(source *object) *object {
	out := objectOf()
	for name, node := range source.all() {
		if in.budget -= len(name); node != literal("false") {
			out.set(name, in.schema(node))
		}
	}
	return out
}

// follow returns a reference's target, and a sentence for the description if that is cut short.
func (in *inliner) follow(ref string) (_ *object, note string) {
	target := in.resolve(ref)
	source, cut := asObject(target), objectOf()
	switch {
	case in.open[source] && source == in.root:
		note = "It has the same form as the whole input."
	case in.open[source]:
		note = "It has the same form as the enclosing " + strings.TrimPrefix(path.Base(ref), "#") + "."
	case in.depth > 0:
		in.depth--
		defer func() { in.depth++ }()
		return in.schema(target), ""
	}
	if source.has("type") {
		cut.set("type", source.get("type"))
	}
	return cut, note
}

// resolve returns nil for a reference that it cannot follow, which then allows anything.
func (in *inliner) resolve(ref string) any {
	resource, fragment, _ := strings.Cut(ref, "#")
	fragment, err := url.PathUnescape(fragment)
	switch {
	case err != nil:
		return nil
	case fragment != "" && fragment[0] != '/':
		return in.lookUp("#" + fragment)
	}
	node := in.root
	if resource != "" {
		node = in.lookUp(path.Base(resource))
	}
	for token := range jsontext.Pointer(fragment).Tokens() {
		items, isList := node.([]any)
		if i, err := strconv.Atoi(token); isList && err == nil && i >= 0 && i < len(items) {
			node = items[i]
		} else {
			node = asObject(node).get(token)
		}
	}
	return node
}

func (in *inliner) lookUp(name string) *object {
	if in.named == nil {
		in.named = map[string]*object{}
		in.index(in.root)
	}
	return in.named[name]
}

func (in *inliner) index(node any) {
	items, _ := node.([]any)
	for _, item := range items {
		in.index(item)
	}
	source := asObject(node)
	for keyword, value := range source.all() {
		switch name := source.text(keyword); {
		case name == "":
			in.index(value)
		case keyword == "$id":
			in.named[path.Base(name)] = source
		case keyword == "$anchor" || keyword == "$dynamicAnchor":
			in.named["#"+name] = source
		}
	}
}

// merge adds to a schema another that must also hold. Of a keyword that both have, the first stays.
func merge(into, part *object) {
	if into.has("anyOf") {
		hoist(part)
	}
	for keyword, value := range part.all() {
		switch {
		case !into.has(keyword):
			into.set(keyword, value)
		case keyword == "required":
			into.set(keyword, distinct(slices.Concat(into.list(keyword), part.list(keyword))))
		case keyword == "properties":
			properties := into.child(keyword)
			for name, property := range asObject(value).all() {
				if properties.has(name) {
					merge(properties.child(name), asObject(property))
				} else {
					properties.set(name, property)
				}
			}
		}
	}
}

func distinct(values []any) []any {
	seen := map[string]bool{}
	return slices.DeleteFunc(values, func(value any) bool {
		text := string(encode(value))
		repeated := seen[text]
		seen[text] = true
		return repeated
	})
}

// describe adds a sentence to a schema's description.
func describe(schema *object, sentence string) {
	if sentence != "" {
		schema.set("description", strings.TrimSpace(schema.text("description")+" "+sentence))
	}
}
