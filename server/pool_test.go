package server_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/quota"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// lock makes every statement on the tables wait until unlock is called.
func lock(s *Stack, tables string) (unlock func()) {
	tx, err := s.DB.Begin(s.T.Context())
	Check(s.T, err)
	unlock = func() { _ = tx.Rollback(context.Background()) }
	s.T.Cleanup(unlock)
	_, err = tx.Exec(s.T.Context(), `LOCK `+tables)
	Check(s.T, err)
	return unlock
}

func waitingOnLocks(t testing.TB, db *pgxpool.Pool) (n int) {
	Check(t, db.QueryRow(t.Context(), `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`).Scan(&n))
	return n
}

func openShared(t *testing.T, url string) *pgxpool.Pool {
	db, err := postgres.OpenShared(t.Context(), url, time.Hour)
	Check(t, err)
	t.Cleanup(db.Close)
	return db
}

// fill takes count connections as c, and checks that c gets no more.
func fill(t *testing.T, db *pgxpool.Pool, c quota.Claimant, count int) (conns []*pgxpool.Conn) {
	t.Helper()
	ctx := quota.WithClaimant(t.Context(), c)
	patient, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range count {
		conn, err := db.Acquire(patient)
		Check(t, err)
		t.Cleanup(conn.Release)
		conns = append(conns, conn)
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	Equal(t, errors.Is(db.Ping(brief), context.DeadlineExceeded), true)
	return conns
}

func TestSlowQueriesTakeOnlyTheirTenantsShare(t *testing.T) {
	t.Parallel()
	s := New(t)
	notes := s.Collection("notes", nil)
	unlock := lock(s, "records_1")
	var queries []Exchange
	for range 20 {
		queries = append(queries, s.Begin("POST "+notes.Path+"/records/query", 0))
	}
	Eventually(t, "the queries wait", func() bool { return waitingOnLocks(t, s.DB) >= 9 })
	s.As("rival", "admin", "*").Start("echo", 1)
	leaseCall(s.Client, 1)
	s.Do("GET /ready", nil).Want(200)
	Equal(t, waitingOnLocks(t, s.DB), 9)

	unlock()
	for _, x := range queries {
		Equal(t, Receive(t, x.Status), 200)
	}
}

func TestATenantsLargeFiltersTakeTurns(t *testing.T) {
	t.Parallel()
	s := New(t)
	notes := s.Collection("notes", nil)
	query := Object{"filter": Object{"field": "a", "op": "in", "value": slices.Repeat([]string{"a long value"}, 1000)}}
	unlock, answered := lock(s, "records_1"), make(chan int, 5)
	for range cap(answered) {
		go func() {
			r, _ := s.Try("POST "+notes.Path+"/records/query", query)
			answered <- r.Status
		}()
	}
	Eventually(t, "a query waits", func() bool { return waitingOnLocks(t, s.DB) >= 1 })
	s.As("rival", "admin", "*").Collection("notes", nil).Post("records/query", query).Want(200)
	Equal(t, waitingOnLocks(t, s.DB), 1)

	unlock()
	for range cap(answered) {
		Equal(t, Receive(t, answered), 200)
	}
}

func TestTenantsLeaveAConnectionForTenuresOwnWork(t *testing.T) {
	t.Parallel()
	db := openShared(t, Database(t))
	fill(t, db, quota.Claimant{Tenant: "acme", Urgent: true}, 11)
	fill(t, db, quota.Claimant{Tenant: "rival"}, 2)
	fill(t, db, quota.Claimant{Tenant: "third"}, 1)
	fill(t, db, quota.Claimant{Tenant: "third", Urgent: true}, 1)
	fill(t, db, quota.Claimant{Tenant: "fourth", Urgent: true}, 0)
	fill(t, db, quota.Claimant{}, 1)
	Equal(t, postgres.WaitTime(db) > 0, true)
}

func TestAShareComesBackHoweverAConnectionEnds(t *testing.T) {
	t.Parallel()
	db, acme := openShared(t, Database(t)+"&pool_max_conns=5"), quota.Claimant{Tenant: "acme"}
	ended, cancel := context.WithCancel(quota.WithClaimant(t.Context(), acme))
	cancel()
	for _, end := range []func(*pgxpool.Conn){
		func(*pgxpool.Conn) {},
		func(conn *pgxpool.Conn) { Check(t, conn.Hijack().Close(t.Context())) },
		func(conn *pgxpool.Conn) { _, _ = conn.Exec(t.Context(), `BEGIN`) },
		func(conn *pgxpool.Conn) {
			_, _ = conn.Exec(t.Context(), `SELECT pg_terminate_backend(pg_backend_pid())`)
		},
		func(conn *pgxpool.Conn) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			_, _ = conn.Exec(ctx, `SELECT pg_sleep(600)`)
		},
	} {
		for _, conn := range fill(t, db, acme, 2) {
			end(conn)
			conn.Release()
		}
		Equal(t, errors.Is(db.Ping(ended), context.Canceled), true)
	}
	fill(t, db, acme, 2)
}

func TestPostgresStopsAQueryAtTheLimitAndSparesWhatIsRightlyLong(t *testing.T) {
	t.Parallel()
	s := New(t)
	notes := s.Collection("notes", nil)
	s.Settings.Limits.QuerySeconds = 2
	c := s.Frontend()
	unlock := lock(s, "records_1, canonical_revisions, runs")
	begin := func(route, body string) Exchange {
		x := c.Begin(route, len(body))
		_, err := x.Write([]byte(body))
		Check(t, err)
		return x
	}
	long := []Exchange{
		begin("POST /v1/canonical/export", ""),
		begin("POST /v1/maintenance/prune", `{"kinds": ["runs"], "older_than_seconds": 0}`),
		begin("POST "+notes.Path+"/records/delete", `{"filter": {"field": "a", "op": "exists"}}`),
	}
	Eventually(t, "the long calls wait", func() bool { return waitingOnLocks(t, s.DB) == len(long) })
	c.Do("POST "+notes.Path+"/records/query", nil).Refused(503, "query_timeout", "time limit")
	Equal(t, waitingOnLocks(t, s.DB), len(long))
	unlock()
	for _, x := range long {
		Equal(t, Receive(t, x.Status), 200)
	}
}

func TestTheTimeLimitFollowsTheCallerAndKeepsALowerOneOfTheOperators(t *testing.T) {
	t.Parallel()
	url := Database(t) + "&pool_max_conns=1"
	limits := func(db *pgxpool.Pool) (shown []string) {
		for _, ctx := range []context.Context{t.Context(), postgres.WithoutTimeLimit(t.Context()), t.Context()} {
			var limit string
			Check(t, db.QueryRow(ctx, `SHOW statement_timeout`).Scan(&limit))
			shown = append(shown, limit)
		}
		return shown
	}
	db := openShared(t, url)
	Equal(t, limits(db), []string{"1h", "0", "1h"})
	// PgBouncer refuses most other startup parameters.
	Equal(t, slices.Collect(maps.Keys(db.Config().ConnConfig.RuntimeParams)), []string{"application_name"})
	Equal(t, limits(openShared(t, url+"&statement_timeout=5min")), []string{"5min", "5min", "5min"})
	Equal(t, limits(openShared(t, url+"&statement_timeout=2h")), []string{"1h", "2h", "1h"})
}

func TestAStatementEndsWithItsCallerOrItsProcess(t *testing.T) {
	t.Parallel()
	s := New(t)
	notes := s.Collection("notes", nil)
	lock(s, "records_1")
	query := s.Begin("POST "+notes.Path+"/records/query", 0)

	// Closing the socket without a cancel request is what the death of a process does.
	conn, err := openShared(t, s.Settings.DatabaseURL).Acquire(postgres.WithoutTimeLimit(t.Context()))
	Check(t, err)
	defer conn.Release()
	raw := conn.Conn().PgConn()
	raw.Frontend().Send(&pgproto3.Query{String: `SELECT FROM records_1`})
	Check(t, raw.Frontend().Flush())

	Eventually(t, "both statements wait", func() bool { return waitingOnLocks(t, s.DB) == 2 })
	Check(t, errors.Join(query.Close(), raw.Conn().Close()))
	Eventually(t, "both have ended", func() bool { return waitingOnLocks(t, s.DB) == 0 })
}
