package toolschema

import (
	"bytes"
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A JSON value is an *object, a []any, a string or a literal. Members keep their order, and numbers their spelling.

// literal is a number, true, false or null.
type literal string

// object is a JSON object. A nil one reads as empty.
type object struct {
	names   []string
	members map[string]any
}

// objectOf takes names and values in turn.
func objectOf(pairs ...any) *object {
	o := &object{members: map[string]any{}}
	for pair := range slices.Chunk(pairs, 2) {
		o.set(pair[0].(string), pair[1])
	}
	return o
}

func (o *object) get(name string) any {
	if o == nil {
		return nil
	}
	return o.members[name]
}

func (o *object) has(name string) bool { return o.get(name) != nil }

func (o *object) child(name string) *object { return asObject(o.get(name)) }

func (o *object) list(name string) []any {
	items, _ := o.get(name).([]any)
	return items
}

func (o *object) text(name string) string {
	text, _ := o.get(name).(string)
	return text
}

func (o *object) set(name string, value any) {
	if !o.has(name) {
		o.names = append(o.names, name)
	}
	o.members[name] = value
}

func (o *object) remove(names ...string) {
	o.names = slices.DeleteFunc(o.names, func(name string) bool { return slices.Contains(names, name) })
	for _, name := range names {
		delete(o.members, name)
	}
}

func (o *object) all() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if o == nil {
			return
		}
		for _, name := range o.names {
			if !yield(name, o.members[name]) {
				return
			}
		}
	}
}

func asObject(value any) *object {
	o, _ := value.(*object)
	return o
}

// parse returns nil for what is not JSON.
func parse(text []byte) any {
	value, err := read(jsontext.NewDecoder(bytes.NewBuffer(text)))
	if err != nil {
		return nil
	}
	return value
}

func read(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	kind := token.Kind()
	switch kind {
	case '"':
		return token.String(), nil
	case '{', '[':
	default:
		return literal(token.String()), nil
	}
	items := []any{}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		item, err := read(d)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := d.ReadToken(); err != nil || kind == '[' {
		return items, err
	}
	return objectOf(items...), nil
}

func encode(value any) []byte { return appendValue(nil, value) }

func appendValue(out []byte, value any) []byte {
	switch v := value.(type) {
	case literal:
		return append(out, v...)
	case string:
		out, _ = jsontext.AppendQuote(out, v) // It was parsed, so it is valid UTF-8.
		return out
	case []any:
		out = append(out, '[')
		for _, item := range v {
			out = append(appendValue(out, item), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	}
	out = append(out, '{')
	for name, member := range asObject(value).all() {
		out = append(appendValue(append(appendValue(out, name), ':'), member), ',')
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}
