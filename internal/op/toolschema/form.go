package toolschema

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Form returns a question's schema as an elicitation's, which allows few keywords and only strings as choices.
// What it cannot say goes into a field's description. Answer undoes the change to the choices.
func Form(schema []byte) json.RawMessage {
	top, fields := flatten(schema), objectOf()
	for name, property := range top.child("properties").all() {
		fields.set(name, fieldOf(asObject(property)))
	}
	form := objectOf("type", "object", "properties", fields)
	if required := slices.DeleteFunc(requiredOf(top), func(name any) bool { return !fields.has(name.(string)) }); len(required) > 0 {
		form.set("required", required)
	}
	return encode(form)
}

// HasMultiSelect reports whether the Form of a schema has a field that takes several choices.
func HasMultiSelect(schema []byte) bool {
	for _, property := range flatten(schema).child("properties").all() {
		if kindOf(asObject(property)) == multiSelect {
			return true
		}
	}
	return false
}

// Answer returns what was entered into the Form of a schema as a value for that schema.
func Answer(schema []byte, entered json.RawMessage) json.RawMessage {
	answer, changed := asObject(parse(entered)), false
	restore := func(value any, choices map[string]any) any {
		if label, ok := value.(string); ok && choices[label] != nil && typeOf(choices[label]) != "string" {
			changed = true
			return choices[label]
		}
		return value
	}
	for name, node := range flatten(schema).child("properties").all() {
		if !answer.has(name) {
			continue
		}
		switch property := asObject(node); kindOf(property) {
		case singleSelect:
			answer.set(name, restore(answer.get(name), byLabel(choicesOf(property))))
		case multiSelect:
			choices, picked := byLabel(choicesOf(property.child("items"))), answer.list(name)
			for i := range picked {
				picked[i] = restore(picked[i], choices)
			}
		case jsonText:
			if text := []byte(answer.text(name)); json.Valid(text) && parse(text) != nil {
				answer.set(name, parse(text))
				changed = true
			}
		}
	}
	if !changed {
		return entered
	}
	return encode(answer)
}

// The kinds of field beside string, number, integer and boolean.
const (
	singleSelect = "single select"
	multiSelect  = "multi-select"
	jsonText     = "JSON text"
)

func kindOf(property *object) string {
	var kind string
	if types := slices.DeleteFunc(slices.Clone(typesOf(property)), func(name any) bool { return name == "null" }); len(types) > 0 {
		kind, _ = types[0].(string)
	}
	switch {
	case kind == "boolean":
		return kind
	case kind == "array" && len(choicesOf(property.child("items"))) > 0:
		return multiSelect
	case len(choicesOf(property)) > 0:
		return singleSelect
	case kind == "string" || kind == "number" || kind == "integer":
		return kind
	}
	return jsonText
}

func fieldOf(property *object) *object {
	kind := kindOf(property)
	field := objectOf("type", kind)
	keep := func(valueType string, keywords ...string) {
		for _, keyword := range keywords {
			if property.has(keyword) && typeOf(property.get(keyword)) == valueType {
				field.set(keyword, property.get(keyword))
			}
		}
	}
	keep("string", "title", "description")
	switch kind {
	case "boolean":
		keep("boolean", "default")
	case "number", "integer":
		keep("number", "minimum", "maximum", "default")
		for _, rule := range [][2]string{{"exclusiveMinimum", "More than "}, {"exclusiveMaximum", "Less than "}, {"multipleOf", "A multiple of "}} {
			if bound, ok := property.get(rule[0]).(literal); ok && typeOf(bound) == "number" {
				describe(field, rule[1]+string(bound)+".")
			}
		}
	case "string":
		keep("number", "minLength", "maxLength")
		keep("string", "default")
		switch format := property.text("format"); {
		case slices.Contains([]string{"email", "uri", "date", "date-time"}, format):
			field.set("format", format)
		case format != "":
			describe(field, "Format: "+format+".")
		case property.has("pattern"):
			describe(field, "Pattern: "+property.text("pattern"))
		}
	case singleSelect:
		field.set("type", "string")
		offer(field, "oneOf", choicesOf(property))
		if property.has("default") && byLabel(choicesOf(property))[labelOf(property.get("default"))] != nil {
			field.set("default", labelOf(property.get("default")))
		}
	case multiSelect:
		items := objectOf("type", "string")
		offer(items, "anyOf", choicesOf(property.child("items")))
		field.set("type", "array")
		field.set("items", items)
		keep("number", "minItems", "maxItems")
		for _, value := range property.list("default") {
			field.set("default", append(field.list("default"), labelOf(value)))
		}
	default:
		field.set("type", "string")
		describe(field, "Enter it as JSON.")
	}
	return field
}

type choice struct {
	value any
	title string
}

// choicesOf lists the values that an inlined schema allows, or none if it does not list them all.
func choicesOf(schema *object) (choices []choice) {
	if schema.has("const") {
		return []choice{{schema.get("const"), schema.text("title")}}
	}
	titles := schema.list("enumNames")
	for i, value := range schema.list("enum") {
		c := choice{value: value}
		if i < len(titles) {
			c.title, _ = titles[i].(string)
		}
		choices = append(choices, c)
	}
	if len(choices) > 0 {
		return choices
	}
	for _, branch := range schema.list("anyOf") {
		more := choicesOf(asObject(branch))
		if len(more) == 0 && asObject(branch).text("type") != "null" {
			return nil
		}
		choices = append(choices, more...)
	}
	return choices
}

// offer lists choices as an enum, or under the keyword if any has a title.
func offer(field *object, keyword string, choices []choice) {
	titled := slices.ContainsFunc(choices, func(c choice) bool { return c.title != "" })
	options := make([]any, len(choices))
	for i, c := range choices {
		label := labelOf(c.value)
		if options[i] = label; titled {
			options[i] = objectOf("const", label, "title", cmp.Or(c.title, label))
		}
	}
	if !titled {
		keyword = "enum"
	}
	field.set(keyword, distinct(options))
}

func labelOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	return string(encode(value))
}

// byLabel prefers a string to another value that is spelled alike.
func byLabel(choices []choice) map[string]any {
	values := map[string]any{}
	for _, c := range choices {
		if label := labelOf(c.value); values[label] == nil || typeOf(c.value) == "string" {
			values[label] = c.value
		}
	}
	return values
}
