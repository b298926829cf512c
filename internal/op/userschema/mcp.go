package userschema

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/op/toolschema"
	"github.com/tenure/tenure/internal/platform/problem"
)

// shape is the part of a schema that MCP restricts.
type shape struct {
	Type       any                        `json:"type"`
	Properties map[string]json.RawMessage `json:"properties"`
	Items      *struct {
		Enum  []json.RawMessage `json:"enum"`
		AnyOf []json.RawMessage `json:"anyOf"`
	} `json:"items"`
}

func shapeOf(schema []byte) (s shape) {
	// A schema of another form, such as true, has no type, and that is what is reported.
	_ = json.Unmarshal(schema, &s)
	return s
}

// AcceptToolInput refuses an input schema that an MCP tool cannot have.
func AcceptToolInput(location string, schema []byte) error {
	if !toolschema.TakesObject(schema) {
		return problem.Invalid(location, `must have "type": "object", or be a union of such schemas, because an MCP tool takes named arguments`)
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(schema))
	for token, err := decoder.ReadToken(); err == nil; token, err = decoder.ReadToken() {
		if token.Kind() == '"' && token.String() == "x-mcp-header" {
			return problem.Invalid(location, "must not use x-mcp-header, which would put arguments in headers and so in gateways' logs")
		}
	}
	return nil
}

// AcceptQuestion refuses a schema that is not a flat form, which is all that MCP elicitation can show.
func (s *Checks) AcceptQuestion(location string, schema []byte) error {
	if err := s.Accept(location, schema); err != nil {
		return err
	}
	form := shapeOf(schema)
	if form.Type != "object" {
		return problem.Invalid(location, `must have "type": "object"`)
	}
	for name, property := range form.Properties {
		field := shapeOf(property)
		kind, _ := field.Type.(string)
		choices := kind == "array" && field.Items != nil && len(field.Items.Enum)+len(field.Items.AnyOf) > 0
		if !choices && !slices.Contains([]string{"string", "number", "integer", "boolean"}, kind) {
			return problem.Invalid(place(location, []string{"properties", name}),
				"must be a string, a number, an integer, a boolean or an array of choices: a question is a flat form")
		}
	}
	return nil
}
