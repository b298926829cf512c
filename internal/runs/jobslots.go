package runs

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A tenant has a share of each "tenure worker"'s slots. A job that finds the share used up
// waits in Postgres, as a run that a limit holds back does, and so takes no slot from others.

const heldJob = `status = 'queued' AND awaiting_slot AND slots IS NULL`

// takeJobSlot reports whether a built-in run may begin. If not, it is held back.
func (t *txn) takeJobSlot(ctx context.Context, r *state, taker Taker) (bool, error) {
	var behind bool
	err := t.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM runs WHERE tenant = $1 AND (priority, created_at) < ($2, $3) AND `+heldJob+`)`,
		r.Tenant, r.Priority, r.CreatedAt).Scan(&behind)
	if err != nil {
		return false, err
	}
	r.AwaitingSlot = behind || !taker.HasRoom(r.Tenant)
	return !r.AwaitingSlot, nil
}

// TenantsWithHeldJobs lists the tenants that have jobs waiting for a slot.
func (s *Service) TenantsWithHeldJobs(ctx context.Context) ([]string, error) {
	rows, _ := s.db.Query(ctx, `SELECT DISTINCT tenant FROM runs WHERE `+heldJob)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// OfferHeldJobs offers the first few of a tenant's held jobs again.
func (s *Service) OfferHeldJobs(ctx context.Context, tenant string, count int) error {
	rows, _ := s.db.Query(ctx, `
		WITH first AS (
			UPDATE runs SET awaiting_slot = false WHERE id = ANY (ARRAY(
				SELECT id FROM runs WHERE tenant = $1 AND `+heldJob+` ORDER BY priority, created_at LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
			RETURNING id)
		INSERT INTO run_commands (run_id, tenant, kind) SELECT id, $1, 'wake' FROM first RETURNING run_id`, tenant, count)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, id := range ids {
		s.outbox.sendAfter(tenant, id, 0)
	}
	return err
}
