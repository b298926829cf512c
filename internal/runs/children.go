package runs

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// maxDepth stops a handler that starts itself without end.
const maxDepth = 16

// startChild makes a run in the parent's namespace and returns it as the parent's wait shows it.
func (t *txn) startChild(ctx context.Context, parent *state, location string, child protocol.ChildRun) (*protocol.ChildRun, error) {
	if parent.depth >= maxDepth {
		return nil, problem.Invalid(location, "would be nested more than %d runs deep", maxDepth)
	}
	if child.RunID != "" {
		return nil, problem.Invalid(location+".run_id", "is set by the server")
	}
	h, err := t.handlers.Find(ctx, t.tx, parent.tenant, parent.namespace, child.Handler, child.HandlerVersion)
	if err != nil {
		return nil, err
	}
	id, err := t.createChild(ctx, parent, location+".input", draft{handler: h, input: orNull(child.Input), operation: "suspend_lease", requestHash: op.Hash(child)})
	return &protocol.ChildRun{Handler: h.Name, HandlerVersion: h.Version, RunID: id}, err
}

func (t *txn) createChild(ctx context.Context, parent *state, location string, d draft) (id string, err error) {
	if err := t.AcceptInput(location, parent.tenant, d.handler, d.input); err != nil {
		return "", err
	}
	d.tenant, d.parent, d.actor, d.traceparent = parent.tenant, parent, parent.actor, parent.traceparent
	made, err := t.create(ctx, d)
	return made.ID, err
}

// Children are runs of one handler that a job starts together.
type Children struct {
	Handler        string
	HandlerVersion int
	TimeoutSeconds float64
	Inputs         []json.RawMessage
	// Operation is the one that started the job.
	Operation string
	// Started is told the runs' ids, in the transaction that makes them.
	Started func(tx pgx.Tx, ids []string) error
}

// StartChildren starts runs for the job that holds the lease, and does not wait for them.
// So a job can keep several in flight, and Watch whichever it needs next.
func (s *Service) StartChildren(ctx context.Context, ref protocol.Ref, c Children) error {
	l := parse(ref)
	return s.change(ctx, func(t *txn) error {
		r, err := t.lock(ctx, l.runID)
		if err != nil {
			return err
		}
		if !r.heldBy(l) {
			return leaseLost()
		}
		h, err := t.handlers.Find(ctx, t.tx, r.tenant, r.namespace, c.Handler, c.HandlerVersion)
		ids := make([]string, len(c.Inputs))
		for i, input := range c.Inputs {
			if err == nil {
				ids[i], err = t.createChild(ctx, r, "input", draft{handler: h, input: input, timeout: c.TimeoutSeconds, operation: c.Operation, requestHash: op.Hash(input)})
			}
		}
		if err != nil {
			return err
		}
		return c.Started(t.tx, ids)
	})
}

// Watch is a job's wait for the end of a run that it started earlier. It leaves no
// checkpoint, so a job's passes cost the same however many runs it has watched.
func Watch(handler, runID string) protocol.Wait {
	return protocol.Wait{Key: runID, Child: &protocol.ChildRun{Handler: handler, RunID: runID}}
}

// watches is never true of a user's wait, whose key is chosen before its child has an id.
func watches(w protocol.Wait) bool { return w.Child != nil && w.Child.RunID == w.Key }

// wakeParentSQL wakes run $1 if it waits for run $2. A wait for a child opens in the
// transaction that makes or locks that child, so one of the two always sees the other.
const wakeParentSQL = `
	INSERT INTO run_commands (run_id, kind) SELECT id, 'wake' FROM runs WHERE id = $1 AND strpos(waits::text, $2) > 0`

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
