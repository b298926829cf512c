// Package server wires the services into the two roles, frontend and worker.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/contract"
	"github.com/tenure/tenure/internal/keys"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/postgres"
	"github.com/tenure/tenure/internal/system"
)

// Server is the services of one process.
type Server struct {
	Keys *keys.Service

	settings Settings
	log      *slog.Logger
	db       *pgxpool.Pool
	registry *op.Registry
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
	if err := postgres.RequireMigrated(ctx, s.db); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// assemble builds the services without connecting to anything.
func assemble(ctx context.Context, settings Settings, log *slog.Logger) (s *Server, err error) {
	s = &Server{settings: settings, log: log, registry: op.NewRegistry(settings.Limits, log)}
	if s.db, err = postgres.Open(ctx, settings.DatabaseURL); err != nil {
		return nil, err
	}
	s.Keys = keys.New(s.db)
	about := &system.Service{Registry: s.registry, Postgres: s.db.Ping, Preview: settings.Preview}

	return s, s.registry.Add(slices.Concat(
		about.Operations(),
		s.Keys.Operations(),
	)...)
}

// Close releases the connections.
func (s *Server) Close() { s.db.Close() }

// ContractFiles returns what belongs in contracts/, by file name.
func ContractFiles() (map[string][]byte, error) {
	s, err := assemble(context.Background(), DefaultSettings(), slog.New(slog.NewTextHandler(io.Discard, nil)))
	if err != nil {
		return nil, err
	}
	defer s.Close()
	d, err := contract.Build(s.registry)
	return map[string][]byte{"openapi.json": d.OpenAPI, "schemas.json": d.Schemas, "public-sdk-surface.json": d.Catalog}, err
}
