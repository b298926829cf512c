package contract

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/version"
)

func openAPI(operations []*op.Operation, models map[string]*huma.Schema) object {
	paths := map[string]object{}
	for _, o := range operations {
		if paths[o.Path] == nil {
			paths[o.Path] = object{}
		}
		paths[o.Path][strings.ToLower(o.Method)] = pathItem(o)
	}
	return object{
		"openapi":  "3.1.0",
		"info":     object{"title": "Tenure", "version": version.Number, "summary": "A durable runtime for AI agents."},
		"paths":    paths,
		"security": []object{{"bearer": []string{}}},
		"components": object{
			"schemas":         models,
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
			"responses": object{"Problem": object{
				"description": "A refusal or a failure. A 429 and a 503 come with Retry-After.",
				"content":     object{"application/problem+json": object{"schema": ref("Problem")}},
			}},
		},
	}
}

func ref(model string) object { return object{"$ref": op.RefPrefix + model} }

func pathItem(o *op.Operation) object {
	item := object{
		"operationId": o.ID, "tags": []string{o.Group}, "summary": o.Summary,
		"parameters": parameters(o), "responses": responses(o), "x-stability": o.Stability,
	}
	if text := description(o); text != "" {
		item["description"] = text
	}
	if o.Stability == op.Deprecated {
		item["deprecated"] = true
	}
	if o.Needs == authz.Nothing {
		item["security"] = []object{}
	}
	if o.Upload != "" {
		item["requestBody"] = uploadBody(o)
	} else if o.Body != nil {
		item["requestBody"] = object{
			"required": len(o.Body.Required) > 0,
			"content":  object{"application/json": object{"schema": ref(requestName(o))}},
		}
	}
	return item
}

func parameters(o *op.Operation) []object {
	list := []object{}
	for _, p := range o.Params {
		if p.In == "header" {
			p.Name = p.HeaderName()
		}
		list = append(list, object{"name": p.Name, "in": p.In, "required": p.Required, "schema": p.Schema})
	}
	if o.Effect == op.Keyed {
		list = append(list, object{
			"name": "Idempotency-Key", "in": "header",
			"description": "The same request with the same key gives its first outcome again.",
			"schema":      object{"type": "string", "minLength": 1, "maxLength": 256},
		})
	}
	if o.Event != nil {
		list = append(list, object{
			"name": "Last-Event-ID", "in": "header",
			"description": "Where an event stream resumes.", "schema": object{"type": "string"},
		})
	}
	return list
}

func responses(o *op.Operation) object {
	if o.Download != "" {
		return downloadResponses(o)
	}
	content := object{"application/json": object{"schema": o.Result}}
	if o.Event != nil {
		content["text/event-stream"] = object{"schema": object{"type": "string"}, "x-event-schema": o.Event}
	}
	success := object{"description": http.StatusText(o.Status), "content": content}
	if o.Effect == op.Keyed {
		success["headers"] = object{"Idempotent-Replayed": object{
			"description": "True when this is the outcome of an earlier request.", "schema": object{"type": "boolean"},
		}}
	}
	all := object{strconv.Itoa(o.Status): success, "default": object{"$ref": "#/components/responses/Problem"}}
	if o.Plan != nil {
		all["200"] = object{"description": "The plan of a dry run.", "content": object{"application/json": object{"schema": o.Plan}}}
	}
	if o.MayBeEmpty {
		all["204"] = object{"description": http.StatusText(http.StatusNoContent)}
	}
	return all
}
