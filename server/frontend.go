package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/tenure/tenure/api"
	"github.com/tenure/tenure/console"
	"github.com/tenure/tenure/internal/access/authn"
	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/admin/system"
	"github.com/tenure/tenure/internal/runs/tokens"
	"github.com/tenure/tenure/mcp"
)

// Serve is the frontend role. When ctx is done it finishes the requests in flight and returns.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := s.httpServer(s.frontend)
	// net/http refuses headers over this size in plain text. Keep it above Tenure's
	// limit, so that most such requests get a problem document.
	server.MaxHeaderBytes = 4 * s.settings.Limits.HeaderBytes
	server.TLSConfig = s.tls
	pulsing, stopPulse := context.WithCancel(context.WithoutCancel(ctx))
	var pulse sync.WaitGroup
	pulse.Go(func() { s.runs.Pulse(pulsing) })
	defer pulse.Wait()
	defer stopPulse()
	failed := make(chan error, 1)
	go func() {
		if s.tls != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// A load balancer needs a moment to stop sending. Until then its requests are served, each on a connection that then closes.
	server.SetKeepAlivesEnabled(false)
	time.Sleep(s.settings.DrainDelay)
	s.drain()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.settings.DrainTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		s.log.Warn("requests were still in flight at the drain timeout")
	}
	return server.Close()
}

func (s *Server) httpServer(handler http.Handler) *http.Server {
	// Bodies get their deadlines as they are read and written, since a poll or a transfer may rightly be long.
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelInfo),
	}
}

// oauthScope is the scope-token of RFC 6749.
var oauthScope = regexp.MustCompile(`^[!#-\[\]-~]{1,256}$`)

func (s *Server) assembleFrontend() error {
	settings := s.settings
	verifier, err := authn.New(settings.Identity, s.authenticateSecret, s.log)
	switch {
	case err != nil:
		return err
	case settings.Identity.Issuer != "" && settings.PublicURL == "":
		return errors.New("--oidc-issuer needs --public-url, by which clients know this server")
	case len(settings.OIDCScopes) > 0 && settings.Identity.Issuer == "":
		return errors.New("--oidc-scope needs --oidc-issuer, from which clients ask for it")
	case slices.ContainsFunc(settings.OIDCScopes, func(scope string) bool { return !oauthScope.MatchString(scope) }):
		return errors.New("--oidc-scope: a scope is 1 to 256 printable ASCII characters, with no space, quote or backslash: give each by itself")
	case settings.TLS.CA != "" && settings.Identity.RulesFile == "":
		return errors.New("--tls-client-ca needs --identity-rules, which gives certificates tenants and grants")
	}
	if s.tls, err = settings.TLS.server(); err != nil {
		return err
	}
	if err := s.registry.LimitRates(settings.Rates); err != nil {
		return err
	}
	mounts := map[string]http.Handler{}
	for kind, on := range map[mcp.Kind]bool{mcp.Tools: settings.MCPTools, mcp.Current: settings.MCP, mcp.Legacy: settings.MCPLegacy} {
		if !on {
			continue
		}
		mounts[string(kind)], err = mcp.New(mcp.Config{
			Kind: kind, Registry: s.registry, Handlers: s.handlers, Runs: s.runs, Allow: settings.MCPAllow, Preview: settings.Preview,
			Console: settings.UI, PublicURL: settings.PublicURL, Count: s.telemetry.MCPRequest, Extend: settings.ExtendMCP,
		})
		if err != nil {
			return err
		}
	}
	var pages http.Handler
	if settings.UI {
		pages = console.New(console.Config{
			Registry: s.registry, Authenticate: verifier.Authenticate, PublicURL: settings.PublicURL, KeyInLink: settings.KeyInLink,
			REST: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.frontend.ServeHTTP(w, r) }),
		})
	}
	s.frontend = api.New(api.Config{
		Console: pages, ConsolePath: console.Path,
		Registry: s.registry, Authenticate: verifier.Authenticate, Observe: s.telemetry.Request, Preview: settings.Preview, Mounts: mounts,
		Hosts: settings.Hosts, Origins: settings.Origins, Issuer: settings.Identity.Issuer, PublicURL: settings.PublicURL,
		Scopes: settings.OIDCScopes,
	})
	return nil
}

func (s *Server) authenticateSecret(ctx context.Context, secret string) (*authz.Caller, error) {
	if tokens.Is(secret) {
		return s.tokens.Authenticate(ctx, secret)
	}
	return s.Keys.Authenticate(ctx, secret)
}

func (s Settings) mcpSummary() (summary system.MCPSummary) {
	summary.Enabled = s.MCP || s.MCPLegacy || s.MCPTools
	if s.MCP || s.MCPTools {
		summary.ProtocolVersions, summary.Extensions = []string{mcp.Revision}, []string{mcp.TasksExtension}
	}
	if s.MCPLegacy || s.MCPTools {
		summary.ProtocolVersions = append(summary.ProtocolVersions, mcp.LegacyRevisions()...)
	}
	return summary
}

// serveMetrics listens until the server is closed, if there is an address.
func (s *Server) serveMetrics() error {
	if s.settings.MetricsAddress == "" {
		return nil
	}
	listener, err := net.Listen("tcp", s.settings.MetricsAddress)
	if err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", s.telemetry.Metrics())
	s.metrics = s.httpServer(routes)
	go func() { _ = s.metrics.Serve(listener) }()
	return nil
}
