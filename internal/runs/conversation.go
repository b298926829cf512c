package runs

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/handlers"
)

// RunEvent is an event that comes with a start.
type RunEvent struct {
	Name    string          `json:"name" minLength:"1" maxBytes:"256"`
	Payload json.RawMessage `json:"payload,omitzero"`
}

// acceptConversation checks the key and the event of a start.
func (s *Service) acceptConversation(ctx context.Context, c *op.Call, in startInput) error {
	if in.Event != nil {
		if err := c.Require(authz.RunSignal, c.Scope); err != nil {
			return err
		}
		if !c.Offered("raise_execution_event") {
			return problem.Forbidden("an event needs the tool tenure_raise_execution_event_v1, which the operator turns on with --mcp-allow")
		}
		if len(in.Event.Payload) > s.limits.EventBytes {
			return problem.TooLarge("event.payload", len(in.Event.Payload), s.limits.EventBytes)
		}
	}
	if in.Key == nil && in.Event == nil {
		return nil
	}
	return s.RequireUpgraded(ctx)
}

// openRunOf locks and returns a handler's open run for a key. If there is none it returns nil, and no other transaction can start one.
func (t *txn) openRunOf(ctx context.Context, tenant string, h handlers.Handler, key string) (*state, error) {
	// Only starts take this lock, and before any other. A run's successor appears in the commit that ends the run.
	if _, err := t.tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended(concat_ws(' ', 'key', $1::text, $2::text, $3::text, $4::text), 0))`, tenant, h.Namespace, h.Name, key); err != nil {
		return nil, err
	}
	for {
		var id string
		err := t.tx.QueryRow(ctx, `SELECT id FROM runs WHERE tenant = $1 AND namespace = $2 AND handler = $3 AND run_key = $4 AND ended_at IS NULL`,
			tenant, h.Namespace, h.Name, key).Scan(&id)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		r, err := t.settled(ctx, id)
		if err != nil || !r.ended() {
			return r, err
		}
		if r.wakeIfMoved(); r.justEnded() {
			return nil, t.freeKey(ctx, r)
		}
	}
}

// freeKey stores a run's end ahead of the transaction's other writes, so that a new run can have its key.
func (t *txn) freeKey(ctx context.Context, r *state) error {
	_, err := t.tx.Exec(ctx, `UPDATE runs SET status = $2, ended_at = $3 WHERE id = $1`, r.ID, r.Status, r.EndedAt)
	return err
}

func (t *txn) giveFirstEvent(ctx context.Context, r *state, from authz.Actor, e *RunEvent) (err error) {
	if e != nil {
		_, err = t.giveEvent(ctx, r, from, e.Name, e.Payload)
	}
	return err
}
