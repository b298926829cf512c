package main

import (
	"log/slog"
	"os"
	"reflect"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tenure/tenure/internal/admin/maintenance"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/server"
)

// roleSettings are the settings of serve, worker and dev.
type roleSettings struct {
	server.Settings
	logLevel slog.Level
	logJSON  bool
}

func newRoleSettings() *roleSettings { return &roleSettings{Settings: server.DefaultSettings()} }

// sharedFlags are those that a frontend and a worker of one installation should agree on.
func (s *roleSettings) sharedFlags(f *pflag.FlagSet) {
	databaseFlag(f, &s.DatabaseURL)
	t := &s.Temporal
	f.StringVar(&t.Address, "temporal-address", t.Address, "Temporal's `HOST:PORT`")
	f.StringVar(&t.Namespace, "temporal-namespace", t.Namespace, "the Temporal `namespace` of all runs")
	f.StringVar(&t.APIKey, "temporal-api-key", "", "an API `key` for Temporal, which turns TLS on")
	f.BoolVar(&s.TemporalTLS, "temporal-tls", false, "connect to Temporal with TLS")
	f.StringVar(&s.TemporalTLSFiles.CA, "temporal-tls-ca", "", "PEM `file` of the authorities that vouch for Temporal (default the system's)")
	f.StringVar(&s.TemporalTLSFiles.Cert, "temporal-tls-cert", "", "PEM `file` of a client certificate for Temporal")
	f.StringVar(&s.TemporalTLSFiles.Key, "temporal-tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&t.TaskQueue, "task-queue", t.TaskQueue, "Tenure's own task `queue`, and the prefix of its handlers' queues")
	f.Var(&bounded{&t.RolloverEvents, 10}, "rollover-events", "length of history at which a run's workflow continues as new")
	f.StringVar(&s.ObjectsURL, "objects-url", "", "the object store's `URL`: file:///folder or s3://bucket")
	f.StringVar(&s.ProvidersFile, "providers", "", "a JSON `file` of OpenAI-compatible model providers")
	f.BoolVar(&s.Examples, "examples", s.Examples, "offer the handlers echo, countdown and approval")
	f.DurationVar(&s.DrainTimeout, "drain-timeout", s.DrainTimeout, "how long requests and steps in flight get to finish at shutdown")
	f.TextVar(&s.logLevel, "log-level", s.logLevel, "least `level` to log: debug, info, warn or error")
	f.BoolVar(&s.logJSON, "log-json", false, "log JSON lines instead of text")
	f.StringVar(&s.MetricsAddress, "metrics-listen", "", "`HOST:PORT` on which to serve Prometheus metrics at /metrics")
	f.StringVar(&s.OTLPEndpoint, "otlp-endpoint", "", "base `URL` of an OTLP/HTTP collector to send spans to")
	f.BoolVar(&s.NoTraces, "no-traces", false, "keep no record of calls for GET /v1/traces")
	retentionFlags(f, &s.Retention)
	limitFlags(f, &s.Limits)
}

func (s *roleSettings) frontendFlags(f *pflag.FlagSet) {
	f.BoolVar(&s.Preview, "preview", s.Preview, "serve operations that are marked as preview")
	f.StringVar(&s.Temporal.UIURL, "temporal-ui-url", "", "the Temporal UI's `URL`, for a run's temporal_url")
	f.BoolVar(&s.ReplaceHandlers, "replace-handlers", s.ReplaceHandlers, "let a handler's schemas change without a new version")
	f.StringSliceVar(&s.TaskQueues, "allow-task-queue", s.TaskQueues, "`TENANT:QUEUE` on which that tenant's own workflows may be handlers; QUEUE may be *")
	f.BoolVar(&s.UI, "ui", s.UI, "serve the console at /ui")
	f.BoolVar(&s.MCPTools, "mcp-tools", s.MCPTools, "serve handlers as MCP tools for any host at /mcp/tools")
	f.BoolVar(&s.MCP, "mcp", s.MCP, "serve MCP at /mcp")
	f.BoolVar(&s.MCPLegacy, "mcp-legacy", s.MCPLegacy, "serve older revisions of MCP at /mcp/legacy")
	f.StringSliceVar(&s.MCPAllow, "mcp-allow", s.MCPAllow, "opt-in `tools` to turn on, each by name, operation id or group, or *")
	f.StringSliceVar(&s.Hosts, "allow-host", nil, "the `names` that this server answers to (default any)")
	f.StringSliceVar(&s.Origins, "allow-origin", nil, "the `origins` of web pages that may call this server, or *")
	f.Float64Var(&s.Rates.Tenant, "rate-tenant", 0, "`calls` a second that a tenant may make to this instance (default no limit)")
	f.Float64Var(&s.Rates.Subject, "rate-subject", 0, "`calls` a second that a subject may make to this instance (default no limit)")
	s.Rates.Operations = map[string]float64{}
	f.Var(rates(s.Rates.Operations), "rate-operation", "`ID=CALLS` a second that a tenant may make of one operation at this instance")
	f.Var(&bounded{&s.MaxOpenRuns, 0}, "max-open-runs", "limit on a tenant's open runs, over all instances (default none)")
}

// gatewayFlags are for a frontend that is exposed beyond a developer's machine.
func (s *roleSettings) gatewayFlags(f *pflag.FlagSet) {
	i := &s.Identity
	f.StringVar(&s.PublicURL, "public-url", "", "the `URL` by which clients know this server")
	f.StringVar(&i.RulesFile, "identity-rules", "", "YAML `file` that gives tokens, certificates and proxied users their tenants and grants")
	f.StringVar(&i.Issuer, "oidc-issuer", "", "`URL` of the issuer whose tokens are taken")
	f.StringSliceVar(&i.Audiences, "oidc-audience", nil, "`audiences` of which a token must name one")
	f.StringSliceVar(&s.OIDCScopes, "oidc-scope", nil, "`scopes` that OAuth clients are told to ask the issuer for")
	f.DurationVar(&i.ClockSkew, "oidc-clock-skew", i.ClockSkew, "how far the issuer's clock may be off")
	f.StringSliceVar(&i.TrustedProxies, "trusted-proxy", nil, "`addresses` or CIDR ranges of proxies whose identity header is believed")
	f.StringVar(&i.ProxyHeader, "proxy-identity-header", i.ProxyHeader, "the `header` in which a trusted proxy names the user")
	f.StringVar(&s.TLS.Cert, "tls-cert", "", "PEM `file` of this server's certificate, which turns HTTPS on")
	f.StringVar(&s.TLS.Key, "tls-key", "", "PEM `file` of that certificate's key")
	f.StringVar(&s.TLS.CA, "tls-client-ca", "", "PEM `file` of the authorities whose client certificates are credentials")
	f.DurationVar(&s.DrainDelay, "drain-delay", 0, "how long to go on serving after SIGTERM, while a load balancer stops sending")
}

func (s *roleSettings) workerFlags(f *pflag.FlagSet) {
	f.Var(&bounded{&s.Concurrency, 1}, "concurrency", "built-in handlers and jobs that run at once")
}

func (s *roleSettings) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

func limitFlags(f *pflag.FlagSet, l *limits.Limits) {
	for field, value := range reflect.ValueOf(l).Elem().Fields() {
		doc := field.Tag.Get("doc")
		f.Var(&bounded{value.Addr().Interface().(*int), 1}, "max-"+strings.ReplaceAll(field.Tag.Get("json"), "_", "-"),
			"limit on the "+strings.ToLower(doc[:1])+strings.TrimSuffix(doc[1:], "."))
	}
}

func retentionFlags(f *pflag.FlagSet, r *maintenance.Retention) {
	f.Var((*age)(&r.Runs), "retain-runs", "how long an ended run is kept, with its checkpoints and artifacts, such as 90d or 12h (default for ever)")
	f.Var((*age)(&r.Traces), "retain-traces", "how long a trace is kept; 0 is for ever")
	f.Var((*age)(&r.Events), "retain-events", "how long a delivered outbox event is kept; 0 is for ever")
	f.Var((*age)(&r.Interval), "retention-interval", "how often what is older is deleted; 0 is never")
}
