// Package postgres opens and migrates Tenure's database. Each service keeps its own SQL.
package postgres

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Querier is a pool or a transaction.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
}

// Open returns a pool that connects when it is first used and scans times as UTC.
func Open(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := configure(url)
	if err != nil {
		return nil, err
	}
	return pgxpool.NewWithConfig(ctx, config)
}

// OpenShared is Open for a process that serves tenants. Each claimant, as quota.ClaimantOf gives it, has
// a share of the connections, and Postgres stops a statement that takes longer than timeLimit.
//
// Code that holds a connection must not ask the pool for another: at the end of its share it would wait for itself.
func OpenShared(ctx context.Context, url string, timeLimit time.Duration) (*pgxpool.Pool, error) {
	config, err := configure(url)
	if err != nil {
		return nil, err
	}
	limitTime(config, timeLimit)
	share(config)
	return pgxpool.NewWithConfig(ctx, config)
}

func configure(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	mark(config)
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{
			Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: time.UTC},
		})
		return nil
	}
	return config, nil
}

// afterConnect adds to what is done with each new connection.
func afterConnect(config *pgxpool.Config, next func(context.Context, *pgx.Conn) error) {
	before := config.AfterConnect
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if err := before(ctx, conn); err != nil {
			return err
		}
		return next(ctx, conn)
	}
}

// Unavailable reports whether err means that Postgres could not serve a sound
// request, so that the same request may succeed later.
func Unavailable(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, rollback, resources and operator intervention; 25006 is a demoted primary.
		class := e.Code[:2]
		return class == "08" || class == "40" || class == "53" || class == "57" || e.Code == "25006"
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, pgconn.ErrConnClosed) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}
