package canonical

import (
	"cmp"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// table is rows on their way to a COPY.
type table struct {
	name    string
	columns []string
	rows    [][]any
}

// loader turns the lines of an export into rows, and holds only those since the last flush.
type loader struct {
	call    *op.Call
	copy    func(*table) error
	receipt RestoreReceipt

	documents, revisions, entries, fences, events table
	buffered                                      int

	// latest is the revision before, with its index entries. It is the head unless a later one follows.
	latest *CanonicalDocument
	names  []string
	keys   [][]byte
}

func newLoader(c *op.Call, copyTable func(*table) error) *loader {
	of := func(name, columns string) table {
		return table{name: "canonical_" + name, columns: strings.Fields("tenant namespace " + columns)}
	}
	return &loader{
		call: c, copy: copyTable,
		documents: of("documents", "type id revision deleted created_at"),
		revisions: of("revisions", "type id revision data indexes size transaction_id subject credential created_at updated_at"),
		entries:   of("entries", "type id name value"),
		fences:    of("fences", "name value owner"),
		events:    of("outbox", "id topic key lane payload size transaction_id state head attempts max_attempts last_error due_at created_at"),
	}
}

func (l *loader) row(t *table, values ...any) {
	t.rows = append(t.rows, append([]any{l.call.Tenant, l.call.Namespace}, values...))
}

func (l *loader) flush() error {
	l.buffered = 0
	for _, t := range []*table{&l.documents, &l.revisions, &l.entries, &l.fences, &l.events} {
		if len(t.rows) == 0 {
			continue
		}
		if err := l.copy(t); err != nil {
			return err
		}
		t.rows = nil
	}
	return nil
}

func (l *loader) add(line exportLine) error {
	switch d, f, e := line.Document, line.Fence, line.Event; {
	case d != nil && f == nil && e == nil:
		return l.addRevision(d)
	case d == nil && f != nil && e == nil:
		l.receipt.Fences++
		l.row(&l.fences, f.Name, f.Value, f.Owner)
	case d == nil && f == nil && e != nil:
		l.receipt.Events++
		e.dropLease()
		l.row(&l.events, e.ID, e.Topic, e.Key, lockNumber(l.call, e.Topic, e.Key), []byte(e.Payload), len(e.Payload),
			e.TransactionID, e.State, false, e.Attempts, e.MaxAttempts, e.LastError, e.DueAt, e.CreatedAt)
	default:
		return problem.Invalid("body", "must have one of document, fence and event")
	}
	return nil
}

func (l *loader) addRevision(d *CanonicalDocument) error {
	want := int64(1)
	switch before := l.latest; {
	case before == nil:
	case before.DocumentRef == d.DocumentRef:
		want = before.Revision + 1
	case cmp.Or(cmp.Compare(before.Type, d.Type), cmp.Compare(before.ID, d.ID)) > 0:
		return problem.Invalid("document", "is out of order: documents go by type, then id")
	default:
		l.endDocument()
	}
	if d.Revision != want {
		return problem.Invalid("document.revision", "is %d where %d must come", d.Revision, want)
	}
	if d.Deleted {
		if !isNull(d.Data) || len(d.Indexes) > 0 {
			return problem.Invalid("document.deleted", "cannot come with data or indexes")
		}
		d.Data = nil
	}
	indexes, err := jsonv2.Marshal(d.Indexes, jsonv2.Deterministic(true))
	if err != nil {
		return err
	}
	l.receipt.Revisions++
	l.row(&l.revisions, d.Type, d.ID, d.Revision, []byte(d.Data), indexes, len(d.Data)+len(indexes),
		d.TransactionID, d.Actor.SubjectID, d.Actor.CredentialID, d.CreatedAt, d.UpdatedAt)
	l.latest = d
	l.names, l.keys, err = d.Indexes.entries("document.indexes")
	return err
}

func (l *loader) endDocument() {
	d := l.latest
	if d == nil {
		return
	}
	l.receipt.Documents++
	l.row(&l.documents, d.Type, d.ID, d.Revision, d.Deleted, d.CreatedAt)
	for i, name := range l.names {
		l.row(&l.entries, d.Type, d.ID, name, l.keys[i])
	}
}
