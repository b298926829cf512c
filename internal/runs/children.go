package runs

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/lease"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/problem"
)

// maxDepth stops a handler that starts itself without end.
const maxDepth = 16

// startChild makes a run in the parent's namespace and returns it as the parent's wait shows it.
func (t *txn) startChild(ctx context.Context, parent *state, location string, child lease.ChildRun) (*lease.ChildRun, error) {
	if parent.depth >= maxDepth {
		return nil, problem.Invalid(location, "would be nested more than %d runs deep", maxDepth)
	}
	if child.RunID != "" {
		return nil, problem.Invalid(location+".run_id", "is set by the server")
	}
	h, err := t.Handlers.Find(ctx, t.tx, parent.tenant, parent.namespace, child.Handler, child.HandlerVersion)
	if err != nil {
		return nil, err
	}
	input := orNull(child.Input)
	if err := t.acceptInput(location+".input", parent.tenant, h, input); err != nil {
		return nil, err
	}
	made, err := t.create(ctx, draft{
		tenant: parent.tenant, handler: h, parent: parent, input: input, actor: parent.actor,
		operation: "suspend_lease", requestHash: op.Hash(child), traceparent: parent.traceparent,
	})
	return &lease.ChildRun{Handler: h.Name, HandlerVersion: h.Version, RunID: made.ID}, err
}

// mayHaveChildren spares the common run a query. A user's run has open children only while it waits.
func (r *state) mayHaveChildren() bool { return r.statusBefore == Waiting || r.job != "" }

// cancelChildren leaves nothing running for a run that has ended.
func (t *txn) cancelChildren(ctx context.Context, parent *state) error {
	rows, _ := t.tx.Query(ctx, `SELECT id FROM runs WHERE parent_id = $1 AND ended_at IS NULL ORDER BY id`, parent.id)
	ids, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, id := range ids {
		if err == nil {
			err = t.cancel(ctx, id, nil)
		}
	}
	return err
}
