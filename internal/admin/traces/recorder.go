package traces

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/quota"
	"github.com/tenure/tenure/internal/runs"
)

const (
	flushInterval = 500 * time.Millisecond
	flushTimeout  = 5 * time.Second
)

// newQueueRoom gives a tenant that is alone 50,000 records.
func newQueueRoom() *quota.Budget { return quota.New(quota.Size{Total: 60_000, Factor: 5}) }

// record is a row of the table traces. Its last fields are optional, and are stored as NULL if empty.
type record struct {
	id, traceID                           [16]byte
	started                               time.Time
	duration                              time.Duration
	status                                int
	tenant, namespace, operation, surface string
	subject, credential, outcome          string
	requestID, runID, provider            string
}

func (r *record) row() []any {
	orNull := func(text string) pgtype.Text { return pgtype.Text{String: text, Valid: text != ""} }
	return []any{
		pgtype.UUID{Bytes: r.id, Valid: true}, pgtype.UUID{Bytes: r.traceID, Valid: r.traceID != [16]byte{}},
		r.started, float64(r.duration.Microseconds()) / 1000, int16(r.status), r.tenant, r.namespace, r.operation, r.surface,
		problem.Clean(r.subject, 512), problem.Clean(r.credential, 512), r.outcome, orNull(r.requestID), orNull(r.runID), orNull(r.provider),
	}
}

// Service records the calls of one process, and reads those of all.
type Service struct {
	db  *pgxpool.Pool
	log *slog.Logger

	mu      sync.Mutex
	queue   []*record
	room    *quota.Budget
	dropped atomic.Int64
	// writing allows one flush at a time.
	writing chan struct{}

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// New returns the service, which writes in the background until it is closed.
func New(db *pgxpool.Pool, log *slog.Logger) *Service {
	ctx, stop := context.WithCancel(context.Background())
	s := &Service{db: db, log: log, room: newQueueRoom(), writing: make(chan struct{}, 1), stop: stop}
	s.stopped.Go(func() { s.keepWriting(ctx) })
	return s
}

// Close writes what is queued.
func (s *Service) Close() {
	s.stop()
	s.stopped.Wait()
}

// Dropped counts the records that this process has lost.
func (s *Service) Dropped() int64 { return s.dropped.Load() }

// Observe is an op.Observer.
func (s *Service) Observe(ctx context.Context, o *op.Operation) (context.Context, func(op.Outcome)) {
	return ctx, func(out op.Outcome) {
		c := out.Call
		if c.Caller == nil || (out.Problem == nil && (c.Idle || o.Effect == op.Read && !o.Traced)) {
			return
		}
		r := ofCall(ctx, c)
		r.operation, r.status = o.ID, o.Status
		s.add(r, out.Started, out.Problem)
	}
}

func ofCall(ctx context.Context, c *op.Call) *record {
	return &record{
		tenant: c.Tenant, namespace: c.Namespace, surface: string(c.Surface), subject: c.Subject, credential: c.CredentialID,
		requestID: op.RequestID(ctx), runID: c.RunID, traceID: trace.SpanContextFromContext(ctx).TraceID(),
	}
}

// ProviderCalled records a request to a model provider, made for a call or by a job.
func (s *Service) ProviderCalled(ctx context.Context, provider string, started time.Time, err error) {
	var r *record
	if c := op.CallFrom(ctx); c != nil {
		r = ofCall(ctx, c)
	} else {
		o := runs.OriginOf(ctx)
		joined := propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": o.Traceparent})
		r = &record{
			tenant: o.Tenant, namespace: o.Namespace, surface: "worker", subject: o.Actor.SubjectID, credential: o.Actor.CredentialID,
			runID: o.RunID, traceID: trace.SpanContextFromContext(joined).TraceID(),
		}
	}
	r.operation, r.provider, r.status = "call_provider", provider, http.StatusOK
	p := problem.As(err)
	if err != nil && p == nil {
		p = problem.New(http.StatusServiceUnavailable, "unavailable", "the call was interrupted")
	}
	s.add(r, started, p)
}

func (s *Service) add(r *record, started time.Time, p *problem.Problem) {
	now := time.Now()
	r.id, r.started, r.duration, r.outcome = newID(now), started, now.Sub(started), "ok"
	if p != nil {
		r.outcome, r.status = p.Code, p.Status
	}
	s.enqueue(r)
}

func (s *Service) enqueue(records ...*record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		if s.room.TryAcquire(quota.Claimant{Tenant: r.tenant}, 1) {
			s.queue = append(s.queue, r)
		} else {
			s.dropped.Add(1)
		}
	}
}

func (s *Service) keepWriting(ctx context.Context) {
	ticks := time.Tick(flushInterval)
	for failing, last := false, false; !last; {
		select {
		case <-ticks:
		case <-ctx.Done():
			last = true
		}
		err := s.Flush(context.WithoutCancel(ctx))
		if err != nil && !failing {
			s.log.Warn("traces cannot be written, and some may be lost", "error", err)
		}
		failing = err != nil
	}
}

// Flush writes what is queued. While Postgres is unavailable the records stay queued.
func (s *Service) Flush(ctx context.Context) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s.mu.Lock()
	batch := s.queue
	s.queue, s.room = nil, newQueueRoom()
	s.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	// The queue has other callers' records too, so the write must go on if this caller disconnects, and not wait for its share of the pool.
	ctx, cancel := context.WithTimeout(quota.WithClaimant(context.WithoutCancel(ctx), quota.Own("traces")), flushTimeout)
	defer cancel()
	_, err := s.db.CopyFrom(ctx, pgx.Identifier{"traces"}, []string{
		"id", "trace_id", "started_at", "duration_ms", "status", "tenant", "namespace", "operation", "surface",
		"subject", "credential", "outcome", "request_id", "run_id", "provider",
	}, pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return batch[i].row(), nil }))
	switch {
	case err == nil:
	case postgres.Unavailable(err):
		s.enqueue(batch...)
	default:
		s.dropped.Add(int64(len(batch)))
	}
	return err
}
