package tenure

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Handler is a function that a [Worker] can serve.
type Handler executor.Handler

// Options describe a handler. Every zero value has a default.
type Options struct {
	// Version must be raised when the input or output type changes, or the order or
	// meaning of steps does. A run stays on the version that it began with. Default 1.
	Version int
	// Description is shown to people, and to models if MCP is set.
	Description string
	// MCP offers the handler as a tool. Its input must then be a struct or a map.
	MCP bool

	// MaxAttempts bounds the attempts between two waits. Default 3.
	MaxAttempts int
	// InitialBackoff is the pause after the first failure, and doubles up to MaxBackoff. Defaults 1 s and 60 s.
	InitialBackoff, MaxBackoff time.Duration
	// Lease is how long a worker may be silent before its run goes to another. Default 30 s.
	Lease time.Duration
	// StepRetry is the policy of every step that has none of its own. Default: one try.
	StepRetry Retry

	// Limits hold a run back until each has room for it.
	Limits []Limit
	// On lists what starts a run. The worker's key needs run_start on this handler, and run_read on what it watches.
	On []Trigger
	// Cron starts a run at those times, such as "0 2 * * *". The worker's key needs run_start on this handler.
	Cron string
	// Timezone is that of Cron, such as "Europe/Paris". Default UTC.
	Timezone string

	// InputSchema and OutputSchema replace the JSON Schemas that the types give.
	InputSchema, OutputSchema json.RawMessage
}

// NewHandler returns a handler of that name. An In or Out of type any or
// json.RawMessage has no schema. It panics if either type cannot be JSON.
func NewHandler[In, Out any](name string, options Options, fn func(*Context, In) (Out, error)) Handler {
	registration := protocol.Registration{
		Version: options.Version, Description: options.Description, MCP: options.MCP, Cron: options.Cron, Timezone: options.Timezone,
		InputSchema: options.InputSchema, OutputSchema: options.OutputSchema, LeaseSeconds: options.Lease.Seconds(),
		Retry: protocol.RetryPolicy{
			MaxAttempts: options.MaxAttempts, InitialSeconds: options.InitialBackoff.Seconds(), MaxSeconds: options.MaxBackoff.Seconds(),
		},
	}
	for _, limit := range options.Limits {
		registration.Limits = append(registration.Limits, protocol.Limit(limit))
	}
	for _, trigger := range options.On {
		registration.On = append(registration.On, protocol.Trigger(trigger))
	}
	if registration.InputSchema == nil {
		registration.InputSchema = mustSchema[In](name, false)
	}
	if registration.OutputSchema == nil {
		registration.OutputSchema = mustSchema[Out](name, true)
	}
	return Handler(executor.NewHandler(name, registration, func(p *executor.Pass) (json.RawMessage, error) {
		in, err := decode[In](p.Lease.Input)
		if err != nil {
			return nil, p.Abort("invalid_input", fmt.Errorf("the input does not fit the handler's type: %w", err))
		}
		out, err := fn(&Context{p.Context(), p, StepOptions{Retry: options.StepRetry}}, in)
		if err != nil {
			return nil, err
		}
		result, err := encode(out)
		if err != nil {
			return nil, p.Abort("invalid_result", fmt.Errorf("the handler's result cannot be JSON: %w", err))
		}
		return result, nil
	}))
}

func schemaOf[T any]() (*jsonschema.Schema, error) {
	return jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[[]byte]():          {Types: []string{"null", "string"}, ContentEncoding: "base64"},
	}})
}

func mustSchema[T any](handler string, output bool) json.RawMessage {
	schema, err := schemaOf[T]()
	if err != nil {
		panic(fmt.Sprintf("tenure: handler %q: %v: give its schema in Options", handler, err))
	}
	if output {
		allowNilMaps(schema)
	}
	text, err := json.Marshal(schema)
	if err != nil || string(text) == "true" {
		return nil
	}
	return text
}

// allowNilMaps makes a schema fit what Go writes for a map that was never made.
func allowNilMaps(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if isStruct := s.AdditionalProperties != nil && s.AdditionalProperties.Not != nil; s.Type == "object" && !isStruct {
		s.Type, s.Types = "", []string{"null", "object"}
	}
	allowNilMaps(s.Items)
	allowNilMaps(s.AdditionalProperties)
	for _, property := range s.Properties {
		allowNilMaps(property)
	}
}

// decode keeps a number in an interface as a json.Number, so that it loses no digits.
func decode[T any](text json.RawMessage) (v T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&v)
	return v, err
}

func encode(v any) (json.RawMessage, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}
