package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

type startInput struct {
	handlers.Named
	HandlerVersion int             `json:"handler_version,omitzero" minimum:"1" maximum:"2147483647" doc:"The highest, if omitted."`
	Input          json.RawMessage `json:"input,omitzero" doc:"Any JSON that fits the handler's input schema."`
	StartAt        *time.Time      `json:"start_at,omitzero" doc:"The run stays queued until then."`
	TimeoutSeconds float64         `json:"timeout_seconds,omitzero" exclusiveMinimum:"0" maximum:"315360000" doc:"From the start time, queueing and waits included. None if omitted."`
	Tags           []string        `json:"tags,omitzero" maxItems:"32" minLength:"1" maxBytes:"256"`
}

// draft is a run about to be made.
type draft struct {
	tenant      string
	handler     handlers.Handler
	job         authz.Capability
	parent      *state
	input       json.RawMessage
	startAt     *time.Time
	timeout     float64
	tags        []string
	actor       authz.Actor
	operation   string
	requestHash []byte
	traceparent string
	started     func(runID string) error
}

// delegatedInputBytes keeps the argument of a user's own workflow inside Temporal's payload limit, escapes included.
const delegatedInputBytes = 256 << 10

func (s *Service) start(ctx context.Context, c *op.Call, in startInput) (Run, error) {
	return s.admit(ctx, c, func(t *txn) (draft, error) {
		d := draft{input: orNull(in.Input), startAt: in.StartAt, timeout: in.TimeoutSeconds, tags: in.Tags}
		if in.StartAt != nil && time.Until(*in.StartAt) > 10*365*24*time.Hour {
			return d, problem.Invalid("start_at", "is more than ten years away")
		}
		var err error
		if d.handler, err = s.handlers.Find(ctx, t.tx, c.Tenant, c.Namespace, in.Handler, in.HandlerVersion); err != nil {
			return d, err
		}
		if c.Surface == op.MCP && !d.handler.MCP {
			return d, problem.NotFound("handler %q is not offered over MCP: it is registered without mcp: true", in.Handler)
		}
		return d, s.AcceptInput("input", c.Tenant, d.handler, d.input)
	})
}

// AcceptInput refuses an input with which a run of h could not start.
func (s *Service) AcceptInput(location, tenant string, h handlers.Handler, input json.RawMessage) error {
	limit := s.limits.InputBytes
	if h.Workflow != nil {
		limit = min(limit, delegatedInputBytes)
	}
	if len(input) > limit {
		return problem.TooLarge(location, len(input), limit)
	}
	if err := s.handlers.Allowed(tenant, h); err != nil {
		return err
	}
	return s.schemas.Check(location, h.InputSchema, input)
}

// started is what the receipt of a start holds.
type started struct {
	RunID string `json:"run_id"`
	run   Run
}

func (s started) Owner() string { return s.RunID }

// admit makes the run that plan describes, unless the call is a repeat. plan is
// not called for a repeat, so that one replays whatever has changed since.
func (s *Service) admit(ctx context.Context, c *op.Call, plan func(*txn) (draft, error)) (Run, error) {
	// Temporal forgets a workflow id after retention, so the key lives in Postgres.
	out, err := transact(ctx, s, c, func(t *txn) (started, error) {
		d, err := plan(t)
		if err == nil {
			err = t.checkRoom(ctx, c.Tenant)
		}
		if err != nil {
			return started{}, err
		}
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		d.tenant, d.actor, d.operation, d.requestHash, d.traceparent = c.Tenant, c.Actor(), c.Operation, c.RequestHash(), carrier["traceparent"]
		summary, err := t.create(ctx, d)
		if err == nil && d.started != nil {
			err = d.started(summary.ID)
		}
		return started{summary.ID, Run{RunSummary: summary, Input: d.input}}, err
	})
	if err == nil {
		c.RunID = out.RunID
	}
	if err != nil || !c.Replayed {
		return out.run, err
	}
	run, err := s.Read(ctx, out.RunID)
	run.Admission.Replayed = true
	return run, err
}

// checkRoom refuses a start past the tenant's cap. Child runs count and are never
// refused, since their parents could otherwise hold all the room and wait for ever.
func (t *txn) checkRoom(ctx context.Context, tenant string) error {
	if t.maxOpenRuns == 0 {
		return nil
	}
	var open int
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock(hashtextextended('open runs ' || $1, 0))`, tenant)
	batch.Queue(`SELECT count(*) FROM (SELECT FROM runs WHERE tenant = $1 AND ended_at IS NULL LIMIT $2) r`, tenant, t.maxOpenRuns).
		QueryRow(func(row pgx.Row) error { return row.Scan(&open) })
	if err := t.tx.SendBatch(ctx, &batch).Close(); err != nil || open < t.maxOpenRuns {
		return err
	}
	return problem.New(http.StatusTooManyRequests, "too_many_open_runs", "tenant %q has %d open runs, which is the limit: try again when one has ended", tenant, open)
}

func (t *txn) create(ctx context.Context, d draft) (RunSummary, error) {
	h := d.handler
	var parentID *string
	var depth int
	var workflow string
	if d.parent != nil {
		parentID, depth = &d.parent.ID, d.parent.Depth+1
	}
	if h.Workflow != nil {
		workflow = h.Workflow.Type
	}
	summary, err := t.scanSummary(t.tx.QueryRow(ctx, createRunSQL+`RETURNING `+summaryColumns, pgx.StrictNamedArgs{
		"id": token.New("run"), "tenant": d.tenant, "namespace": h.Namespace, "handler": h.Name, "handler_version": h.Version,
		"job": d.job, "parent_id": parentID, "depth": depth, "input": d.input, "tags": d.tags,
		"subject": d.actor.SubjectID, "credential": d.actor.CredentialID, "operation": d.operation, "request_hash": d.requestHash,
		"traceparent": d.traceparent, "task_queue": t.handlers.Queue(d.tenant, h), "workflow_type": workflow,
		"retry": h.Retry, "lease_seconds": h.LeaseSeconds, "start_at": d.startAt, "timeout": d.timeout,
	}))
	queueHistory(&t.writes, summary.ID, HistoryEntry{Seq: 1, At: summary.CreatedAt, Type: "created", Status: Queued, Actor: &d.actor})
	queueCommand(&t.writes, summary.ID, start)
	t.toSend, t.created = append(t.toSend, summary.ID), t.created+1
	return summary, err
}

// Job is a run of one of Tenure's own handlers.
type Job struct {
	// Handler is named "tenure.<job>", is written with sdk/go, and is among the worker's handlers.
	Handler string
	// Needs is the capability that starts the job, and so reads and cancels its run.
	Needs authz.Capability
	Retry protocol.RetryPolicy
	// LeaseSeconds is how long a worker that dies holds the job up, 30 if zero.
	LeaseSeconds float64
	// Input is stored as JSON and shown to whoever reads the run.
	Input any
	Tags  []string
	// Started, if set, is told the run's id in the transaction that makes it.
	Started func(runID string) error
}

// StartJob starts a job in the call's namespace, for an operation that is op.Keyed and answers 202.
// plan runs in the transaction that makes the run, and not at all for a repeat of the call.
func (s *Service) StartJob(ctx context.Context, c *op.Call, plan func(tx pgx.Tx) (Job, error)) (Run, error) {
	return s.admit(ctx, c, func(t *txn) (draft, error) {
		job, err := plan(t.tx)
		if err != nil {
			return draft{}, err
		}
		if !slices.Contains(authz.JobCapabilities(), job.Needs) {
			return draft{}, fmt.Errorf("job %s: %q is not among auth.JobCapabilities", job.Handler, job.Needs)
		}
		h := handlers.Complete(c.Namespace, job.Handler, protocol.Registration{Retry: job.Retry, LeaseSeconds: job.LeaseSeconds})
		h.BuiltIn = true
		input, err := jsonv2.Marshal(job.Input)
		return draft{handler: h, job: job.Needs, input: input, tags: job.Tags, started: job.Started}, err
	})
}

// Origin is whose run a job is working on.
type Origin struct {
	Tenant, Namespace  string
	Actor              authz.Actor
	RunID, Traceparent string
}

type originKey struct{}

// WithOrigin returns the context in which a job's handler runs.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns the origin of the run that a job's handler was called for.
func OriginOf(ctx context.Context) Origin {
	o, _ := ctx.Value(originKey{}).(Origin)
	return o
}
