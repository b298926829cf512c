package server

import (
	"context"

	"github.com/tenure/tenure/internal/sdkcore/executor"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/worker"
)

// Work is the worker role. It calls ready once it is polling. When ctx is done it
// lets the steps in flight finish, gives their runs back and returns.
func (s *Server) Work(ctx context.Context, ready func()) error {
	defer context.AfterFunc(ctx, s.drain)()
	// The frontend's setting decides whether the examples can be started, so every worker must be able to run them.
	return worker.Run(ctx, worker.Config{
		Runs: s.runs, Schedules: s.schedules, Temporal: s.temporal, Registered: s.handlers, Log: s.log, Maintenance: s.maintenance,
		Handlers: append(worker.Examples(), s.jobs...), Chores: s.chores,
		Concurrency: s.settings.Concurrency, DrainTimeout: s.settings.DrainTimeout, Draining: s.draining, Ready: ready,
	})
}

func (s *Server) examples() []tenure.Handler {
	if !s.settings.Examples {
		return nil
	}
	return worker.Examples()
}

func registrations(handlers []tenure.Handler) map[string]protocol.Registration {
	byName := map[string]protocol.Registration{}
	for _, h := range handlers {
		byName[executor.Handler(h).Name()] = executor.Handler(h).Registration()
	}
	return byName
}
