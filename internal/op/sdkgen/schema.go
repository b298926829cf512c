package sdkgen

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
)

// schema is the subset of JSON Schema that affects a generated type.
type schema struct {
	Ref         string `json:"$ref"`
	Description string
	Type        kinds
	Format      string
	Enum        []json.RawMessage
	Items       *schema
	Properties  map[string]*schema
	Required    []string
	Values      *schema `json:"additionalProperties"`
	AnyOf       []*schema
	OneOf       []*schema
}

func (s *schema) UnmarshalJSON(text []byte) error {
	if text[0] != '{' {
		return nil // true or false
	}
	type plain schema
	return json.Unmarshal(text, (*plain)(s))
}

// kinds is the keyword "type", which is one name or several.
type kinds []string

func (k *kinds) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]string)(k))
}

func (s *schema) model() string { return path.Base(s.Ref) }

// field is a property of a model or an argument of an operation.
type field struct {
	Name     string
	In       string // "path", "query", "header" or "body"
	Required bool
	Schema   *schema
}

// IsTime reports whether the SDK takes the language's own time in place of a text.
func (f field) IsTime() bool { return f.Schema.Format == "date-time" }

// fields lists the required properties in the order of their declaration, and then the rest.
func (s *schema) fields() (all []field) {
	for _, name := range s.Required {
		all = append(all, field{name, "body", true, s.Properties[name]})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if !slices.Contains(s.Required, name) {
			all = append(all, field{name, "body", false, s.Properties[name]})
		}
	}
	return all
}

func only(fields []field, keep func(field) bool) []field {
	return slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return !keep(f) })
}

// language is how types are spelled.
type language struct {
	anything    string
	scalars     map[string]string
	list, table func(of string) string
	literals    func(values []string) string
}

// spell gives the type of a schema. prefix goes before the name of a model.
func (l language) spell(prefix string, s *schema) string {
	if s == nil {
		return l.anything
	}
	var union, values []string
	if s.Ref != "" {
		union = append(union, prefix+s.model())
	}
	for _, alternative := range slices.Concat(s.AnyOf, s.OneOf) {
		union = append(union, l.spell(prefix, alternative))
	}
	for _, value := range s.Enum {
		if string(value) != "null" {
			values = append(values, string(value))
		}
	}
	for _, kind := range s.Type {
		switch {
		case kind == "array":
			union = append(union, l.list(l.spell(prefix, s.Items)))
		case kind == "object":
			union = append(union, l.table(l.spell(prefix, s.Values)))
		case kind != "null" && values != nil:
			union = append(union, l.literals(values))
		default:
			union = append(union, l.scalars[kind])
		}
	}
	if union == nil || slices.Contains(union, l.anything) {
		return l.anything
	}
	return strings.Join(slices.Compact(union), " | ")
}
