// Package testkit gives tests a real Tenure on real Postgres and Temporal.
//
// A test binary starts one of each when a test first needs it, unless it runs under Share,
// which starts them for all binaries. Every test gets a migrated database and a task queue
// of its own, so tests run in parallel.
package testkit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/devstack"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/token"
)

// shared is what the tests of one binary have in common.
var shared struct {
	sync.Mutex
	dir     string
	durable bool
	stop    []func()
}

// Main is the body of a package's TestMain. It stops the servers when the tests end.
func Main(m *testing.M) {
	defer setUp()()
	m.Run()
}

func setUp() (tearDown func()) {
	var err error
	if shared.dir, err = os.MkdirTemp("", "tenure-test-"); err != nil {
		panic(err)
	}
	return func() {
		for _, stop := range shared.stop {
			stop()
		}
		os.RemoveAll(shared.dir)
	}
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

// sharedPostgres returns the URL of a server whose template1 is migrated.
var sharedPostgres = sync.OnceValues(func() (string, error) {
	if url := os.Getenv(postgresVariable); url != "" {
		return url, nil
	}
	return startPostgres(sharedOptions())
})

func startPostgres(o devstack.Options) (string, error) {
	p, err := devstack.StartPostgres(context.Background(), o)
	if err != nil {
		return "", err
	}
	atExit(p.Stop)
	return p.URL("postgres"), postgres.MigrateURL(context.Background(), p.URL("template1"))
}

// Database returns the URL of a fresh, migrated database, which is dropped when the test ends.
func Database(t testing.TB) string {
	t.Helper()
	return databaseOn(t, sharedPostgres, "template1")
}

// DatabaseFrom returns the URL of a database that holds only what the SQL makes.
func DatabaseFrom(t testing.TB, sql string) string {
	t.Helper()
	url := databaseOn(t, sharedPostgres, "template0")
	Check(t, execute(url, sql))
	return url
}

func databaseOn(t testing.TB, server func() (string, error), template string) string {
	t.Helper()
	url, err := server()
	Check(t, err)
	name := token.New("test")
	Check(t, execute(url, fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", name, template)))
	t.Cleanup(func() { Check(t, execute(url, fmt.Sprintf("DROP DATABASE %s WITH (FORCE)", name))) })
	return strings.Replace(url, "/postgres?", "/"+name+"?", 1)
}

// execute runs SQL on a connection of its own.
func execute(url, sql string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// OwnPostgres starts a Postgres that the test may stop or kill. Its database "postgres" is migrated.
func OwnPostgres(t testing.TB) *devstack.Postgres {
	t.Helper()
	p := EmptyPostgres(t)
	Check(t, postgres.MigrateURL(t.Context(), p.URL("postgres")))
	return p
}

// EmptyPostgres is OwnPostgres with nothing migrated.
func EmptyPostgres(t testing.TB) *devstack.Postgres {
	t.Helper()
	p, err := devstack.StartPostgres(t.Context(), options(t.TempDir()))
	Check(t, err)
	t.Cleanup(p.Stop)
	return p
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
