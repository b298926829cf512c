package providers

import (
	"context"
	"encoding/json"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/tenure/tenure/internal/platform/problem"
)

// ChatMessage is one turn of a conversation.
type ChatMessage struct {
	Role    string `json:"role" enum:"system,user,assistant"`
	Content string `json:"content"`
}

// Chat asks for one completion.
type Chat struct {
	ModelRef
	Messages    []ChatMessage   `json:"messages" is:"batch" minItems:"1"`
	MaxTokens   int64           `json:"max_tokens,omitzero" minimum:"1" doc:"The most tokens to generate."`
	Temperature *float64        `json:"temperature,omitzero" minimum:"0" maximum:"2"`
	JSONSchema  json.RawMessage `json:"json_schema,omitzero" doc:"Ask for content that is JSON of this schema."`
}

// Completion is the result of a provider run.
type Completion struct {
	Model        string  `json:"model"`
	Content      string  `json:"content"`
	Refusal      *string `json:"refusal"`
	FinishReason string  `json:"finish_reason"`
	Usage        *Usage  `json:"usage"`
	LatencyMS    int64   `json:"latency_ms"`
}

func (s *Service) chatting(tenant string, m ModelRef) (*endpoint, error) {
	if m.Provider == Builtin {
		return nil, problem.Invalid("provider", "%q only embeds", Builtin)
	}
	return s.serving(tenant, m)
}

func (e *endpoint) complete(ctx context.Context, chat Chat) (Completion, error) {
	params := openai.ChatCompletionNewParams{Model: chat.Model}
	for _, m := range chat.Messages {
		message := openai.UserMessage(m.Content)
		switch m.Role {
		case "system":
			message = openai.SystemMessage(m.Content)
		case "assistant":
			message = openai.AssistantMessage(m.Content)
		}
		params.Messages = append(params.Messages, message)
	}
	if chat.MaxTokens != 0 && e.LegacyMaxTokens {
		params.MaxTokens = openai.Int(chat.MaxTokens)
	} else if chat.MaxTokens != 0 {
		params.MaxCompletionTokens = openai.Int(chat.MaxTokens)
	}
	if chat.Temperature != nil {
		params.Temperature = openai.Float(*chat.Temperature)
	}
	if len(chat.JSONSchema) > 0 && string(chat.JSONSchema) != "null" {
		params.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
			JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: chat.JSONSchema},
		}
	}
	service, start := openai.NewChatCompletionService(e.options...), time.Now()
	answer, err := call(ctx, e, func(o option.RequestOption) (*openai.ChatCompletion, error) { return service.New(ctx, params, o) })
	if err != nil {
		return Completion{}, err
	}
	if len(answer.Choices) == 0 {
		return Completion{}, e.malformed("has no choices")
	}
	choice, u := answer.Choices[0], answer.Usage
	completion := Completion{
		Model: answer.Model, Content: choice.Message.Content, FinishReason: choice.FinishReason, LatencyMS: time.Since(start).Milliseconds(),
		Usage: Usage{
			reported(u.PromptTokens, u.JSON.PromptTokens), reported(u.CompletionTokens, u.JSON.CompletionTokens), reported(u.TotalTokens, u.JSON.TotalTokens),
		}.orNull(),
	}
	if choice.Message.Refusal != "" {
		completion.Refusal = &choice.Message.Refusal
	}
	return completion, nil
}
