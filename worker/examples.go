package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	tenure "github.com/tenure/tenure/sdk/go"
)

// Examples returns the three handlers that are there for trying an installation.
func Examples() []tenure.Handler {
	// A short lease, so that whoever kills the worker to see what happens need not wait long.
	options := func(description string) tenure.Options {
		return tenure.Options{Description: description, MCP: true, Lease: 10 * time.Second}
	}
	counting := options("Do a number of durable steps, reporting progress.")
	counting.InputSchema = json.RawMessage(`{"type": "object", "required": ["steps"], "additionalProperties": false, "properties": {
		"steps": {"type": "integer", "minimum": 0, "maximum": 10000, "description": "How many steps to do."},
		"step_ms": {"type": "integer", "minimum": 0, "maximum": 3600000, "description": "How long each takes."}}}`)
	return []tenure.Handler{
		tenure.NewHandler("echo", options("Return the input."), echo),
		tenure.NewHandler("countdown", counting, countdown),
		tenure.NewHandler("approval", options("Ask a person to approve something, and return the answer."), approval),
	}
}

func echo(_ *tenure.Context, input json.RawMessage) (json.RawMessage, error) { return input, nil }

// JSON Schema counts 2.0 as an integer, and Go's int does not.
type countdownInput struct {
	Steps  float64 `json:"steps"`
	StepMS float64 `json:"step_ms"`
}

type countdownResult struct {
	Steps int `json:"steps"`
}

func countdown(ctx *tenure.Context, in countdownInput) (countdownResult, error) {
	steps := int(in.Steps)
	for i := 1; i <= steps; i++ {
		_, err := tenure.Step(ctx, fmt.Sprint("step-", i), func(ctx context.Context) (time.Time, error) {
			select {
			case finished := <-time.After(time.Duration(in.StepMS) * time.Millisecond):
				return finished.UTC(), nil
			case <-ctx.Done():
				return time.Time{}, ctx.Err()
			}
		})
		if err != nil {
			return countdownResult{}, err
		}
		tenure.Progress(ctx, float64(i)/float64(steps), fmt.Sprintf("step %d of %d", i, steps))
	}
	return countdownResult{steps}, nil
}

type approvalInput struct {
	Message string `json:"message" jsonschema:"What the person is asked."`
}

type approvalForm struct {
	Approved bool `json:"approved" jsonschema:"Whether to go ahead."`
}

type approvalResult struct {
	approvalForm
	Declined bool `json:"declined,omitempty" jsonschema:"Set if the person gave no answer."`
}

func approval(ctx *tenure.Context, in approvalInput) (approvalResult, error) {
	answer, err := tenure.Ask[approvalForm](ctx, "approve", in.Message)
	if errors.Is(err, tenure.ErrDeclined) {
		return approvalResult{Declined: true}, nil
	}
	return approvalResult{approvalForm: answer}, err
}
