// Package testkit gives tests a real Tenure on real Postgres and Temporal.
//
// A test binary starts one of each, when a test first needs it. Every test gets a
// migrated database and a task queue of its own, so tests run in parallel.
package testkit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/devstack"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/runs/temporal"
)

// shared belongs to the test binary, which has no other place to keep it.
var shared struct {
	sync.Mutex
	dir     string
	durable bool
	stop    []func()
}

// Main is the body of a package's TestMain. It stops the servers when the tests end.
func Main(m *testing.M) {
	var err error
	if shared.dir, err = os.MkdirTemp("", "tenure-test-"); err != nil {
		panic(err)
	}
	m.Run()
	for _, stop := range shared.stop {
		stop()
	}
	os.RemoveAll(shared.dir)
}

// MainDurable is Main for benchmarks: the servers sync to disk, as under "tenure dev".
func MainDurable(m *testing.M) {
	shared.durable = true
	Main(m)
}

func sharedOptions() devstack.Options {
	if shared.dir == "" {
		panic("this package needs: func TestMain(m *testing.M) { testkit.Main(m) }")
	}
	return options(shared.dir)
}

func options(dir string) devstack.Options {
	return devstack.Options{Dir: dir, Notices: os.Stderr, Scratch: !shared.durable}
}

func atExit(stop func()) {
	shared.Lock()
	defer shared.Unlock()
	shared.stop = append(shared.stop, stop)
}

var sharedPostgres = sync.OnceValues(func() (*devstack.Postgres, error) { return startShared(sharedOptions()) })

func startShared(o devstack.Options) (*devstack.Postgres, error) {
	p, err := devstack.StartPostgres(context.Background(), o)
	if err != nil {
		return nil, err
	}
	atExit(p.Stop)
	return p, postgres.MigrateURL(context.Background(), p.URL("template1"))
}

// Database returns the URL of a fresh, migrated database.
func Database(t testing.TB) string {
	t.Helper()
	return databaseOn(t, sharedPostgres, "template1")
}

// DatabaseFrom returns the URL of a database that holds only what the SQL makes.
func DatabaseFrom(t testing.TB, sql string) string {
	t.Helper()
	url := databaseOn(t, sharedPostgres, "template0")
	conn, err := pgx.Connect(t.Context(), url)
	Check(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), sql)
	Check(t, err)
	return url
}

func databaseOn(t testing.TB, server func() (*devstack.Postgres, error), template string) string {
	t.Helper()
	p, err := server()
	Check(t, err)
	conn, err := pgx.Connect(t.Context(), p.URL("postgres"))
	Check(t, err)
	defer conn.Close(t.Context())
	name := token.New("test")
	_, err = conn.Exec(t.Context(), fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s STRATEGY file_copy", name, template))
	Check(t, err)
	return p.URL(name)
}

// OwnPostgres starts a Postgres that the test may stop or kill. Its database "postgres" is migrated.
func OwnPostgres(t testing.TB) *devstack.Postgres {
	t.Helper()
	p, err := devstack.StartPostgres(t.Context(), options(t.TempDir()))
	Check(t, err)
	t.Cleanup(p.Stop)
	Check(t, postgres.MigrateURL(t.Context(), p.URL("postgres")))
	return p
}

var sharedTemporal = sync.OnceValues(func() (*devstack.Temporal, error) {
	t, err := devstack.StartTemporal(context.Background(), sharedOptions(), temporal.SearchAttributes()...)
	if err == nil {
		atExit(t.Kill)
	}
	return t, err
})

// OwnTemporal starts a Temporal that the test may stop or kill.
func OwnTemporal(t testing.TB) *devstack.Temporal {
	t.Helper()
	server, err := devstack.StartTemporal(t.Context(), options(t.TempDir()), temporal.SearchAttributes()...)
	Check(t, err)
	t.Cleanup(server.Kill)
	return server
}

// Root returns the path of a file, given from the repository's root.
func Root(parts ...string) string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "contracts")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return filepath.Join(append([]string{dir}, parts...)...)
}
