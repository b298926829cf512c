package testkit

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/admin/keys"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/server"
)

// Stack is one installation of Tenure. Its Client calls its first frontend as
// tenant "acme", subject "admin", with every grant and procedure_evaluate on "default".
type Stack struct {
	Client
	Settings server.Settings
	// DB is for what no route can do, such as tampering with a row.
	DB *pgxpool.Pool
}

// New returns an installation with one frontend, in this process, and neither Temporal nor a worker.
func New(t testing.TB, configure ...func(*server.Settings)) *Stack {
	t.Helper()
	TrackCalls(t)
	s := &Stack{Client: Client{T: t}, Settings: server.DefaultSettings()}
	s.Settings.Temporal.Address, s.Settings.Temporal.TaskQueue = NoTemporal, token.New("test")
	s.Settings.Examples, s.Settings.MCP, s.Settings.MCPLegacy, s.Settings.MCPAllow = true, true, true, []string{"*"}
	s.Settings.MCPTools, s.Settings.UI = true, true
	s.Settings.ObjectsURL = blobs.FolderURL(t.TempDir())
	s.Settings.Retention.Interval = 0 // A schedule costs the shared Temporal a workflow that never ends.
	for _, change := range configure {
		change(&s.Settings)
	}
	if s.Settings.DatabaseURL == "" {
		s.Settings.DatabaseURL = Database(t)
	}
	var err error
	s.DB, err = postgres.Open(t.Context(), s.Settings.DatabaseURL)
	Check(t, err)
	t.Cleanup(s.DB.Close)
	s.Key = s.NewKey("acme", "admin", "*", "procedure_evaluate:default")
	s.URL = s.Frontend().URL
	return s
}

// NoTemporal is a socket that cannot exist, so that a stack without Temporal never connects to a real one.
const NoTemporal = "unix:///dev/null/temporal"

// WithTemporal gives a stack the test binary's Temporal.
func WithTemporal(t testing.TB) func(*server.Settings) {
	t.Helper()
	address, err := sharedTemporal()
	Check(t, err)
	return func(s *server.Settings) { s.Temporal.Address, s.Temporal.UIURL = address, "http://temporal.example" }
}

// NewWorking is New with Temporal and a worker, so that runs make progress.
func NewWorking(t testing.TB, configure ...func(*server.Settings)) *Stack {
	t.Helper()
	s := New(t, append([]func(*server.Settings){WithTemporal(t)}, configure...)...)
	s.Worker()
	return s
}

// Worker starts what "tenure worker" runs, in this process.
func (s *Stack) Worker() (stop func()) {
	s.T.Helper()
	return s.role(func(ctx context.Context, srv *server.Server) error { return srv.Work(ctx, func() {}) })
}

// NewKey returns the secret of a new key. A grant is CAPABILITY[:NAMESPACE[:HANDLER]].
func (s *Stack) NewKey(tenant, subject string, grants ...string) string {
	s.T.Helper()
	request := keys.Request{Subject: subject}
	for _, text := range grants {
		g, err := authz.ParseGrant(text)
		Check(s.T, err)
		request.Grants = append(request.Grants, g)
	}
	issued, err := keys.New(s.DB).Issue(s.T.Context(), tenant, request)
	Check(s.T, err)
	return issued.Secret
}

// As returns a client with a new key.
func (s *Stack) As(tenant, subject string, grants ...string) Client {
	s.T.Helper()
	return s.With(s.NewKey(tenant, subject, grants...))
}

// Frontend starts another frontend in this process.
func (s *Stack) Frontend() Client {
	s.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(s.T, err)
	s.role(func(ctx context.Context, srv *server.Server) error { return srv.Serve(ctx, listener) })
	return s.At("http://" + listener.Addr().String())
}

// role runs a role on services of its own, until stop is called or the test ends.
func (s *Stack) role(run func(context.Context, *server.Server) error) (stop func()) {
	s.T.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	log := slog.New(slog.NewTextHandler(s.T.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	srv, err := server.Open(ctx, s.Settings, log)
	Check(s.T, err)
	srv.Observe(observeCalls(s.T))
	done := make(chan error, 1)
	go func() { done <- run(ctx, srv) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			s.T.Errorf("the server stopped with: %v", err)
		}
		srv.Close()
	})
	s.T.Cleanup(stop)
	return stop
}
