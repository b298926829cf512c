package runs

import (
	"context"
	"net/http"

	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// RequireUpgraded refuses what release 0.1.0 does not know, such as the journal or limits, until no process of it
// is connected. From then on it refuses nothing, and a trigger in Postgres keeps such a process off journaled runs.
func (s *Service) RequireUpgraded(ctx context.Context) error {
	if s.journalOn.Load() {
		return nil
	}
	var on bool
	if err := s.db.QueryRow(ctx, `SELECT EXISTS (SELECT FROM features WHERE name = 'journal')`).Scan(&on); err != nil {
		return err
	}
	if !on {
		old, err := postgres.UnmarkedConnections(ctx, s.db)
		if err != nil {
			return err
		}
		if old > 0 {
			return problem.New(http.StatusServiceUnavailable, "unavailable",
				"this works once every \"tenure serve\" and \"tenure worker\" is upgraded: the database has %d connections of release 0.1.0, "+
					"or of another program that uses Tenure's role and sets no application_name", old)
		}
		if _, err := s.db.Exec(ctx, `INSERT INTO features VALUES ('journal') ON CONFLICT DO NOTHING`); err != nil {
			return err
		}
	}
	s.journalOn.Store(true)
	return nil
}
