package canonical

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// The states of an event.
const (
	pending   = "pending"
	leased    = "leased"
	delivered = "delivered"
	dead      = "dead"
)

// OutboxStatus is an event without its payload.
type OutboxStatus struct {
	ID            string    `json:"id" minLength:"1" maxBytes:"128"`
	Topic         string    `json:"topic" minLength:"1" maxBytes:"128"`
	Key           string    `json:"key" minLength:"1" maxBytes:"1024"`
	State         string    `json:"state" enum:"pending,leased,delivered,dead"`
	Attempts      int       `json:"attempts" minimum:"0" maximum:"1000000" doc:"Leases so far, the present one included."`
	MaxAttempts   int       `json:"max_attempts" minimum:"1" maximum:"1000000"`
	LastError     *string   `json:"last_error" maxBytes:"1024"`
	DueAt         time.Time `json:"due_at" doc:"When a pending event may be leased, a lease runs out, or the event was delivered or died."`
	TransactionID string    `json:"transaction_id" maxBytes:"128"`
	CreatedAt     time.Time `json:"created_at"`

	position int64
}

// Owner keeps a replay's idempotency key while the event is kept.
func (e OutboxStatus) Owner() string { return EventsOwner + e.TransactionID }

// OutboxEvent is a message that was committed with a change.
type OutboxEvent struct {
	OutboxStatus
	Payload json.RawMessage `json:"payload"`
}

const (
	statusColumns = `id, topic, key, state, attempts, max_attempts, last_error, due_at, transaction_id, created_at, position`
	eventColumns  = statusColumns + `, payload`
	// IS NOT DISTINCT FROM cannot use an index, so Postgres looks the event up by id.
	// With = and stale statistics it may scan the whole namespace.
	whereEvent = `id = $3 AND (tenant, namespace) IS NOT DISTINCT FROM ($1, $2)`
)

func (e *OutboxStatus) fields() []any {
	return []any{&e.ID, &e.Topic, &e.Key, &e.State, &e.Attempts, &e.MaxAttempts, &e.LastError, &e.DueAt, &e.TransactionID, &e.CreatedAt, &e.position}
}

func (e *OutboxEvent) fields() []any { return append(e.OutboxStatus.fields(), (*[]byte)(&e.Payload)) }

// change is an update of one event, in which $1 to $3 are those of whereEvent and $4 on are args.
type change struct {
	set, when string
	args      []any
}

// outcome is an event after a change that may not have applied.
type outcome struct {
	OutboxStatus
	applied   bool
	leaseHash []byte
}

// apply locks the event's lane and makes the change. It then marks the lane's oldest pending event as its head,
// unless an event of the lane is leased. On a pool the batch runs as one implicit transaction.
func apply(ctx context.Context, db postgres.Querier, c *op.Call, id string, ch change) (o outcome, err error) {
	const (
		lane   = `lane = (SELECT lane FROM canonical_outbox WHERE ` + whereEvent + `)`
		oldest = `(SELECT min(position) FROM canonical_outbox WHERE ` + lane + ` AND state = 'pending' AND NOT head)`
	)
	ref := []any{c.Tenant, c.Namespace, id}
	var b pgx.Batch
	b.Queue(`SELECT pg_advisory_xact_lock(lane) FROM canonical_outbox WHERE `+whereEvent, ref...)
	b.Queue(`UPDATE canonical_outbox SET `+ch.set+` WHERE `+whereEvent+` AND `+ch.when, append(ref, ch.args...)...).Exec(func(tag pgconn.CommandTag) error {
		o.applied = tag.RowsAffected() > 0
		return nil
	})
	b.Queue(`UPDATE canonical_outbox SET head = false WHERE `+lane+` AND head AND state = 'pending' AND position > `+oldest, ref...)
	b.Queue(`UPDATE canonical_outbox SET head = true WHERE `+lane+` AND state = 'pending' AND NOT head AND position = `+oldest+`
		AND NOT EXISTS (SELECT FROM canonical_outbox WHERE `+lane+` AND head)`, ref...)
	b.Queue(`SELECT `+statusColumns+`, lease_hash FROM canonical_outbox WHERE `+whereEvent, ref...).QueryRow(func(row pgx.Row) error {
		return row.Scan(append(o.fields(), &o.leaseHash)...)
	})
	if err = db.SendBatch(ctx, &b).Close(); errors.Is(err, pgx.ErrNoRows) {
		err = problem.NotFound("namespace %q has no outbox event %q", c.Namespace, id)
	}
	return o, err
}

// EventRef names an event.
type EventRef struct {
	op.Namespaced
	ID string `json:"id" minLength:"1" maxBytes:"128" doc:"The event's id."`
}

func (s *Service) replay(ctx context.Context, c *op.Call, in EventRef) (OutboxStatus, error) {
	if err := s.expireLeases(ctx, c); err != nil {
		return OutboxStatus{}, err
	}
	return op.Once(ctx, s.db, c, func(tx pgx.Tx) (OutboxStatus, error) {
		o, err := apply(ctx, tx, c, in.ID, change{
			set: `state = 'pending', attempts = 0, lease_hash = NULL, due_at = clock_timestamp()`, when: `state IN ('dead', 'delivered')`,
		})
		if err == nil && !o.applied {
			err = problem.Conflict("event_open", "event %s is %s: only a dead or a delivered one can be replayed", o.ID, o.State)
		}
		return o.OutboxStatus, err
	})
}

type outboxQuery struct {
	op.Namespaced
	State string `json:"state,omitzero" enum:"pending,leased,delivered,dead"`
	Topic string `json:"topic,omitzero" minLength:"1" maxBytes:"128"`
	Key   string `json:"key,omitzero" minLength:"1" maxBytes:"1024"`
	op.Paging
}

func (s *Service) queryOutbox(ctx context.Context, c *op.Call, in outboxQuery) (page op.Page[OutboxEvent], err error) {
	var last int64
	if err := in.After(&last); err != nil {
		return page, err
	}
	if err := s.expireLeases(ctx, c); err != nil {
		return page, err
	}
	states := []string{pending, leased, delivered, dead}
	if in.State != "" {
		states = []string{in.State}
	}
	// The index gives each state in order, so a page needs no more than a page of each.
	const from = `unnest($3::text[]) AS wanted, LATERAL (
		SELECT * FROM canonical_outbox WHERE tenant = $1 AND namespace = $2 AND state = wanted AND position > $4
		AND $5 IN ('', topic) AND $6 IN ('', key) ORDER BY position LIMIT $7) e`
	return readPage(ctx, s.db, in.Paging, pageQuery{eventColumns, from, "position"}, []any{c.Tenant, c.Namespace, states, last, in.Topic, in.Key, in.Fetch()},
		(*OutboxEvent).fields, func(e OutboxEvent) int64 { return e.position })
}
