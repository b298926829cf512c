package runs

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/runs/handlers"
	"github.com/tenure/tenure/internal/sdkcore/protocol"
)

// A handler's limit has a gate for each value of its field, and a run needs a slot at one gate of each limit.
// It takes all its slots at once or none, so a run that waits blocks no other. Whatever frees a slot gives it
// to the next in line in the same transaction, so no run is in line that could go.

// slotNeed is a slot that a run needs.
type slotNeed struct {
	Gate []byte `json:"gate"`
	// Rule tells the limit from the handler's others, and Size is what it was at the run's start.
	Rule string `json:"rule"`
	Size int    `json:"size"`
	// Shared is set if an ancestor holds the slot.
	Shared bool `json:"shared,omitempty"`
}

const runningRule = "running:"

func ruleOf(l protocol.Limit) (rule string, size int) {
	if l.Running > 0 {
		return runningRule + l.By, l.Running
	}
	return "active:" + l.By, l.Active
}

// slotsFor lists the slots of a new run, given those of its parent. An input that lacks a limit's field counts as one with null.
func slotsFor(tenant string, h handlers.Handler, input json.RawMessage, parents []slotNeed) (slots []slotNeed) {
	for _, s := range parents {
		if !strings.HasPrefix(s.Rule, runningRule) {
			s.Shared = true
			slots = append(slots, s)
		}
	}
	var fields map[string]json.RawMessage
	if slices.ContainsFunc(h.Limits, func(l protocol.Limit) bool { return l.By != "" }) {
		_ = jsonv2.Unmarshal(input, &fields) // Only an object has fields.
	}
	for _, l := range h.Limits {
		rule, size := ruleOf(l)
		var value json.RawMessage
		if l.By != "" {
			value = fields[l.By]
		}
		gate := op.Hash([]any{tenant, h.Namespace, h.Name, rule, orNull(value)})
		if !slices.ContainsFunc(slots, func(s slotNeed) bool { return bytes.Equal(s.Gate, gate) }) {
			slots = append(slots, slotNeed{Gate: gate, Rule: rule, Size: size})
		}
	}
	return slots
}

func (r *state) ownSlots() []slotNeed {
	return slices.DeleteFunc(slices.Clone(r.Slots), func(s slotNeed) bool { return s.Shared })
}

// slotsToFree returns how the rules begin whose slots a run no longer needs.
func (r *state) slotsToFree() (prefix string, frees bool) {
	own := r.ownSlots()
	if r.ended() {
		return "", len(own) > 0 && r.Status != r.statusBefore
	}
	idle := r.Status != Running && !r.due()
	return runningRule, idle && !r.AwaitingSlot && slices.ContainsFunc(own, func(s slotNeed) bool { return strings.HasPrefix(s.Rule, runningRule) })
}

func (r *state) wantsSlots() bool { return r.heldBack() && len(r.ownSlots()) > 0 }

// moveSlots frees and takes slots as the transaction's runs now need them.
func (t *txn) moveSlots(ctx context.Context) error {
	byHandler := map[string][]*state{}
	for _, r := range t.runs {
		if _, frees := r.slotsToFree(); frees || r.wantsSlots() {
			byHandler[r.Handler] = append(byHandler[r.Handler], r)
		}
	}
	// The runs of one transaction are of one namespace.
	for _, name := range slices.Sorted(maps.Keys(byHandler)) {
		first := byHandler[name][0]
		g, err := lockGates(ctx, t.tx, first.Tenant, first.Namespace, name, first.ownSlots())
		if err != nil {
			return err
		}
		admitted, err := g.move(ctx, byHandler[name])
		if err != nil {
			return err
		}
		if len(admitted) > 0 {
			queueCommands(&t.writes, first.Tenant, wake, admitted...)
			t.toSend = append(t.toSend, admitted...)
		}
	}
	return nil
}

// gates are the limits of one handler, locked until the transaction ends.
type gates struct {
	tx      pgx.Tx
	handler string
	rules   []string
	sizes   []int
}

// lockGates takes each limit's size from the highest version that has it. If the handler has been deleted, those of a run's start stand.
func lockGates(ctx context.Context, tx pgx.Tx, tenant, namespace, name string, atStart []slotNeed) (gates, error) {
	g := gates{tx: tx, handler: strings.Join([]string{tenant, namespace, name}, "/")}
	var versions [][]protocol.Limit
	var batch pgx.Batch
	batch.Queue(`SELECT pg_advisory_xact_lock(hashtextextended('limits ' || $1, 0)), `+postgres.PlanByIndex, g.handler)
	batch.Queue(`SELECT limits FROM handlers WHERE tenant = $1 AND namespace = $2 AND name = $3 ORDER BY version DESC`, tenant, namespace, name).
		Query(func(rows pgx.Rows) (err error) {
			versions, err = pgx.CollectRows(rows, pgx.RowTo[[]protocol.Limit])
			return err
		})
	err := tx.SendBatch(ctx, &batch).Close()
	for _, l := range slices.Concat(versions...) {
		if rule, size := ruleOf(l); !slices.Contains(g.rules, rule) {
			g.rules, g.sizes = append(g.rules, rule), append(g.sizes, size)
		}
	}
	if len(versions) == 0 {
		for _, s := range atStart {
			g.rules, g.sizes = append(g.rules, s.Rule), append(g.sizes, s.Size)
		}
	}
	return g, err
}

// move frees the slots that the runs are done with and puts in line those that need some. It returns the runs that were in line and may now go.
func (g gates) move(ctx context.Context, runs []*state) (admitted []string, err error) {
	var freed [][]byte
	var sizes []int
	var batch pgx.Batch
	for _, r := range runs {
		if prefix, frees := r.slotsToFree(); frees {
			r.AwaitingSlot, r.changed = !r.ended(), true
			batch.Queue(freeSlotsSQL, g.rules, g.sizes, r.ID, prefix).Query(func(rows pgx.Rows) error {
				var gate []byte
				var size int
				_, err := pgx.ForEachRow(rows, []any{&gate, &size}, func() error {
					freed, sizes = append(freed, bytes.Clone(gate)), append(sizes, size)
					return nil
				})
				return err
			})
			continue
		}
		for _, s := range r.ownSlots() {
			batch.Queue(`INSERT INTO run_slots (run_id, gate, handler, rule, priority, arrived_at) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
				r.ID, s.Gate, g.handler, s.Rule, r.Priority, r.CreatedAt)
		}
	}
	if err := g.tx.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, err
	}
	if admitted, err = g.admit(ctx, freed, sizes); err != nil {
		return nil, err
	}
	var takes pgx.Batch
	for _, r := range runs {
		if r.wantsSlots() {
			takes.Queue(takeSlotsSQL, g.rules, g.sizes, r.ID).QueryRow(func(row pgx.Row) error {
				var taken bool
				err := row.Scan(&taken)
				r.AwaitingSlot, r.changed = !taken, r.changed || taken
				return err
			})
		}
	}
	return admitted, g.tx.SendBatch(ctx, &takes).Close()
}

// admit gives slots, in order, to the runs in line at some gates that have room for them.
func (g gates) admit(ctx context.Context, at [][]byte, sizes []int) (admitted []string, err error) {
	for len(at) > 0 {
		rows, _ := g.tx.Query(ctx, nextInLineSQL, g.rules, g.sizes, at, sizes)
		next, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil || len(next) == 0 {
			return admitted, err
		}
		admitted = append(admitted, next...)
	}
	return admitted, nil
}

// ApplyLimits lets go the runs for which a change to a handler has made room. The relay tells their workflows.
func ApplyLimits(ctx context.Context, tx pgx.Tx, change handlers.Change) error {
	if !change.Limits || change.Highest == nil {
		return nil
	}
	g, err := lockGates(ctx, tx, change.Tenant, change.Namespace, change.Name, nil)
	if err != nil {
		return err
	}
	rows, _ := tx.Query(ctx, `SELECT gate, rule FROM run_slots WHERE handler = $1 AND NOT held GROUP BY gate, rule ORDER BY min(priority), min(arrived_at)`, g.handler)
	lines, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		Gate []byte
		Rule string
	}])
	if err != nil {
		return err
	}
	var batch pgx.Batch
	for _, line := range lines {
		size := math.MaxInt32
		if i := slices.Index(g.rules, line.Rule); i >= 0 {
			size = g.sizes[i]
		}
		admitted, err := g.admit(ctx, [][]byte{line.Gate}, []int{size})
		if err != nil {
			return err
		}
		if len(admitted) > 0 {
			queueCommands(&batch, change.Tenant, wake, admitted...)
		}
	}
	return tx.SendBatch(ctx, &batch).Close()
}
