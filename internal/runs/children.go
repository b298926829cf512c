package runs

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// maxDepth stops a handler that starts itself without end.
const maxDepth = 16

// startChild makes a run in the parent's namespace and returns it as the parent's wait shows it.
func (t *txn) startChild(ctx context.Context, parent *state, location string, child protocol.ChildRun) (*protocol.ChildRun, error) {
	if child.RunID != "" {
		return nil, problem.Invalid(location+".run_id", "is set by the server")
	}
	h, err := t.childHandler(ctx, parent, location, child.Handler, child.HandlerVersion)
	if err != nil {
		return nil, err
	}
	operation := "suspend_lease"
	if parent.Journaled {
		operation = "append_journal"
	}
	id, err := t.createChild(ctx, parent, location+".input", draft{handler: h, input: orNull(child.Input), operation: operation, requestHash: op.Hash(child)})
	return &protocol.ChildRun{Handler: h.Name, HandlerVersion: h.Version, RunID: id}, err
}

func (t *txn) childHandler(ctx context.Context, parent *state, location, name string, version int) (handlers.Handler, error) {
	if parent.Depth >= maxDepth {
		return handlers.Handler{}, problem.Invalid(location, "would be nested more than %d runs deep", maxDepth)
	}
	return t.handlers.Find(ctx, t.tx, parent.Tenant, parent.Namespace, name, version)
}

func (t *txn) createChild(ctx context.Context, parent *state, location string, d draft) (id string, err error) {
	if err := t.AcceptInput(location, parent.Tenant, d.handler, d.input); err != nil {
		return "", err
	}
	if err := t.growTree(ctx, parent); err != nil {
		return "", err
	}
	d.tenant, d.parent, d.actor, d.traceparent = parent.Tenant, parent, parent.actor(), parent.Traceparent
	_, made, err := t.create(ctx, d)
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
		r, err := t.lockHeld(ctx, l)
		if err != nil {
			return err
		}
		h, err := t.handlers.Find(ctx, t.tx, r.Tenant, r.Namespace, c.Handler, c.HandlerVersion)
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

func hasChildren(w protocol.Wait) bool { return w.Child != nil || w.Children != nil }

// wakeParent tells a parent that a child has ended. One that a worker holds hears of it through that
// worker's read of the journal, which deletes the command. The relay sends it if the lease ends first.
func (t *txn) wakeParent(parentID, childID string) {
	t.writes.Queue(wakeParentSQL, parentID, childID).QueryRow(func(row pgx.Row) error {
		var status *string
		if err := row.Scan(&status); err != nil || status == nil {
			return err
		}
		if *status == Running {
			t.toAnnounce = append(t.toAnnounce, parentID)
		} else {
			t.toSend = append(t.toSend, parentID)
		}
		return nil
	})
}
