// Package server wires the services into the two roles, frontend and worker.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/console"
	"github.com/tenure/tenure/internal/admin/keys"
	"github.com/tenure/tenure/internal/admin/maintenance"
	"github.com/tenure/tenure/internal/admin/system"
	"github.com/tenure/tenure/internal/admin/traces"
	"github.com/tenure/tenure/internal/data/canonical"
	"github.com/tenure/tenure/internal/eval/experiments"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/op/telemetry"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/runs/schedules"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/runs/tokens"
	"github.com/tenure/tenure/ledger"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/worker"
)

// Server is the services of one process.
type Server struct {
	Keys *keys.Service

	settings    Settings
	log         *slog.Logger
	db          *pgxpool.Pool
	registry    *op.Registry
	telemetry   *telemetry.Telemetry
	metrics     *http.Server
	frontend    http.Handler
	tls         *tls.Config
	temporal    *temporal.Client
	handlers    *handlers.Service
	runs        *runs.Service
	tokens      *tokens.Service
	schedules   *schedules.Service
	traces      *traces.Service
	maintenance *maintenance.Service
	// jobs are the handlers named tenure.<job>, which the worker runs.
	jobs   []tenure.Handler
	chores []worker.Chore
	// drain closes draining, which tells long polls and running handlers that the process is stopping.
	drain    func()
	draining <-chan struct{}
}

// Open connects to Postgres, which must be migrated.
func Open(ctx context.Context, settings Settings, log *slog.Logger) (*Server, error) {
	if settings.DatabaseURL == "" {
		return nil, errors.New("set --database-url or TENURE_DATABASE_URL")
	}
	s, err := assemble(ctx, settings, log)
	if err != nil {
		return nil, err
	}
	if err = s.assembleFrontend(); err == nil {
		err = postgres.RequireMigrated(ctx, s.db)
	}
	if err == nil {
		err = s.serveMetrics()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// assemble builds the services without connecting to anything.
func assemble(ctx context.Context, settings Settings, log *slog.Logger) (s *Server, err error) {
	s = &Server{settings: settings, log: log, registry: op.NewRegistry(settings.Limits, log)}
	if s.db, err = postgres.OpenShared(ctx, settings.DatabaseURL, settings.Limits.QueryTime()); err != nil {
		return nil, err
	}
	if err := s.connect(ctx); err != nil {
		s.db.Close()
		return nil, err
	}
	s.traces = traces.New(s.db, log)
	s.telemetry.CountLostTraces(s.traces.Dropped)
	if !settings.NoTraces {
		s.registry.Observe(s.traces.Observe)
	}
	draining := make(chan struct{})
	s.draining, s.drain = draining, sync.OnceFunc(func() { close(draining) })
	schemas := userschema.NewChecker(settings.Limits.SchemaBytes, s.registry.Processors)
	s.Keys = keys.New(s.db)
	s.handlers = handlers.New(handlers.Config{
		BuiltIn: registrations(s.examples()), Replace: settings.ReplaceHandlers, TaskQueues: settings.TaskQueues,
	}, s.db, s.temporal, schemas)
	s.runs = runs.New(runs.Deps{
		DB: s.db, Temporal: s.temporal, Handlers: s.handlers, Schemas: schemas, Limits: settings.Limits, Log: log, Draining: draining,
		Telemetry: s.telemetry, MaxOpenRuns: settings.MaxOpenRuns, RequireValidKey: keys.RequireValid,
	})
	s.tokens = tokens.New(s.db, s.runs, settings.Limits.RunTokens)
	s.schedules = &schedules.Service{
		DB: s.db, Runs: s.runs, Handlers: s.handlers, Schemas: schemas, Temporal: s.temporal, Max: settings.Limits.Schedules, RequireValidKey: keys.RequireValid,
	}
	s.handlers.RequireUpgraded, s.handlers.AcceptTriggers = s.runs.RequireUpgraded, s.runs.AcceptTriggers
	s.handlers.OnChange = []handlers.Hook{s.schedules.Declare, runs.ApplyLimits}
	about := &system.Service{Registry: s.registry, Postgres: s.db.Ping, Preview: settings.Preview, MCP: settings.mcpSummary()}
	about.Others = map[string]system.Check{"temporal": s.temporal.Ping}
	data, err := s.assembleData(ctx, about.Others, schemas)
	if err != nil {
		s.Close()
		return nil, err
	}
	admissions := ledger.New(s.db)
	admissions.RequireUpgraded = s.runs.RequireUpgraded
	experimenter := &experiments.Service{
		DB: s.db, Runs: s.runs, Handlers: s.handlers, Ledger: admissions, MaxCases: settings.Limits.ExperimentCases, RequireValidKey: keys.RequireValid,
	}
	s.jobs = append(s.jobs, experimenter.Job())

	return s, s.registry.Add(slices.Concat(
		about.Operations(),
		s.Keys.Operations(),
		s.handlers.Operations(),
		s.runs.Operations(),
		s.runs.CallOperations(),
		s.tokens.Operations(),
		s.runs.LeaseOperations(),
		s.schedules.Operations(),
		admissions.Operations(),
		experimenter.Operations(),
		data,
		canonical.New(s.db, s.registry, draining).Operations(),
		s.traces.Operations(),
		s.maintenance.Operations(),
	)...)
}

// connect prepares the clients of Temporal and of the collector. Neither need be up.
func (s *Server) connect(ctx context.Context) (err error) {
	config := s.settings.Temporal
	if s.settings.UI && s.settings.PublicURL != "" {
		config.ConsoleURL = strings.TrimRight(s.settings.PublicURL, "/") + console.Path
	}
	if config.TLS, err = s.settings.TemporalTLSFiles.client(s.settings.TemporalTLS || config.APIKey != ""); err != nil {
		return err
	}
	if s.telemetry, err = telemetry.New(ctx, s.settings.OTLPEndpoint, s.db, s.log); err != nil {
		return err
	}
	s.registry.Observe(s.telemetry.Operation)
	s.temporal, err = temporal.Open(config, s.log)
	return err
}

// Observe adds an observer of every call. It must be called before Serve.
func (s *Server) Observe(observer op.Observer) { s.registry.Observe(observer) }

// Close releases the connections.
func (s *Server) Close() {
	s.runs.Close()
	s.traces.Close()
	s.temporal.Close()
	s.telemetry.Close()
	if s.metrics != nil {
		s.metrics.Close()
	}
	s.db.Close()
}

// ContractFiles returns what belongs in contracts/, by file name.
func ContractFiles() (map[string][]byte, error) {
	s, err := assemble(context.Background(), DefaultSettings(), slog.New(slog.NewTextHandler(io.Discard, nil)))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	d, err := contract.Build(s.registry)
	return map[string][]byte{"openapi.json": d.OpenAPI, "schemas.json": d.Schemas, "public-sdk-surface.json": d.Catalog, "mcp-tools.json": d.Tools}, err
}
