package tenure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

var errNotInRun = errors.New("tenure: the context is neither a handler's nor a step's")

// Write adds a chunk, which may be any JSON, to the run's stream "text". It does not block.
// In a step, give it the step's context: readers then drop the chunk if the step is tried again.
// A chunk that is written outside any step is not written again by a later pass.
func Write(ctx context.Context, chunk any) error { return WriteTo(ctx, protocol.DefaultStream, chunk) }

// WriteTo is [Write] for the stream of that name.
func WriteTo(ctx context.Context, stream string, chunk any) error {
	p := executor.PassOf(ctx)
	if p == nil {
		return errNotInRun
	}
	value, err := encode(chunk)
	if err != nil {
		return p.Abort("invalid_chunk", fmt.Errorf("a chunk cannot be JSON: %w", err))
	}
	p.Output(ctx, protocol.JournalRecord{Kind: protocol.RecordChunk, Stream: stream, Value: value})
	return nil
}

// Usage adds named amounts, such as tokens or dollars, to the run's usage. It does not block.
// In a step, give it the step's context: every try then counts. Outside any step it counts once.
func Usage(ctx context.Context, amounts map[string]float64) error {
	p := executor.PassOf(ctx)
	if p == nil {
		return errNotInRun
	}
	for name, amount := range amounts {
		if math.IsNaN(amount) || math.IsInf(amount, 0) {
			return p.Abort("invalid_usage", fmt.Errorf("the usage %q is %v, and must be a finite number", name, amount))
		}
	}
	p.Output(ctx, protocol.JournalRecord{Kind: protocol.RecordUsage, Usage: maps.Clone(amounts)})
	return nil
}
