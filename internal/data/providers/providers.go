package providers

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Service holds the providers.
type Service struct {
	db        *pgxpool.Pool
	endpoints map[string]*endpoint
}

// New reads and checks the configuration, if path names one. It calls no provider.
func New(db *pgxpool.Pool, path string, log *slog.Logger) (*Service, error) {
	configs, err := readConfig(path)
	if err != nil {
		return nil, fmt.Errorf("--providers %s: %w", path, err)
	}
	s := &Service{db, map[string]*endpoint{Builtin: {name: Builtin, Config: Config{Models: []string{hashingModel}}}}}
	for name, c := range configs {
		if err := c.check(name); err != nil {
			return nil, fmt.Errorf("--providers %s: provider %q: %w", path, name, err)
		}
		s.endpoints[name] = newEndpoint(name, c, log)
	}
	return s, nil
}

// CallTimeout bounds an operation that waits for a provider.
const CallTimeout = 2 * time.Minute

// Operations declares the provider routes that answer at once.
func (s *Service) Operations() []*op.Operation {
	return op.Group("providers",
		op.Define(op.Spec{
			ID: "list_providers", Route: "GET /v1/providers",
			Needs: authz.ProviderRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List the model providers that the operator offers this tenant.",
		}, s.list),
		op.Define(op.Spec{
			ID: "get_provider", Route: "GET /v1/providers/{provider}",
			Needs: authz.ProviderRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Give a provider's limits and its last qualification.",
		}, func(ctx context.Context, c *op.Call, in Ref) (Provider, error) {
			return s.describe(ctx, c.Tenant, in.Provider)
		}),
		op.Define(op.Spec{
			ID: "list_provider_models", Route: "GET /v1/providers/{provider}/models",
			Needs: authz.ProviderRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List the models that the operator allows, or else all that the provider has.",
		}, s.listModels),
		op.Define(op.Spec{
			ID: "create_embeddings", Route: "POST /v1/embeddings", Timeout: CallTimeout,
			Needs: authz.ProviderRun, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Embed a batch of texts. Nothing is stored.",
		}, func(ctx context.Context, c *op.Call, in embedInput) (Embeddings, error) {
			if i := slices.Index(in.Texts, ""); i >= 0 {
				return Embeddings{}, problem.Invalid(fmt.Sprintf("texts[%d]", i), "is empty")
			}
			return s.Embed(ctx, c.Tenant, in.ModelRef, in.Dimensions, in.Texts)
		}),
	)
}

// Ref is an input that names a provider.
type Ref struct {
	op.Namespaced
	Provider string `json:"provider" is:"name"`
}

type embedInput struct {
	op.Namespaced
	ModelRef
	Texts      []string `json:"texts" is:"batch" minItems:"1"`
	Dimensions int      `json:"dimensions,omitzero" minimum:"1" maximum:"4096" doc:"For a model that can shorten its vectors."`
}

// Provider is a source of embeddings and completions.
type Provider struct {
	Name          string          `json:"name"`
	Kind          string          `json:"kind" enum:"builtin,openai_compatible"`
	Limits        *ProviderLimits `json:"limits" doc:"Null for the built-in provider."`
	Qualification *Qualification  `json:"qualification" doc:"This tenant's last, or null."`
}

// ProviderModel is a model that a provider serves.
type ProviderModel struct {
	ID string `json:"id"`
}

func (e *endpoint) allows(tenant string) bool {
	return e.Tenants == nil || slices.Contains(e.Tenants, tenant)
}

func (s *Service) names(tenant string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.endpoints)), func(name string) bool { return !s.endpoints[name].allows(tenant) })
}

func (s *Service) endpoint(tenant, name string) (*endpoint, error) {
	if e := s.endpoints[name]; e != nil && e.allows(tenant) {
		return e, nil
	}
	return nil, problem.NotFound("there is no provider %q; the providers are %v", name, s.names(tenant))
}

func (s *Service) endpointForModel(tenant string, m ModelRef) (*endpoint, error) {
	e, err := s.endpoint(tenant, m.Provider)
	if err == nil && e.Models != nil && !slices.Contains(e.Models, m.Model) {
		return nil, problem.Invalid("model", "%q is not offered by provider %q; its models are %v", m.Model, m.Provider, e.Models)
	}
	return e, err
}

func (s *Service) describe(ctx context.Context, tenant, name string) (Provider, error) {
	e, err := s.endpoint(tenant, name)
	if err != nil {
		return Provider{}, err
	}
	p := Provider{Name: name, Kind: Builtin}
	if name != Builtin {
		p.Kind, p.Limits = "openai_compatible", new(e.limits())
	}
	err = s.db.QueryRow(ctx, `SELECT (SELECT qualification FROM provider_qualifications WHERE tenant = $1 AND provider = $2)`,
		tenant, name).Scan(&p.Qualification)
	return p, err
}

// pageOfNames pages through a sorted list.
func pageOfNames[T any](p op.Paging, names []string, item func(string) (T, error)) (page op.Page[T], err error) {
	var after string
	if err := p.After(&after); err != nil {
		return page, err
	}
	kept, err := op.PageOf(p, slices.DeleteFunc(names, func(name string) bool { return name <= after }), func(name string) string { return name })
	page = op.Page[T]{Items: make([]T, len(kept.Items)), NextCursor: kept.NextCursor}
	for i := 0; i < len(kept.Items) && err == nil; i++ {
		page.Items[i], err = item(kept.Items[i])
	}
	return page, err
}

type listInput struct {
	op.Namespaced
	op.Paging
}

func (s *Service) list(ctx context.Context, c *op.Call, in listInput) (op.Page[Provider], error) {
	return pageOfNames(in.Paging, s.names(c.Tenant), func(name string) (Provider, error) { return s.describe(ctx, c.Tenant, name) })
}

type modelsInput struct {
	Ref
	op.Paging
}

func (s *Service) listModels(ctx context.Context, c *op.Call, in modelsInput) (op.Page[ProviderModel], error) {
	e, err := s.endpoint(c.Tenant, in.Provider)
	if err != nil {
		return op.Page[ProviderModel]{}, err
	}
	models := e.Models
	if models == nil {
		if models, err = e.models(ctx); err != nil {
			return op.Page[ProviderModel]{}, err
		}
	}
	return pageOfNames(in.Paging, slices.Sorted(slices.Values(models)), func(id string) (ProviderModel, error) { return ProviderModel{id}, nil })
}

// models asks the provider what it serves.
func (e *endpoint) models(ctx context.Context) (ids []string, err error) {
	answer, err := call[struct {
		Data []struct {
			ID looseString `json:"id"`
		} `json:"data"`
	}](ctx, e, "models", nil)
	if err != nil {
		return nil, err
	}
	for _, m := range answer.Data {
		ids = append(ids, problem.Clean(string(m.ID), 256))
	}
	return ids, nil
}
