package postgres

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type unlimitedKey struct{}

// WithoutTimeLimit returns a context whose connections do not have the time limit of OpenShared.
// Their statements are still stopped when the context ends or the process dies.
func WithoutTimeLimit(ctx context.Context) context.Context {
	return context.WithValue(ctx, unlimitedKey{}, true)
}

// TimedOut reports whether Postgres stopped a statement, as it does at the time limit.
func TimedOut(err error) bool {
	const queryCanceled = "57014"
	return State(err) == queryCanceled
}

// limitTime sets statement_timeout with statements, since a pooler such as PgBouncer refuses it as a startup parameter.
func limitTime(config *pgxpool.Config, limit time.Duration) {
	afterConnect(config, func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, config.ConnConfig.ConnectTimeout)
		defer cancel()
		// pgx cancels a statement whose context ends. This stops one whose process has died, or whose cancel request was lost.
		_, err := conn.Exec(ctx, `SET client_connection_check_interval = '1s'`)
		if unsupported := "22023"; err != nil && State(err) != unsupported { // Postgres lacks it on Windows.
			return err
		}
		return setTimeLimit(ctx, conn, limit)
	})
	config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
		wanted := limit
		if ctx.Value(unlimitedKey{}) != nil {
			wanted = 0
		}
		err := setTimeLimit(ctx, conn, wanted)
		return err == nil, err
	}
}

// setTimeLimit takes zero for none. A lower statement_timeout of the server, the role or the URL stays in force.
func setTimeLimit(ctx context.Context, conn *pgx.Conn, limit time.Duration) error {
	const name = "statement_timeout"
	current := conn.PgConn().CustomData()
	if current[name] == limit {
		return nil
	}
	_, err := conn.Exec(ctx, `
		SELECT set_config(name, coalesce(least(nullif(reset_val::int, 0), nullif($2::int, 0)), 0)::text, false) FROM pg_settings WHERE name = $1`,
		name, min(limit.Milliseconds(), math.MaxInt32))
	if err == nil {
		current[name] = limit
	}
	return err
}
