package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/tenure/tenure/api"
)

// Serve is the frontend role. When ctx is done it finishes the requests in flight and returns.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           api.New(api.Config{Registry: s.registry, Authenticate: s.Keys.Authenticate, Preview: s.settings.Preview}),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		// Past this Go refuses in plain text. Below it the frontend does, with a problem.
		MaxHeaderBytes: 4 * s.settings.Limits.HeaderBytes,
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	s.drain()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.DrainTimeout)
	defer cancel()
	return errors.Join(server.Shutdown(grace), server.Close())
}
