package canonical

import (
	"cmp"
	"context"
	_ "embed" // The SQL of a transaction, which the benchmark's baseline runs too.
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
)

var (
	//go:embed sql/write_document.sql
	writeDocumentSQL string
	//go:embed sql/index_document.sql
	indexDocumentSQL string
	//go:embed sql/add_event.sql
	addEventSQL string
)

const defaultMaxAttempts = 10

// DocumentWrite makes a document's next revision.
type DocumentWrite struct {
	DocumentRef
	Data       json.RawMessage `json:"data,omitzero" doc:"The whole document: any JSON."`
	Delete     bool            `json:"delete,omitzero" doc:"Leave a tombstone instead of data."`
	Indexes    Indexes         `json:"indexes,omitzero" maxProperties:"32" doc:"Strings, numbers or booleans to query by. They replace those of the revision before."`
	IfRevision int64           `json:"if_revision,omitzero" minimum:"1" doc:"Commit only if this is the latest revision, which may be a tombstone."`
	IfAbsent   bool            `json:"if_absent,omitzero" doc:"Commit only if the id has never been written or deleted."`
}

// Fence gives a value to one owner.
type Fence struct {
	Name  string `json:"name" minLength:"1" maxBytes:"128" doc:"The rule, such as email."`
	Value string `json:"value" minLength:"1" maxBytes:"1024"`
	Owner string `json:"owner" minLength:"1" maxBytes:"1024" doc:"Such as a document's id."`
}

// FenceChange takes or releases a fence.
type FenceChange struct {
	Fence
	Release bool `json:"release,omitzero"`
}

// OutboxMessage is an event to add to the outbox.
type OutboxMessage struct {
	Topic       string          `json:"topic" minLength:"1" maxBytes:"128"`
	Key         string          `json:"key" minLength:"1" maxBytes:"1024" doc:"A topic's events with one key are delivered one at a time, in commit order."`
	Payload     json.RawMessage `json:"payload"`
	MaxAttempts int             `json:"max_attempts,omitzero" minimum:"1" maximum:"1000000" doc:"Leases before the event is dead, 10 if omitted."`
}

type transactionInput struct {
	op.Namespaced
	Documents []DocumentWrite `json:"documents,omitzero" maxItems:"100"`
	Fences    []FenceChange   `json:"fences,omitzero" maxItems:"100"`
	Outbox    []OutboxMessage `json:"outbox,omitzero" maxItems:"100"`
}

// TransactionReceipt is what a transaction made, in the order of its request.
type TransactionReceipt struct {
	ID          string            `json:"id"`
	Documents   []WrittenDocument `json:"documents"`
	Outbox      []AddedEvent      `json:"outbox"`
	Actor       authz.Actor       `json:"actor"`
	CommittedAt time.Time         `json:"committed_at"`

	fenced bool
}

// WrittenDocument is a revision that a transaction made.
type WrittenDocument struct {
	DocumentRef
	Revision int64 `json:"revision"`
	Deleted  bool  `json:"deleted"`
}

// AddedEvent is an event that a transaction made.
type AddedEvent struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	Key   string `json:"key"`
}

// EventsOwner plus a transaction's id is the owner of an idempotency
// receipt that is kept as long as that transaction's events.
const EventsOwner = "outbox:"

// Owner keeps the idempotency key for good, unless the transaction made only events, which are pruned.
func (r TransactionReceipt) Owner() string {
	if len(r.Documents) == 0 && !r.fenced {
		return EventsOwner + r.ID
	}
	return r.ID
}

// transaction queues all its statements, so that they take one round trip. Each write is made
// first and its condition checked against what it returns: a refusal rolls everything back.
type transaction struct {
	*Service
	call    *op.Call
	batch   pgx.Batch
	receipt TransactionReceipt
}

func (s *Service) commit(ctx context.Context, c *op.Call, in transactionInput) (TransactionReceipt, error) {
	if len(in.Documents)+len(in.Fences)+len(in.Outbox) == 0 {
		return TransactionReceipt{}, problem.Invalid("body", "needs at least one item in documents, fences or outbox")
	}
	t := &transaction{Service: s, call: c, receipt: TransactionReceipt{ID: token.New("txn"), Actor: c.Actor(), fenced: len(in.Fences) > 0}}
	t.batch.Queue(`SELECT canonical_enter($1)`, lockNumber(c)).QueryRow(func(row pgx.Row) error { return row.Scan(&t.receipt.CommittedAt) })
	if err := t.writeDocuments(in.Documents); err != nil {
		return TransactionReceipt{}, err
	}
	t.changeFences(in.Fences)
	if err := t.addEvents(in.Outbox); err != nil {
		return TransactionReceipt{}, err
	}
	return op.Once(ctx, s.db, c, func(tx pgx.Tx) (TransactionReceipt, error) {
		err := tx.SendBatch(ctx, &t.batch).Close()
		if postgres.State(err) == "55006" {
			err = problem.New(http.StatusServiceUnavailable, "unavailable", "namespace %q is being restored: try again", c.Namespace)
		}
		return t.receipt, err
	})
}

// lockOrder returns the items' indexes, sorted by two texts. Equal items keep their order.
func lockOrder[T any](items []T, key func(T) (string, string)) []int {
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a1, a2 := key(items[i])
		b1, b2 := key(items[j])
		return cmp.Or(cmp.Compare(a1, b1), cmp.Compare(a2, b2))
	})
	return order
}

func (t *transaction) writeDocuments(writes []DocumentWrite) error {
	t.receipt.Documents = make([]WrittenDocument, len(writes))
	order := lockOrder(writes, func(w DocumentWrite) (string, string) { return w.Type, w.ID })
	for n, i := range order {
		location := fmt.Sprintf("documents[%d]", i)
		if n > 0 && writes[order[n-1]].DocumentRef == writes[i].DocumentRef {
			return problem.Invalid(location, "is the same document as documents[%d]: write each once", order[n-1])
		}
		if err := t.writeDocument(location, writes[i], &t.receipt.Documents[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) writeDocument(location string, w DocumentWrite, written *WrittenDocument) error {
	switch {
	case w.Delete && (!isNull(w.Data) || len(w.Indexes) > 0):
		return problem.Invalid(location+".delete", "cannot come with data or indexes")
	case w.Delete:
		w.Data = nil
	case len(w.Data) == 0:
		return problem.Invalid(location+".data", "is required, unless delete is true")
	case len(w.Data) > t.limits.DocumentBytes:
		return problem.TooLarge(location+".data", len(w.Data), t.limits.DocumentBytes)
	}
	if w.IfAbsent && w.IfRevision != 0 {
		return problem.Invalid(location+".if_absent", "cannot come with if_revision")
	}
	names, keys, err := w.Indexes.entries(location + ".indexes")
	if err != nil {
		return err
	}
	indexes, err := jsonv2.Marshal(w.Indexes, jsonv2.Deterministic(true))
	if err != nil {
		return err
	}
	c := t.call
	*written = WrittenDocument{DocumentRef: w.DocumentRef, Deleted: w.Delete}
	t.batch.Queue(writeDocumentSQL, c.Tenant, c.Namespace, w.Type, w.ID, []byte(w.Data), indexes, len(w.Data)+len(indexes),
		t.receipt.ID, c.Subject, c.CredentialID).QueryRow(func(row pgx.Row) error {
		if err := row.Scan(&written.Revision, &t.receipt.CommittedAt); err != nil {
			return err
		}
		return w.check(location, written.Revision-1)
	})
	t.batch.Queue(indexDocumentSQL, c.Tenant, c.Namespace, w.Type, w.ID, names, keys)
	return nil
}

// check compares the write's condition with the document's latest revision, which is 0 if it has none.
func (w DocumentWrite) check(location string, latest int64) error {
	switch {
	case w.IfAbsent && latest > 0:
		return problem.Stale("%s has revision %d, which takes its id even if it is a deletion: to write over it, give if_revision", w.DocumentRef, latest).At(location + ".if_absent")
	case w.IfRevision != 0 && latest == 0:
		return problem.Stale("%s does not exist: to create it, give if_absent", w.DocumentRef).At(location + ".if_revision")
	case w.IfRevision != 0 && latest != w.IfRevision:
		return problem.Stale("the revision is %d, not %d, of %s: read it again", latest, w.IfRevision, w.DocumentRef).At(location + ".if_revision")
	}
	return nil
}

func (t *transaction) changeFences(changes []FenceChange) {
	for _, i := range lockOrder(changes, func(f FenceChange) (string, string) { return f.Name, f.Value }) {
		f := changes[i]
		sql := `INSERT INTO canonical_fences AS f (tenant, namespace, name, value, owner) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (tenant, namespace, name, value) DO UPDATE SET owner = f.owner RETURNING owner`
		if f.Release {
			sql = `WITH released AS (DELETE FROM canonical_fences WHERE tenant = $1 AND namespace = $2 AND name = $3 AND value = $4 RETURNING owner)
				SELECT coalesce((SELECT owner FROM released), $5)`
		}
		t.batch.Queue(sql, t.call.Tenant, t.call.Namespace, f.Name, f.Value, f.Owner).QueryRow(func(row pgx.Row) error {
			var holder string
			if err := row.Scan(&holder); err != nil || holder == f.Owner {
				return err
			}
			return problem.Conflict("fence_held", "owner %q holds fence %q on %q", holder, f.Name, f.Value).At(fmt.Sprintf("fences[%d]", i))
		})
	}
}

func (t *transaction) addEvents(messages []OutboxMessage) error {
	if len(messages) == 0 {
		return nil
	}
	c := t.call
	lanes := make([]int64, len(messages))
	for i, m := range messages {
		lanes[i] = lockNumber(c, m.Topic, m.Key)
	}
	t.batch.Queue(`SELECT pg_advisory_xact_lock(unnest($1::bigint[]))`, slices.Compact(slices.Sorted(slices.Values(lanes))))
	for i, m := range messages {
		if len(m.Payload) > t.limits.EventBytes {
			return problem.TooLarge(fmt.Sprintf("outbox[%d].payload", i), len(m.Payload), t.limits.EventBytes)
		}
		id := token.New("evt")
		t.receipt.Outbox = append(t.receipt.Outbox, AddedEvent{id, m.Topic, m.Key})
		t.batch.Queue(addEventSQL, c.Tenant, c.Namespace, id, m.Topic, m.Key, lanes[i], []byte(m.Payload), len(m.Payload),
			cmp.Or(m.MaxAttempts, defaultMaxAttempts), t.receipt.ID)
	}
	return nil
}
