package canonical

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
)

const (
	defaultLeaseSeconds = 30
	defaultDelaySeconds = 5
	defaultLeaseLimit   = 10
)

// LeaseLength is how long a consumer has an event to itself.
type LeaseLength struct {
	LeaseSeconds float64 `json:"lease_seconds,omitzero" minimum:"0.1" maximum:"43200" doc:"How long from now the lease lasts, 30 if omitted."`
}

func (l LeaseLength) seconds() float64 { return cmp.Or(l.LeaseSeconds, defaultLeaseSeconds) }

type leaseInput struct {
	op.Namespaced
	Topic       string  `json:"topic" minLength:"1" maxBytes:"128"`
	Limit       int     `json:"limit,omitzero" minimum:"1" maximum:"100" doc:"The most events to lease, 10 if omitted."`
	WaitSeconds float64 `json:"wait_seconds,omitzero" minimum:"0" maximum:"60" doc:"How long to wait if there is none."`
	LeaseLength
}

// LeasedEvent is an event that one consumer holds until due_at.
type LeasedEvent struct {
	OutboxEvent
	LeaseToken string `json:"lease_token" doc:"A secret, for renew, ack and nack."`
}

// OutboxLease is the events that a consumer was given, oldest first. No two have one key.
type OutboxLease struct {
	Items []LeasedEvent `json:"items"`
}

func (s *Service) lease(ctx context.Context, c *op.Call, in leaseInput) (OutboxLease, error) {
	giveUp := time.After(time.Duration(in.WaitSeconds * float64(time.Second)))
	for {
		events, err := s.leaseNow(ctx, c, in)
		if err != nil || len(events) > 0 {
			return OutboxLease{events}, err
		}
		due, err := s.awaitDue(ctx, topic{c.Tenant, c.Namespace, in.Topic}, giveUp)
		if err != nil {
			return OutboxLease{}, err
		}
		// A consumer whose key has ended learns of it at its next call.
		if c.Idle = !due || c.Recheck(ctx) != nil; c.Idle {
			return OutboxLease{}, nil
		}
	}
}

func (s *Service) leaseNow(ctx context.Context, c *op.Call, in leaseInput) ([]LeasedEvent, error) {
	if err := s.expireLeases(ctx, c); err != nil {
		return nil, err
	}
	secret := token.New("obl")
	rows, _ := s.db.Query(ctx, `
		UPDATE canonical_outbox SET state = 'leased', attempts = attempts + 1, lease_hash = $5, due_at = clock_timestamp() + make_interval(secs => $6)
		WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM canonical_outbox
			WHERE topic = $3 AND tenant = $1 AND namespace = $2 AND state = 'pending' AND head AND due_at <= now()
			ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED))
		RETURNING `+eventColumns, c.Tenant, c.Namespace, in.Topic, cmp.Or(in.Limit, defaultLeaseLimit), token.Hash(secret), in.seconds())
	events, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e LeasedEvent, err error) {
		e.LeaseToken = secret
		err = row.Scan(e.fields()...)
		return e, err
	})
	slices.SortFunc(events, func(a, b LeasedEvent) int { return cmp.Compare(a.position, b.position) })
	return events, err
}

// failed is the SQL that ends a lease whose delivery failed. $4 is the error and $5 the seconds before the next attempt.
const failed = `
	state = CASE WHEN attempts < max_attempts THEN 'pending' ELSE 'dead' END, head = attempts < max_attempts, last_error = $4,
	due_at = clock_timestamp() + make_interval(secs => CASE WHEN attempts < max_attempts THEN $5::float8 ELSE 0 END)`

// expireLeases ends the namespace's expired leases. Calls that read the outbox do this first, so no background worker is needed.
func (s *Service) expireLeases(ctx context.Context, c *op.Call) error {
	const ranOut = `state = 'leased' AND due_at <= now()`
	rows, _ := s.db.Query(ctx, `SELECT id FROM canonical_outbox WHERE tenant = $1 AND namespace = $2 AND `+ranOut+` LIMIT 500`, c.Tenant, c.Namespace)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, id := range ids {
		if err == nil {
			_, err = apply(ctx, s.db, c, id, change{failed + `, lease_hash = NULL`, ranOut, []any{"the lease ran out", 0}})
		}
	}
	return err
}

// HeldEvent names an event and the lease on it.
type HeldEvent struct {
	EventRef
	LeaseToken string `json:"lease_token" minLength:"1" maxBytes:"256"`
}

// underLease makes a change if the lease holds. It also succeeds, and changes nothing,
// if this lease has already left the event in one of the states that the change leads to.
func (s *Service) underLease(ctx context.Context, c *op.Call, in HeldEvent, set string, args []any, leadsTo ...string) (OutboxStatus, error) {
	hash := token.Hash(in.LeaseToken)
	all := append(postgres.Args{nil, nil, nil}, args...)
	when := `state = 'leased' AND due_at > clock_timestamp() AND lease_hash = ` + all.Add(hash)
	o, err := apply(ctx, s.db, c, in.ID, change{set, when, all[3:]})
	if err == nil && !o.applied && (!bytes.Equal(o.leaseHash, hash) || !slices.Contains(leadsTo, o.State)) {
		err = problem.Conflict("lease_lost", "this token is not that of a lease that holds event %s: it ended, ran out or never was", o.ID)
	}
	return o.OutboxStatus, err
}

type renewInput struct {
	HeldEvent
	LeaseLength
}

func (s *Service) renew(ctx context.Context, c *op.Call, in renewInput) (OutboxStatus, error) {
	return s.underLease(ctx, c, in.HeldEvent, `due_at = clock_timestamp() + make_interval(secs => $4)`, []any{in.seconds()})
}

func (s *Service) ack(ctx context.Context, c *op.Call, in HeldEvent) (OutboxStatus, error) {
	return s.underLease(ctx, c, in, `state = 'delivered', head = false, due_at = clock_timestamp()`, nil, delivered)
}

type nackInput struct {
	HeldEvent
	DelaySeconds *float64 `json:"delay_seconds,omitzero" minimum:"0" maximum:"604800" doc:"How long before the next attempt, 5 if omitted."`
	Error        string   `json:"error,omitzero" doc:"Why the delivery failed. It is cut to 1,024 bytes."`
}

func (s *Service) nack(ctx context.Context, c *op.Call, in nackInput) (OutboxStatus, error) {
	var reason *string
	if in.Error != "" {
		reason = new(problem.Clean(in.Error, 1024))
	}
	delay := cmp.Or(in.DelaySeconds, new(float64(defaultDelaySeconds)))
	return s.underLease(ctx, c, in.HeldEvent, failed, []any{reason, *delay}, pending, dead)
}
