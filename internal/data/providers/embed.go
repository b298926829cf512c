package providers

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/tenure/tenure/internal/op"
)

// ModelRef names a model of a provider.
type ModelRef struct {
	Provider string `json:"provider" is:"name"`
	Model    string `json:"model" minLength:"1" maxBytes:"256"`
}

// Embeddings are the vectors of a batch of texts.
type Embeddings struct {
	Vectors    [][]float32 `json:"vectors" doc:"In the order of the texts."`
	Dimensions int         `json:"dimensions"`
	Usage      *Usage      `json:"usage" doc:"Null if the provider reported none."`
}

// Embed embeds texts, none of them empty. With dimensions 0 the model gives its own.
func (s *Service) Embed(ctx context.Context, tenant string, m ModelRef, dimensions int, texts []string) (Embeddings, error) {
	e, err := s.endpointForModel(tenant, m)
	if err != nil {
		return Embeddings{}, err
	}
	return e.embed(ctx, m.Model, dimensions, texts)
}

func (e *endpoint) embed(ctx context.Context, model string, dimensions int, texts []string) (Embeddings, error) {
	all := Embeddings{Dimensions: dimensions}
	if e.name == Builtin {
		all.Dimensions = cmp.Or(dimensions, hashingDimensions)
		// A few kilobytes of texts can make many megabytes of vectors. A number is about 12 bytes as JSON.
		if err := op.HoldBuffer(ctx, int64(12*len(texts)*all.Dimensions)); err != nil {
			return Embeddings{}, err
		}
		for _, text := range texts {
			all.Vectors = append(all.Vectors, hashText(text, all.Dimensions))
		}
		return all, nil
	}
	total := Usage{InputTokens: new(int64), TotalTokens: new(int64)}
	for len(texts) > 0 {
		n := e.limits().batch(texts)
		vectors, usage, err := e.embedBatch(ctx, model, dimensions, texts[:n])
		if err != nil {
			return Embeddings{}, err
		}
		all.Vectors, total, texts = append(all.Vectors, vectors...), total.plus(usage), texts[n:]
	}
	for _, vector := range all.Vectors {
		if all.Dimensions = cmp.Or(all.Dimensions, len(vector)); len(vector) != all.Dimensions {
			return Embeddings{}, e.malformed(fmt.Sprintf("has a vector of %d dimensions where %d were expected", len(vector), all.Dimensions))
		}
	}
	all.Usage = total.orNull()
	return all, nil
}

// batch is how many of the texts go in the next request. It is at least one.
func (l ProviderLimits) batch(texts []string) int {
	n, size := 1, len(texts[0])
	for ; n < min(len(texts), l.BatchInputs) && size+len(texts[n]) <= l.BatchBytes; n++ {
		size += len(texts[n])
	}
	return n
}

type embeddingsRequest struct {
	Model          string   `json:"model"`
	Input          []string `json:"input"`
	EncodingFormat string   `json:"encoding_format"`
	Dimensions     int      `json:"dimensions,omitzero"`
}

type embeddingsAnswer struct {
	Data []struct {
		Index     looseNumber   `json:"index"`
		Embedding []looseNumber `json:"embedding"`
	} `json:"data"`
	Usage reportedUsage `json:"usage"`
}

func (e *endpoint) embedBatch(ctx context.Context, model string, dimensions int, texts []string) ([][]float32, Usage, error) {
	answer, err := call[embeddingsAnswer](ctx, e, "embeddings", embeddingsRequest{model, texts, "float", dimensions})
	if err != nil {
		return nil, Usage{}, err
	}
	if len(answer.Data) != len(texts) {
		return nil, Usage{}, e.malformed(fmt.Sprintf("has %d vectors for %d texts", len(answer.Data), len(texts)))
	}
	// Only its index says which text a vector belongs to.
	vectors := make([][]float32, len(texts))
	for _, item := range answer.Data {
		i := item.Index.count()
		if i == nil || *i < 0 || *i >= int64(len(texts)) || vectors[*i] != nil || len(item.Embedding) == 0 {
			return nil, Usage{}, e.malformed("does not have one vector for each index")
		}
		for _, x := range item.Embedding {
			if !(math.Abs(float64(x)) <= math.MaxFloat32) {
				return nil, Usage{}, e.malformed("has a number that is not finite")
			}
			vectors[*i] = append(vectors[*i], float32(x))
		}
	}
	return vectors, Usage{InputTokens: answer.Usage.Prompt.count(), TotalTokens: answer.Usage.Total.count()}, nil
}
