// Package runs accepts runs and keeps their state.
//
// Every change to a run is one Postgres transaction that holds the run's row. It
// also writes what Temporal must be told, which is sent after the commit and again
// until it arrives. So work is accepted while Temporal is down, a crash between the
// two stores loses nothing, and reading needs neither Temporal nor a worker.
package runs

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/op/telemetry"
	"github.com/tenure/tenure/internal/op/userschema"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/runs/temporal"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// Deps are what the service works with.
type Deps struct {
	DB        *pgxpool.Pool
	Temporal  *temporal.Client
	Handlers  *handlers.Service
	Schemas   *userschema.Checker
	Limits    limits.Limits
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry
	// MaxOpenRuns bounds the open runs of each tenant. Zero is no bound.
	MaxOpenRuns int
	// RequireValidKey refuses an actor whose key has been revoked or has expired.
	RequireValidKey func(context.Context, postgres.Querier, authz.Actor) error
	// Draining is closed when the process is to stop: calls that wait then answer at once.
	Draining <-chan struct{}
}

// Service keeps the runs of all tenants.
type Service struct {
	db          *pgxpool.Pool
	temporal    *temporal.Client
	handlers    *handlers.Service
	schemas     *userschema.Checker
	limits      limits.Limits
	log         *slog.Logger
	telemetry   *telemetry.Telemetry
	maxOpenRuns int
	draining    <-chan struct{}
	validKey    func(context.Context, postgres.Querier, authz.Actor) error

	journalOn atomic.Bool
	watchers  *watchers
	steps     *postgres.Group[step, *protocol.JournalPage]
	outputs   *postgres.Group[output, *protocol.JournalPage]
	chunks    *postgres.Group[streamPlace, streamPage]
	// places holds, by the hash of a lease token, what never changes about its run.
	places *lru.Cache[string, place]

	outbox     *outbox
	matcher    *matcher
	background sync.WaitGroup
	alive      context.Context
	stop       context.CancelFunc

	// polls counts the calls to Temporal that are made for workers over HTTP.
	polls   sync.WaitGroup
	polling context.Context
	hangUp  context.CancelFunc
}

// New returns the service.
func New(deps Deps) *Service {
	s := &Service{
		db: deps.DB, temporal: deps.Temporal, handlers: deps.Handlers, schemas: deps.Schemas, limits: deps.Limits, log: deps.Log,
		telemetry: deps.Telemetry, maxOpenRuns: deps.MaxOpenRuns, draining: deps.Draining, validKey: deps.RequireValidKey,
	}
	s.polling, s.hangUp = context.WithCancel(context.Background())
	s.alive, s.stop = context.WithCancel(context.Background())
	s.watchers, s.outbox, s.matcher = newWatchers(s), newOutbox(s), newMatcher(s)
	s.steps = postgres.NewGroup(s.saveTogether)
	s.outputs, s.chunks = postgres.NewGroup(s.saveOutputsTogether).Paced(outputPace), postgres.NewGroup(s.readStreams)
	s.places, _ = lru.New[string, place](4096) // Only a size below 1 fails.
	return s
}

// Close stops what runs in the background. The relay sends whatever that cuts short.
func (s *Service) Close() {
	// A poll that gets nothing for a second is on an idle queue, where hanging up is unlikely to strand a task.
	timer := time.AfterFunc(time.Second, s.hangUp)
	s.polls.Wait()
	timer.Stop()
	s.hangUp()

	s.outbox.flush(time.Second)
	s.stop()
	s.background.Wait()
}

// The statuses of a run. It ends in one of the last four.
const (
	Queued    = "queued"
	Running   = "running"
	Waiting   = "waiting"
	Succeeded = "succeeded"
	Failed    = "failed"
	Cancelled = "cancelled"
	TimedOut  = "timed_out"
)

// RunSummary is a run without its input and result.
type RunSummary struct {
	ID              string             `json:"id"`
	Namespace       string             `json:"namespace"`
	Handler         string             `json:"handler"`
	HandlerVersion  int                `json:"handler_version"`
	ParentID        *string            `json:"parent_id" doc:"The run that started this one."`
	RetryOf         *string            `json:"retry_of" doc:"The run that this one is a retry of."`
	OriginID        string             `json:"origin_id" doc:"The first run's id in every retry, and otherwise its own."`
	Key             *string            `json:"key" doc:"Its handler has one open run for a key."`
	ContinuedAs     *string            `json:"continued_as" doc:"The run that took over its key and its unread events."`
	Status          string             `json:"status" enum:"queued,running,waiting,succeeded,failed,cancelled,timed_out"`
	QueuedReason    *string            `json:"queued_reason" enum:"start_time,backoff,limit,no_worker,backlog" doc:"Why a queued run has not been leased. Null for any other."`
	Priority        int                `json:"priority" doc:"From 1, which goes first, to 5."`
	Error           *protocol.RunError `json:"error" doc:"Why the run failed or timed out."`
	Attempt         int                `json:"attempt" doc:"The latest attempt. It is 0 before the first, and counts from 1 again after each wait."`
	Progress        *protocol.Progress `json:"progress"`
	Waiting         []protocol.Wait    `json:"waiting" doc:"The open waits."`
	Usage           map[string]float64 `json:"usage" doc:"What it and its descendants have reported so far, by name, failed tries included."`
	CancelRequested bool               `json:"cancel_requested"`
	Tags            []string           `json:"tags"`
	StartAt         time.Time          `json:"start_at"`
	Deadline        *time.Time         `json:"deadline" doc:"When the run times out."`
	CreatedAt       time.Time          `json:"created_at"`
	UpdatedAt       time.Time          `json:"updated_at"`
	EndedAt         *time.Time         `json:"ended_at"`
	TemporalURL     *string            `json:"temporal_url" doc:"The run's page in the Temporal UI."`
	Admission       RunAdmission       `json:"admission"`
	Redacted        bool               `json:"redacted" doc:"Whether the caller may not read the run. Its input, result, progress, waits and usage are then left out, and its error has only a code. A token that may follow the run still gets its progress, questions and result."`

	scope authz.Scope
}

// shownTo leaves out what the handler made, unless the caller may see it.
func (r RunSummary) shownTo(c *authz.Caller) RunSummary {
	if r.Redacted = !c.SeesContent(r.scope); !r.Redacted {
		return r
	}
	if r.Usage = nil; r.Error != nil {
		r.Error = &protocol.RunError{Code: r.Error.Code}
	}
	if c.Token != nil { // These are its maker's business, and the hash would confirm a guess at the input.
		r.Key, r.Tags, r.TemporalURL, r.Admission.RequestHash = nil, nil, nil, ""
	}
	if !c.TokenAllows(authz.Follow, r.scope) {
		r.Progress, r.Waiting = nil, nil
	}
	r.Waiting = r.Questions()
	for i := range r.Waiting {
		r.Waiting[i].Inside = ""
	}
	return r
}

// RunAdmission is the receipt of the request that started a run.
type RunAdmission struct {
	ID          string    `json:"id"`
	Operation   string    `json:"operation"`
	RequestHash string    `json:"request_hash"`
	Replayed    bool      `json:"replayed" doc:"Whether this answers a repeat of that request."`
	AdmittedAt  time.Time `json:"admitted_at"`
}

// Run is one durable call of a handler.
type Run struct {
	RunSummary
	Input  json.RawMessage `json:"input"`
	Result json.RawMessage `json:"result" doc:"Null until the run has succeeded."`
	Joined bool            `json:"joined" doc:"Whether this answers a start that found the run open for its key."`
}

// ShownTo returns the run as a caller may see it.
func (r Run) ShownTo(c *authz.Caller) Run {
	if r.RunSummary = r.shownTo(c); r.Redacted {
		if r.Input = nil; !c.TokenAllows(authz.Follow, r.scope) {
			r.Result = nil
		}
	}
	return r
}

// Location is where the run can be read.
func (r Run) Location() string { return "/v1/runs/" + r.ID }

// Questions lists the open waits that a person must answer.
func (r RunSummary) Questions() []protocol.Wait { return questions(r.Waiting) }

func questions(waits []protocol.Wait) (open []protocol.Wait) {
	for _, w := range waits {
		if w.Question != nil {
			open = append(open, w)
		}
	}
	return open
}

// orNull gives omitted JSON its meaning.
func orNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	return value
}
