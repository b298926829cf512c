// Package op declares operations and runs them.
//
// An operation is declared once, with Define. Its REST route, MCP tool, OpenAPI
// entry, catalog entry and SDK methods derive from that declaration, and every
// frontend calls it through Registry.Invoke, so no two can decide differently.
//
// An input is one flat struct. On MCP it is the tool's arguments. On REST a field
// named in the route is in the path; "namespace" and the fields of a GET or a
// DELETE are in the query; the rest are the body. A field is required unless its
// json tag says omitzero. Beside huma's tags (doc, enum, minimum, maxItems, ...)
// a field may have:
//
//	is:"name"      a name of the form authz.NamePattern
//	is:"nonblank"  a text that is more than white space
//	is:"batch"     an array bounded by the batch limit
//	maxBytes:"N"   a text, or each text of an array, of at most N bytes
//	in:"query"     a query parameter whatever the method
//	in:"header"    a header: if_match is If-Match
//	in:"path,body" a path parameter that the body may repeat
//
// A json.RawMessage is users' JSON, and passes through unparsed.
package op

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenure/tenure/internal/access/authz"
)

// Spec holds the facts about an operation that its types do not.
type Spec struct {
	ID          string // snake_case, and the name of the Python method
	Route       string // "POST /v1/runs/{run_id}/cancel"
	Group       string
	Summary     string
	Description string

	Needs authz.Capability
	Or    []authz.Capability // alternatives to Needs: any one is enough
	// Also is needed beside one of those.
	Also authz.Capability
	// FiltersByGrant admits a caller whose grants name single handlers. The method must
	// then leave out whatever is not in Caller.Handlers.
	FiltersByGrant bool
	// Jobs also allows this run operation on the run of a built-in job, to a caller with the capability that starts that job.
	Jobs bool
	// Starter also allows this run operation to the subject that started the run, if it still has run_start on it.
	Starter bool
	// Content marks a run operation that shows what the run holds, and so is only for a caller who may see that.
	Content bool
	// Token is the permission with which a run's token may call this on its run. With none, no token may.
	Token authz.Permission

	Effect    Effect
	Status    int // of a success, 200 by default
	MCP       Exposure
	Stability Stability
	// ReplacedBy is the id of the operation to use instead of a deprecated one.
	ReplacedBy string
	// Timeout bounds a call, 30 s by default. A long poll needs more.
	Timeout time.Duration
	// Upload is the media type of a request body that is streamed, as Call.Upload.
	// Unless it is Multipart, the input's fields are all in the URL. Download is that
	// of a streamed response, for a method that returns a Download. With either, no
	// Timeout applies: a transfer ends when it stalls.
	Upload, Download string
	// LooseText admits NUL and invalid UTF-8, for a method that cleans its texts.
	LooseText bool
	// Internal marks an operation that only a frontend calls, as part of a request that it has throttled. It has no route and is in no contract.
	Internal bool
	// Traced marks a Read that leaves a trace even when it succeeds: a search or an export.
	Traced bool
}

// Effect says what repeating a call does, and so whether a client may retry it.
type Effect string

// The effects.
const (
	Read       Effect = "read"       // changes nothing
	Idempotent Effect = "idempotent" // a repeat changes nothing more
	Keyed      Effect = "keyed"      // takes an Idempotency-Key; its method uses Once
	Unsafe     Effect = "unsafe"     // must not be retried
)

// Exposure says what an operation is on MCP.
type Exposure string

// The exposures. The zero value is none.
const (
	Tool      Exposure = "tool"        // on by default
	OptInTool Exposure = "opt_in_tool" // needs --mcp-allow
	Task      Exposure = "task"        // starts a job and returns its run; needs --mcp-allow
	Resource  Exposure = "resource"
)

// Stability is the promise that an operation comes with.
type Stability string

// The stabilities. The zero value becomes Public.
const (
	Public     Stability = "public"
	Preview    Stability = "preview"
	Deprecated Stability = "deprecated"
)

// Operation is a declared operation. A Registry completes its schemas.
type Operation struct {
	Spec
	Method, Path string

	// Arguments describes the whole input, Body the part of it in a REST body
	// (nil if none), and Params the rest.
	Arguments, Body *huma.Schema
	Params          []Param
	Result          *huma.Schema
	// MayBeEmpty is set when the method returns a pointer: nil is a 204.
	MayBeEmpty bool
	// Event describes what Follow sends, and is nil if there is no stream.
	Event *huma.Schema
	// StreamsByDefault is set if the stream is the answer unless the caller asks for JSON.
	StreamsByDefault bool
	// Plan describes the answer to a dry run, and is nil if there is none.
	Plan *huma.Schema

	plan           reflect.Type
	in, out, event reflect.Type
	call           func(context.Context, *Call, any) (any, error)
	locate         func(context.Context, *Call, any) (authz.Scope, error)
	follow         func(context.Context, *Call, any, string, Send) error
}

// Param is a field of the input that REST takes from the URL or a header.
type Param struct {
	Name     string
	In       string // "path", "query" or "header"
	Required bool
	Schema   *huma.Schema
}

// Call is an authorized call, as its method sees it.
type Call struct {
	*authz.Caller // nil only if the operation needs authz.Nothing
	authz.Scope

	Operation      string
	Surface        Surface
	IdempotencyKey string
	// Replayed is set by Once when it returned an earlier outcome.
	Replayed bool
	// Upload is nil unless the operation has Spec.Upload.
	Upload *Upload
	// RunID is the run that the call made or acted on, and Idle marks a poll that found nothing. Both are for its trace.
	RunID string
	Idle  bool

	input   any
	planned bool
	offered func(operationID string) bool
}

// Offered reports whether the frontend that took the call also offers another operation.
func (c *Call) Offered(operationID string) bool { return c.offered == nil || c.offered(operationID) }

// Surface is the frontend that took a call.
type Surface string

// The surfaces.
const (
	REST    Surface = "rest"
	MCP     Surface = "mcp"
	Console Surface = "console"
)

// Option adds to an operation whose input is In.
type Option[In any] func(*Operation)

// Define declares an operation and the method that does its work.
func Define[In, Out any](spec Spec, method func(context.Context, *Call, In) (Out, error), options ...Option[In]) *Operation {
	o := &Operation{Spec: spec, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out]()}
	o.Method, o.Path, _ = strings.Cut(spec.Route, " ")
	o.MayBeEmpty = o.out.Kind() == reflect.Pointer
	if o.Status == 0 {
		o.Status = http.StatusOK
	}
	if o.Stability == "" {
		o.Stability = Public
	}
	if o.Timeout == 0 {
		o.Timeout = 30 * time.Second
	}
	o.call = func(ctx context.Context, c *Call, in any) (any, error) {
		out, err := method(ctx, c, *in.(*In))
		if err != nil || (o.MayBeEmpty && reflect.ValueOf(out).IsNil()) {
			return nil, err
		}
		return out, nil
	}
	for _, option := range options {
		option(o)
	}
	return o
}

// Group puts operations in one group of the catalog.
func Group(name string, operations ...*Operation) []*Operation {
	for _, o := range operations {
		o.Group = name
	}
	return operations
}

// Locate finds the scope to authorize against, where the input only refers to it.
// Without it the scope is the input's namespace and handler, if it has them.
func Locate[In any](find func(ctx context.Context, c *Call, in In) (authz.Scope, error)) Option[In] {
	return func(o *Operation) {
		o.locate = func(ctx context.Context, c *Call, in any) (authz.Scope, error) { return find(ctx, c, *in.(*In)) }
	}
}

// None is the input of an operation that takes nothing.
type None struct{}

// DefaultNamespace is the namespace of a request that names none.
const DefaultNamespace = "default"

// Namespaced is embedded in the input of an operation that acts inside a
// namespace. The method reads it from Call.Namespace.
type Namespaced struct {
	Namespace string `json:"namespace,omitzero" is:"name" doc:"The namespace, \"default\" if omitted."`
}

func (n *Namespaced) namespace() string {
	if n.Namespace == "" {
		n.Namespace = DefaultNamespace
	}
	return n.Namespace
}

// OnHandler is an input that names the handler to authorize against.
type OnHandler interface{ HandlerName() string }

// ToolName is the operation's name on MCP.
func (o *Operation) ToolName() string { return "tenure_" + o.ID + "_v1" }

// IsTool reports whether the operation can be an MCP tool.
func (o *Operation) IsTool() bool { return o.MCP != "" && o.MCP != Resource }

// Capabilities lists the capabilities of which a caller needs one.
func (o *Operation) Capabilities() []authz.Capability {
	return append([]authz.Capability{o.Needs}, o.Or...)
}

// HeaderSafe lists the arguments that an MCP client mirrors in headers for a gateway to route by.
func (o *Operation) HeaderSafe() []string {
	if o.Arguments.Properties["namespace"] == nil {
		return nil
	}
	return []string{"namespace"}
}
