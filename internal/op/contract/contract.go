// Package contract derives the published contract from the operations' declarations:
// OpenAPI 3.1, the JSON Schema 2020-12 models, the catalog and the reference page.
package contract

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/version"
)

type object = map[string]any

// Documents are the files of contracts/. The server also serves all but Tools.
type Documents struct {
	OpenAPI, Schemas, Catalog, Tools []byte
}

// Build derives the documents from the registry.
func Build(r *op.Registry) (d Documents, err error) {
	models := r.Models()
	for _, o := range r.Operations() {
		if o.Body != nil {
			models[requestName(o)] = o.Body
		}
	}
	if d.OpenAPI, err = render(openAPI(r.Operations(), models)); err != nil {
		return d, err
	}
	if d.Catalog, err = render(catalog(r.Operations())); err != nil {
		return d, err
	}
	if d.Tools, err = render(tools(r.Operations())); err != nil {
		return d, err
	}
	d.Tools = bytes.ReplaceAll(d.Tools, []byte(`"`+op.RefPrefix), []byte(`"schemas.json#/$defs/`))
	d.Schemas, err = render(object{
		"$schema": "https://json-schema.org/draft/2020-12/schema",
		"title":   "Tenure models " + version.Number,
		"$defs":   models,
	})
	d.Schemas = localRefs(d.Schemas)
	return d, err
}

// SelfContained returns a schema with the models that it refers to under $defs, as an MCP tool needs it.
func SelfContained(r *op.Registry, s *huma.Schema, models map[string]*huma.Schema) (json.RawMessage, error) {
	if name, ok := strings.CutPrefix(s.Ref, op.RefPrefix); ok {
		s = models[name]
	}
	whole := *s
	defs := r.Reachable(s)
	for name := range defs {
		defs[name] = models[name]
	}
	if len(defs) > 0 {
		whole.Extensions = object{"$defs": defs}
	}
	document, err := json.Marshal(&whole)
	return localRefs(document), err
}

func localRefs(document []byte) []byte {
	return bytes.ReplaceAll(document, []byte(`"`+op.RefPrefix), []byte(`"#/$defs/`))
}

// render writes a document with sorted keys, so that its diffs can be reviewed.
func render(document object) ([]byte, error) {
	text, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	value := jsontext.Value(text)
	if err := value.Format(jsontext.WithIndent("  "), jsontext.ReorderRawObjects(true)); err != nil {
		return nil, err
	}
	return []byte(`{"x-generated": "by make generate; do not edit",` + string(value[1:]) + "\n"), nil
}

func requestName(o *op.Operation) string { return pascal(o.ID) + "Request" }

func pascal(snake string) string {
	var b strings.Builder
	for word := range strings.SplitSeq(snake, "_") {
		b.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return b.String()
}

// description adds the stability marks to an operation's own text.
func description(o *op.Operation) string {
	switch o.Stability {
	case op.Preview:
		return strings.TrimSpace("Preview: this may change, and is served only with --preview. " + o.Description)
	case op.Deprecated:
		return strings.TrimSpace("Deprecated: use " + o.ReplacedBy + ". " + o.Description)
	}
	return o.Description
}

// Describe returns an operation's summary and description as one text.
func Describe(o *op.Operation) string { return strings.TrimSpace(o.Summary + " " + description(o)) }
