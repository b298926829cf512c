package op

import (
	"iter"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/platform/problem"
)

// RefPrefix begins every reference to a model.
const RefPrefix = "#/components/schemas/"

const (
	maxBytesKeyword = "x-max-bytes"
	batchKeyword    = "x-batch"
	nonblankKeyword = "x-nonblank"
)

// models derives schemas from Go types: huma's, and then what Tenure's tags add.
type models struct {
	huma.Registry
	refined map[*huma.Schema]bool
}

func newModels() *models {
	m := &models{huma.NewMapRegistry(RefPrefix, modelName), map[*huma.Schema]bool{}}
	m.ref(reflect.TypeFor[problem.Problem]())
	return m
}

// modelName calls Page[Run] RunPage.
func modelName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	if strings.HasPrefix(t.Name(), "Page[") {
		return strings.TrimPrefix(name, "Page") + "Page"
	}
	return name
}

func (m *models) ref(t reflect.Type) *huma.Schema {
	defer m.refineModels()
	return m.Schema(t, true, "")
}

// inline describes a struct without making a model of it.
func (m *models) inline(t reflect.Type) *huma.Schema {
	s := huma.SchemaFromType(m.Registry, t)
	refine(s, t)
	m.refineModels()
	return s
}

func (m *models) refineModels() {
	for name, s := range m.Map() {
		if !m.refined[s] {
			m.refined[s] = true
			refine(s, m.TypeFromRef(RefPrefix+name))
		}
	}
}

func refine(object *huma.Schema, t reflect.Type) {
	for name, field := range fields(t) {
		s := object.Properties[name]
		optional := strings.Contains(field.Tag.Get("json"), ",omitzero")
		// A pointer is nullable unless omitzero leaves its nil out, or if its tag says so.
		s.Nullable = field.Type.Kind() == reflect.Pointer && (!optional || field.Tag.Get("nullable") == "true")
		if s.Nullable && s.Enum != nil {
			s.Enum = append(s.Enum, nil)
		}
		if s.Nullable && s.Ref != "" {
			*s = huma.Schema{Description: s.Description, AnyOf: []*huma.Schema{{Ref: s.Ref}, {Type: huma.TypeNull}}}
		}
		text := s
		for text.Items != nil {
			text = text.Items
			text.Nullable = false
		}
		switch field.Tag.Get("is") {
		case "name":
			text.Pattern = authz.NamePattern
		case "batch":
			s.Extensions = map[string]any{batchKeyword: true}
		}
		if n, err := strconv.Atoi(field.Tag.Get("maxBytes")); err == nil {
			text.Extensions = map[string]any{maxBytesKeyword: n}
		}
		if field.Tag.Get("is") == "nonblank" {
			text.MinLength = new(1)
			if text.Extensions == nil {
				text.Extensions = map[string]any{}
			}
			text.Extensions[nonblankKeyword] = true
		}
		text.PrecomputeMessages()
	}
}

// fields yields the JSON fields of a struct in order, those of embedded structs included.
func fields(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch {
			case field.Anonymous && name == "":
				for name, inner := range fields(field.Type) {
					if !yield(name, inner) {
						return
					}
				}
			case field.IsExported() && name != "-":
				if !yield(name, field) {
					return
				}
			}
		}
	}
}

// Models returns every named schema. One that a response can hold allows the
// properties that a later release may add.
func (r *Registry) Models() map[string]*huma.Schema {
	var results []*huma.Schema
	for _, o := range r.operations {
		results = append(results, o.Result, o.Event, o.Plan)
	}
	out := maps.Clone(r.models.Map())
	for name, s := range r.Reachable(append(results, &huma.Schema{Ref: RefPrefix + "Problem"})...) {
		open := *s
		open.AdditionalProperties = nil
		out[name] = &open
	}
	return out
}

// Reachable returns the models that the schemas refer to, at any depth.
func (r *Registry) Reachable(schemas ...*huma.Schema) map[string]*huma.Schema {
	found := map[string]*huma.Schema{}
	var walk func(*huma.Schema)
	walk = func(s *huma.Schema) {
		if s == nil {
			return
		}
		if name, ok := strings.CutPrefix(s.Ref, RefPrefix); ok && found[name] == nil {
			found[name] = r.models.SchemaFromRef(s.Ref)
			walk(found[name])
		}
		values, _ := s.AdditionalProperties.(*huma.Schema)
		walk(values)
		walk(s.Items)
		for _, inner := range s.Properties {
			walk(inner)
		}
		for _, inner := range s.AnyOf {
			walk(inner)
		}
	}
	for _, s := range schemas {
		walk(s)
	}
	return found
}
