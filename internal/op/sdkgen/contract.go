package sdkgen

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// contract is what the templates are given.
type contract struct {
	Version    string
	Models     []model
	Operations []operation
}

type model struct {
	Name   string
	Fields []field
}

// operation joins a catalog entry with what OpenAPI says of its route.
type operation struct {
	ID, Summary, Stability string
	ReplacedBy             string  `json:"replaced_by"`
	Effect                 string  `json:"idempotency"`
	TimeoutSeconds         float64 `json:"timeout_seconds"`
	REST                   struct{ Method, Path, Upload, Download string }
	SDK                    struct{ Python, TypeScript string }

	Description string
	Fields      []field
	HasBody     bool
	MayBeEmpty  bool
	// Result is the answer, Plan that of a dry run, Item what a page holds and Event what a stream does.
	Result, Plan, Item, Event *schema
}

type media map[string]struct {
	Schema *schema
	Event  *schema `json:"x-event-schema"`
}

type route struct {
	Description string
	Parameters  []field
	RequestBody struct{ Content media }
	Responses   map[string]struct{ Content media }
}

func read(openAPI, catalog []byte) (c contract, err error) {
	var document struct {
		Paths      map[string]map[string]route
		Components struct{ Schemas map[string]*schema }
	}
	if err := json.Unmarshal(openAPI, &document); err != nil {
		return c, fmt.Errorf("reading OpenAPI: %w", err)
	}
	if err := json.Unmarshal(catalog, &c); err != nil {
		return c, fmt.Errorf("reading the catalog: %w", err)
	}
	models := document.Components.Schemas
	for _, name := range slices.Sorted(maps.Keys(models)) {
		c.Models = append(c.Models, model{name, models[name].fields()})
	}
	for i := range c.Operations {
		o := &c.Operations[i]
		r := document.Paths[o.REST.Path][strings.ToLower(o.REST.Method)]
		o.Description = r.Description
		o.readRequest(r, models)
		o.readResponses(r, models)
	}
	return c, nil
}

func (o *operation) readRequest(r route, models map[string]*schema) {
	body := r.RequestBody.Content["application/json"].Schema
	if form := r.RequestBody.Content["multipart/form-data"].Schema; form != nil {
		body = form.Properties["manifest"]
	}
	if o.HasBody = body != nil; o.HasBody && models[body.model()] != nil {
		o.Fields = models[body.model()].fields()
	}
	for _, p := range r.Parameters {
		if p.Name == "Idempotency-Key" || p.Name == "Last-Event-ID" {
			continue // The SDKs' transports set these.
		}
		p.Name = strings.ToLower(strings.ReplaceAll(p.Name, "-", "_"))
		o.Fields = append(o.Fields, p)
	}
}

func (o *operation) readResponses(r route, models map[string]*schema) {
	for _, status := range []string{"200", "201", "202"} {
		if answer := r.Responses[status].Content["application/json"].Schema; answer != nil {
			// If the operation has another success status, its 200 is the plan of a dry run.
			o.Plan, o.Result = o.Result, answer
		}
	}
	_, o.MayBeEmpty = r.Responses["204"]
	o.Event = r.Responses["200"].Content["text/event-stream"].Event
	if o.Result == nil || !slices.ContainsFunc(o.Fields, func(f field) bool { return f.Name == "cursor" }) {
		return
	}
	if page := models[o.Result.model()]; page != nil && page.Properties["items"] != nil && page.Properties["next_cursor"] != nil {
		o.Item = page.Properties["items"].Items
	}
}

// In lists the fields that travel in one part of the request.
func (o operation) In(place string) []field {
	return only(o.Fields, func(f field) bool { return f.In == place })
}

// Named lists the fields that are not in the path, less those given.
func (o operation) Named(except ...string) []field {
	return only(o.Fields, func(f field) bool { return f.In != "path" && !slices.Contains(except, f.Name) })
}

// Required lists the fields outside the path that cannot be left out.
func (o operation) Required() []field {
	return only(o.Named(), func(f field) bool { return f.Required })
}

// Times lists the fields that are instants.
func (o operation) Times() []field { return only(o.Fields, field.IsTime) }

// Follower names the method that reads the operation's event stream.
func (o operation) Follower() string {
	_, what, _ := strings.Cut(o.ID, "_")
	return "follow_" + what
}

// Text returns the operation's summary and description.
func (o operation) Text() string { return strings.TrimSpace(o.Summary + "\n\n" + o.Description) }
