package op

import (
	"bytes"
	"errors"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/platform/problem"
)

// decode returns a pointer to the operation's input, checked against its schema.
func (r *Registry) decode(o *Operation, req Request) (any, error) {
	in := reflect.New(o.in).Interface()
	if req.Surface != REST {
		return in, r.fill(in, req.Body, o.Arguments, o.LooseText)
	}
	body := o.Body
	if body == nil {
		body = &huma.Schema{Type: huma.TypeObject}
	}
	if err := r.fill(in, req.Body, body, o.LooseText); err != nil {
		return nil, err
	}
	if len(o.Params) == 0 && len(req.Query) == 0 {
		return in, nil
	}
	params, schema, err := o.paramsAsJSON(req)
	if err != nil {
		return nil, err
	}
	for name, field := range fields(o.in) {
		if field.Tag.Get("in") != "path,body" {
			continue
		}
		if repeated := reflect.ValueOf(in).Elem().FieldByName(field.Name).String(); repeated != "" && repeated != req.Path[name] {
			return nil, problem.Invalid(name, "is %q in the body and %q in the path", repeated, req.Path[name])
		}
	}
	return in, r.fill(in, params, schema, false)
}

func (r *Registry) fill(in any, document []byte, s *huma.Schema, loose bool) error {
	if len(bytes.TrimSpace(document)) == 0 {
		document = []byte("{}")
	}
	if err := r.check(document, s, loose); err != nil {
		return err
	}
	err := jsonv2.Unmarshal(document, in, jsontext.AllowInvalidUTF8(loose))
	if e, ok := errors.AsType[*jsonv2.SemanticError](err); ok {
		return problem.Invalid(Location(slices.Collect(e.JSONPointer.Tokens())), "cannot be read: %v", e.Err)
	}
	return err
}

// paramsAsJSON turns the URL's parameters into an object, so that one checker serves all input.
func (o *Operation) paramsAsJSON(req Request) ([]byte, *huma.Schema, error) {
	schema := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}}
	values := map[string]any{}
	var known []string
	for _, p := range o.Params {
		schema.Properties[p.Name] = p.Schema
		if p.Required {
			schema.Required = append(schema.Required, p.Name)
		}
		texts := []string{req.Path[p.Name]}
		switch p.In {
		case "query":
			texts, known = req.Query[p.Name], append(known, p.Name)
		case "header":
			texts = req.Header.Values(p.HeaderName())
		}
		switch {
		case len(texts) == 0:
		case p.Schema.Type == huma.TypeArray:
			values[p.Name] = texts
		case len(texts) > 1:
			return nil, nil, problem.Invalid(p.Name, "is given %d times", len(texts))
		case p.Schema.Type != huma.TypeString && texts[0] != "null" && jsontext.Value(texts[0]).IsValid():
			values[p.Name] = jsontext.Value(texts[0])
		default:
			values[p.Name] = texts[0]
		}
	}
	for name := range req.Query {
		if !slices.Contains(known, name) {
			return nil, nil, problem.Invalid(name, "is not a query parameter here; they are %v", known)
		}
	}
	document, err := jsonv2.Marshal(values)
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return nil, nil, problem.Invalid(Location(slices.Collect(e.JSONPointer.Tokens())), "is not valid UTF-8")
	}
	return document, schema, err
}
