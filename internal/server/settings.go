package server

import (
	"time"

	"github.com/tenure/tenure/internal/engine"
	"github.com/tenure/tenure/internal/limits"
)

// Settings configure the frontend and the worker. Each is a flag and a TENURE_* variable.
type Settings struct {
	DatabaseURL string
	Temporal    engine.Config
	Limits      limits.Limits
	Examples    bool
	// DrainTimeout is how long requests and steps in flight get to finish when a role stops.
	DrainTimeout time.Duration

	// The frontend's.
	Preview         bool
	ReplaceHandlers bool
	TaskQueues      []string

	// The worker's.
	Concurrency int
}

// DefaultSettings returns the settings that hold unless a flag changes them.
func DefaultSettings() Settings {
	return Settings{Temporal: engine.DefaultConfig(), Limits: limits.Default(), DrainTimeout: 20 * time.Second, Concurrency: 64}
}
