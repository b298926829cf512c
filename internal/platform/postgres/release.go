package postgres

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// marker begins the application_name of every connection. Release 0.1.0 set none, which is how
// the database tells its processes from later ones. The number rises when they must be told apart again.
const marker = "tenure/2"

func mark(config *pgxpool.Config) {
	params := config.ConnConfig.RuntimeParams
	params["application_name"] = strings.TrimSpace(marker + " " + params["application_name"])
}

// UnmarkedConnections counts the connections that a process of release 0.1.0 would have made with this pool's URL.
func UnmarkedConnections(ctx context.Context, pool *pgxpool.Pool) (n int, err error) {
	configured := strings.TrimSpace(strings.TrimPrefix(pool.Config().ConnConfig.RuntimeParams["application_name"], marker))
	err = pool.QueryRow(ctx, `
		SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = current_user AND backend_type = 'client backend' AND application_name IN ('', $1)`,
		configured).Scan(&n)
	return n, err
}
