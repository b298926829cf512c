package providers

import (
	"context"
	"fmt"
	"time"
)

// Probe names the models to try.
type Probe struct {
	Provider       string `json:"provider" is:"name"`
	EmbeddingModel string `json:"embedding_model,omitzero" maxBytes:"256" doc:"Check this model's vectors and their order in a batch."`
	ChatModel      string `json:"chat_model,omitzero" maxBytes:"256" doc:"Ask this model for one short completion."`
}

// Qualification is what a probe of a provider found.
type Qualification struct {
	Passed    bool                 `json:"passed" doc:"Whether every check did."`
	Checks    []QualificationCheck `json:"checks"`
	CheckedAt time.Time            `json:"checked_at"`
}

// QualificationCheck is one request, or two, and what came of it.
type QualificationCheck struct {
	Name      string `json:"name" enum:"models,embeddings,chat"`
	Model     string `json:"model,omitzero"`
	Passed    bool   `json:"passed"`
	Detail    string `json:"detail"`
	LatencyMS int64  `json:"latency_ms"`
}

func (s *Service) endpointForProbe(tenant string, p Probe) (*endpoint, error) {
	e, err := s.endpoint(tenant, p.Provider)
	if err == nil && p.EmbeddingModel != "" {
		_, err = s.endpointForModel(tenant, ModelRef{p.Provider, p.EmbeddingModel})
	}
	if err == nil && p.ChatModel != "" {
		_, err = s.endpointForChat(tenant, ModelRef{p.Provider, p.ChatModel})
	}
	return e, err
}

// qualify probes a provider and stores what it found. A check that fails is a finding, not an error.
func (s *Service) qualify(ctx context.Context, tenant string, p Probe) (Qualification, error) {
	e, err := s.endpointForProbe(tenant, p)
	if err != nil {
		return Qualification{}, err
	}
	q := Qualification{Passed: true, CheckedAt: time.Now().UTC()}
	check := func(name, model string, try func(context.Context, string) (string, error)) {
		start := time.Now()
		detail, err := try(ctx, model)
		if err != nil {
			detail, q.Passed = err.Error(), false
		}
		q.Checks = append(q.Checks, QualificationCheck{name, model, err == nil, detail, time.Since(start).Milliseconds()})
	}
	if e.name == Builtin {
		p.EmbeddingModel = hashingModel
	} else {
		check("models", "", e.tryModels)
	}
	if p.EmbeddingModel != "" {
		check("embeddings", p.EmbeddingModel, e.tryEmbeddings)
	}
	if p.ChatModel != "" {
		check("chat", p.ChatModel, e.tryChat)
	}
	_, err = s.db.Exec(ctx, `
		INSERT INTO provider_qualifications VALUES ($1, $2, $3)
		ON CONFLICT (tenant, provider) DO UPDATE SET qualification = $3`, tenant, p.Provider, q)
	return q, err
}

func (e *endpoint) tryModels(ctx context.Context, _ string) (string, error) {
	models, err := e.models(ctx)
	return fmt.Sprintf("lists %d models", len(models)), err
}

// tryEmbeddings checks that a text alone is nearest to its own place in a batch.
func (e *endpoint) tryEmbeddings(ctx context.Context, model string) (string, error) {
	texts := []string{"The kettle boiled over.", "Quarterly revenue rose by four percent."}
	batch, err := e.embed(ctx, model, 0, texts)
	if err != nil {
		return "", err
	}
	alone, err := e.embed(ctx, model, 0, texts[1:])
	if err != nil {
		return "", err
	}
	if alone.Dimensions != batch.Dimensions {
		return "", e.malformed("changes its dimensions between requests")
	}
	var toOther, toItself float32
	for i, x := range alone.Vectors[0] {
		toOther += (x - batch.Vectors[0][i]) * (x - batch.Vectors[0][i])
		toItself += (x - batch.Vectors[1][i]) * (x - batch.Vectors[1][i])
	}
	if toItself >= toOther {
		return "", e.malformed("does not keep each vector with its text")
	}
	return fmt.Sprintf("%d dimensions, in order, %s", batch.Dimensions, usageNote(batch.Usage)), nil
}

func (e *endpoint) tryChat(ctx context.Context, model string) (string, error) {
	completion, err := e.complete(ctx, Chat{
		ModelRef: ModelRef{e.name, model}, Messages: []ChatMessage{{"user", "Reply with the word ready."}},
		MaxTokens: 1024, // A reasoning model spends tokens before it writes.
	})
	if err == nil && completion.Content == "" {
		err = e.malformed("has no content")
	}
	return "answers, " + usageNote(completion.Usage), err
}

func usageNote(u *Usage) string {
	if u == nil {
		return "without usage"
	}
	return "with usage"
}
