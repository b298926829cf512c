package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
)

// property is as much of a question's schema as a form shows. The server checks an answer against all of it.
type property struct {
	Type, Title, Description, Format string
	Default, Const                   json.RawMessage
	Enum                             []json.RawMessage
	EnumNames                        []string
	OneOf, AnyOf                     []property
	Items                            *property
	Minimum, Maximum                 *float64
	MaxLength                        *int
}

// field is one control of a question's form.
type field struct {
	property
	Name, Label string
	// Control is the form's name for it, which a user's text could not safely be.
	Control  string
	Required bool
	Choices  []choice
	// Values are what is filled in: a text, or the places of the choices.
	Values []string
}

type choice struct {
	Label string
	value json.RawMessage
}

// fieldsOf lists a schema's fields in the order in which they were written, filled with their defaults.
func fieldsOf(schema json.RawMessage) (fields []field) {
	var form struct {
		Properties json.RawMessage
		Required   []string
	}
	// The schema has been accepted, and a keyword of another shape than these is only not shown.
	_ = json.Unmarshal(schema, &form)
	properties := jsontext.NewDecoder(bytes.NewReader(form.Properties))
	for _, err := properties.ReadToken(); err == nil && properties.PeekKind() == '"'; {
		f := field{Control: "f" + strconv.Itoa(len(fields))}
		var text jsontext.Value
		if err = jsonv2.UnmarshalDecode(properties, &f.Name); err == nil {
			text, err = properties.ReadValue()
		}
		_ = json.Unmarshal(text, &f.property)
		f.Label, f.Required = cmp.Or(f.Title, strings.ReplaceAll(f.Name, "_", " ")), slices.Contains(form.Required, f.Name)
		f.Choices = f.choices()
		f.Values = f.defaults()
		fields = append(fields, f)
	}
	return fields
}

func (p property) choices() (list []choice) {
	if p.Items != nil {
		return p.Items.choices()
	}
	for i, value := range p.Enum {
		if list = append(list, choice{textOf(value), value}); i < len(p.EnumNames) {
			list[i].Label = p.EnumNames[i]
		}
	}
	for _, option := range slices.Concat(p.OneOf, p.AnyOf, []property{{Const: p.Const}}) {
		if option.Const != nil {
			list = append(list, choice{cmp.Or(option.Title, textOf(option.Const)), option.Const})
		}
	}
	if list == nil && p.Type == "boolean" {
		return []choice{{"Yes", json.RawMessage("true")}, {"No", json.RawMessage("false")}}
	}
	return list
}

// textOf is a JSON string's text, or any other value as it is written.
func textOf(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text)
	return text
}

const localTime = "2006-01-02T15:04"

func (f field) defaults() (values []string) {
	given := []json.RawMessage{f.Default}
	if f.Default == nil || string(f.Default) == "null" {
		return nil
	}
	if at, err := time.Parse(time.RFC3339, textOf(f.Default)); err == nil && f.Format == "date-time" {
		return []string{at.UTC().Format(localTime)}
	}
	if f.Choices == nil {
		return []string{textOf(f.Default)}
	}
	if f.Type == "array" {
		given = nil
		_ = json.Unmarshal(f.Default, &given)
	}
	for i, c := range f.Choices {
		if slices.ContainsFunc(given, func(value json.RawMessage) bool { return textOf(value) == textOf(c.value) }) {
			values = append(values, strconv.Itoa(i))
		}
	}
	return values
}

// Input is the type of the HTML input, or "" for a text area.
func (f field) Input() string {
	switch {
	case f.Type == "array":
		return "checkbox"
	case f.Choices != nil:
		return "radio"
	case f.Type != "string":
		return "number"
	case f.Format == "" && f.MaxLength != nil && *f.MaxLength <= 200:
		return "text"
	}
	return map[string]string{"email": "email", "uri": "url", "date": "date", "date-time": "datetime-local"}[f.Format]
}

// Value is what a text or a number is filled with.
func (f field) Value() string { return strings.Join(f.Values, "") }

// Chosen reports whether the choice at a place is.
func (f field) Chosen(place int) bool { return slices.Contains(f.Values, strconv.Itoa(place)) }

// fill puts a posted form into the fields, and returns it as an answer's payload.
func fill(fields []field, form url.Values) (payload map[string]any, err error) {
	payload = map[string]any{}
	for i := range fields {
		f := &fields[i]
		f.Values = form[f.Control]
		// A required text may be empty, and so may a required list of choices.
		if f.Value() == "" && (!f.Required || (f.Type != "array" && (f.Type != "string" || f.Choices != nil))) {
			continue
		}
		value, bad := f.read()
		payload[f.Name], err = value, cmp.Or(err, bad)
	}
	return payload, err
}

func (f field) read() (any, error) {
	text := f.Value()
	switch f.Input() {
	case "checkbox", "radio":
		chosen := []json.RawMessage{}
		for i, c := range f.Choices {
			if f.Chosen(i) {
				chosen = append(chosen, c.value)
			}
		}
		if f.Type == "array" {
			return chosen, nil
		}
		if len(chosen) != 1 {
			return nil, problem.Invalid(f.Label, "takes one of its choices")
		}
		return chosen[0], nil
	case "number":
		n, err := strconv.ParseFloat(text, 64)
		switch {
		case err != nil || math.IsInf(n, 0) || math.IsNaN(n):
			return nil, problem.Invalid(f.Label, "must be a number")
		case jsontext.Value(text).IsValid() && !strings.ContainsAny(text, ".eE"):
			return jsontext.Value(text), nil // A large integer keeps all its digits.
		}
		return n, nil
	case "datetime-local":
		for _, layout := range []string{localTime, localTime + ":05"} {
			if at, err := time.Parse(layout, text); err == nil {
				return at, nil
			}
		}
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil // Browsers send a line's end as two characters.
}

// answerLine is one field of an answer, in the form's words.
type answerLine struct{ Label, Text string }

func describe(fields []field, payload json.RawMessage) (lines []answerLine) {
	var given map[string]json.RawMessage
	_ = json.Unmarshal(payload, &given) // A declined question has none.
	for _, f := range fields {
		if f.Default = given[f.Name]; f.Default == nil {
			continue
		}
		line := answerLine{f.Label, textOf(f.Default)}
		if f.Values = f.defaults(); f.Choices != nil {
			var labels []string
			for i, c := range f.Choices {
				if f.Chosen(i) {
					labels = append(labels, c.Label)
				}
			}
			line.Text = strings.Join(labels, ", ")
		}
		lines = append(lines, line)
	}
	return lines
}
