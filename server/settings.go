package server

import (
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/access/authn"
	"github.com/tenure/tenure/internal/admin/maintenance"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/runs/temporal"
)

// Settings configure the frontend and the worker. Each is a flag and a TENURE_* variable.
type Settings struct {
	DatabaseURL string
	Temporal    temporal.Config
	// TemporalTLS is on if it is asked for, has a file, or there is an API key.
	TemporalTLS                  bool
	TemporalTLSFiles             TLSFiles
	MetricsAddress, OTLPEndpoint string
	Limits                       limits.Limits
	Examples                     bool
	// ObjectsURL is the object store's. ProvidersFile is the path of the model providers' configuration.
	ObjectsURL, ProvidersFile string
	NoTraces                  bool
	Retention                 maintenance.Retention
	// DrainTimeout is how long requests and steps in flight get to finish when a role stops.
	DrainTimeout time.Duration

	// Settings of the frontend.
	Preview         bool
	ReplaceHandlers bool
	TaskQueues      []string
	MCP, MCPLegacy  bool
	MCPTools        bool
	MCPAllow        []string
	UI              bool
	// KeyInLink is no flag: it lets the link that "tenure dev" prints sign in.
	KeyInLink bool
	// ExtendMCP is no flag: it adds the conformance runner's fixtures in a test build.
	ExtendMCP      func(*sdk.Server)
	Identity       authn.Config
	OIDCScopes     []string
	TLS            TLSFiles
	PublicURL      string
	Hosts, Origins []string
	Rates          op.Rates
	MaxOpenRuns    int
	DrainDelay     time.Duration

	// Settings of the worker.
	Concurrency int
}

// DefaultSettings returns the settings that hold unless a flag changes them.
func DefaultSettings() Settings {
	return Settings{Temporal: temporal.DefaultConfig(), Limits: limits.Default(), Identity: authn.DefaultConfig(), DrainTimeout: 20 * time.Second, Concurrency: 64, Retention: maintenance.DefaultRetention()}
}
