package op

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/platform/quota"
)

// Registry holds every operation and the models that they share.
type Registry struct {
	Limits limits.Limits
	// Processors is for all slow work of the process, such as decoding a large body.
	Processors quota.Processors

	operations []*Operation
	byID       map[string]*Operation
	models     *models
	log        *slog.Logger
	observers  []Observer
	followers  followers
	throttle   *throttle
	budgets    budgets
}

// NewRegistry returns an empty registry.
func NewRegistry(l limits.Limits, log *slog.Logger) *Registry {
	return &Registry{Limits: l, Processors: quota.NewProcessors(), byID: map[string]*Operation{}, models: newModels(), log: log, budgets: newBudgets(l)}
}

// Add checks the declarations and derives their schemas.
func (r *Registry) Add(operations ...*Operation) error {
	for _, o := range operations {
		if err := r.add(o); err != nil {
			return fmt.Errorf("operation %s: %w", o.ID, err)
		}
	}
	return nil
}

func (r *Registry) add(o *Operation) error {
	switch {
	case r.byID[o.ID] != nil:
		return errors.New("is declared twice")
	case o.Needs == "" || o.Effect == "" || o.Group == "" || o.Summary == "":
		return errors.New("must state Needs, Effect, Group and Summary")
	case (o.Stability == Deprecated) != (o.ReplacedBy != ""):
		return errors.New("must name a replacement exactly when it is deprecated")
	}
	if err := o.checkTransfer(); err != nil {
		return err
	}
	o.Arguments = r.models.inline(o.in)
	if o.Internal {
		r.byID[o.ID] = o
		return nil
	}
	o.Result = &huma.Schema{Type: huma.TypeString, Format: "binary"}
	if o.Download == "" {
		o.Result = r.models.ref(o.out)
	}
	if o.plan != nil {
		o.Plan = r.models.ref(o.plan)
	}
	if o.event != nil {
		o.Event = r.models.ref(o.event)
	}
	if err := o.split(); err != nil {
		return err
	}
	r.operations = append(r.operations, o)
	r.byID[o.ID] = o
	return nil
}

// split sorts the arguments into path, query and body.
func (o *Operation) split() error {
	body := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}, AdditionalProperties: false}
	hasBody := o.Method != http.MethodGet && o.Method != http.MethodDelete && (o.Upload == "" || o.Upload == Multipart)
	seen := map[string]bool{"idempotency_key": true}
	inPath := 0
	for name, field := range fields(o.in) {
		if seen[name] {
			return fmt.Errorf("has two arguments named %q", name)
		}
		seen[name] = true
		schema, required := o.Arguments.Properties[name], slices.Contains(o.Arguments.Required, name)
		switch in := field.Tag.Get("in"); {
		case strings.Contains(o.Path, "{"+name+"}"):
			inPath++
			o.Params = append(o.Params, Param{name, "path", true, schema})
			if in == "path,body" {
				body.Properties[name] = schema
			}
		case in == "header":
			o.Params = append(o.Params, Param{name, "header", required, schema})
		case !hasBody || name == "namespace" || in == "query":
			o.Params = append(o.Params, Param{name, "query", required, schema})
		default:
			body.Properties[name] = schema
			if required {
				body.Required = append(body.Required, name)
			}
		}
	}
	if inPath != strings.Count(o.Path, "{") {
		return errors.New("has a path parameter that its input lacks")
	}
	if len(body.Properties) > 0 {
		o.Body = body
	}
	return nil
}

// Operations lists the operations in the order of their declaration.
func (r *Registry) Operations() []*Operation { return r.operations }

// Operation returns the operation with that id, or nil.
func (r *Registry) Operation(id string) *Operation { return r.byID[id] }
