package canonical

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// IndexRange orders documents by an index and may bound its value. A bound admits only values of its own kind.
type IndexRange struct {
	Index string          `json:"index" minLength:"1" maxBytes:"64"`
	GT    json.RawMessage `json:"gt,omitzero"`
	GTE   json.RawMessage `json:"gte,omitzero"`
	LT    json.RawMessage `json:"lt,omitzero"`
	LTE   json.RawMessage `json:"lte,omitzero"`
}

type queryInput struct {
	op.Namespaced
	Type   string      `json:"type,omitzero" minLength:"1" maxBytes:"128"`
	Equals Indexes     `json:"equals,omitzero" maxProperties:"8" doc:"Indexes and the values that they must have."`
	Range  *IndexRange `json:"range,omitzero" doc:"Without it the order is by type and id."`
	Order  string      `json:"order,omitzero" enum:"asc,desc" doc:"asc if omitted."`
	op.Paging
}

// place is where a document stands in a query's order.
type place struct {
	Value []byte `json:"value,omitzero"`
	DocumentRef
}

// search is a query as it is put together. The table e, whose index gives the
// order, is the entries of one index, or the documents if the query names none.
type search struct {
	args  postgres.Args
	table string
	where []string
	order []string
}

func (s *Service) query(ctx context.Context, c *op.Call, in queryInput) (page op.Page[CanonicalDocument], err error) {
	q, err := in.search(c.Tenant, c.Namespace)
	if err != nil {
		return page, err
	}
	from := q.table + ` e, LATERAL (
		SELECT * FROM canonical_revisions WHERE (tenant, namespace, type, id) = (e.tenant, e.namespace, e.type, e.id) ORDER BY revision DESC LIMIT 1) r
		WHERE ` + strings.Join(q.where, " AND ")
	return readPage(ctx, s.db, in.Paging, pageQuery{documentColumns, from, strings.Join(q.order, ", ")}, q.args,
		(*CanonicalDocument).fields, func(d CanonicalDocument) place {
			p := place{DocumentRef: d.DocumentRef}
			if in.Range != nil {
				p.Value, _ = sortKey("", d.Indexes[in.Range.Index]) // It was validated when it was written.
			}
			return p
		})
}

func (in queryInput) search(tenant, namespace string) (*search, error) {
	q := &search{table: "canonical_entries", order: []string{"e.type", "e.id"}}
	q.need("e.tenant = %s AND e.namespace = %s", tenant, namespace)
	if in.Type != "" {
		q.need("e.type = %s", in.Type)
	}
	for name, value := range in.Equals {
		if isNull(value) {
			return nil, problem.Invalid("equals."+name, "must be a string, a number or a boolean: a null is not indexed")
		}
	}
	names, keys, err := in.Equals.entries("equals")
	switch {
	case err != nil:
	case in.Range != nil:
		err = q.bound(in.Range)
	case len(names) > 0:
		q.need("e.name = %s AND e.value = %s", names[0], keys[0])
		names, keys = names[1:], keys[1:]
	default:
		q.table = "canonical_documents"
		q.need("NOT e.deleted")
	}
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		q.need(`EXISTS (SELECT FROM canonical_entries o WHERE (o.id, o.type, o.tenant, o.namespace) = (e.id, e.type, e.tenant, e.namespace)
			AND o.name = %s AND o.value = %s)`, name, keys[i])
	}
	return q, q.resume(in)
}

// need adds a condition, in which each %s is a parameter.
func (q *search) need(condition string, values ...any) {
	placeholders := make([]any, len(values))
	for i, v := range values {
		placeholders[i] = q.args.Add(v)
	}
	q.where = append(q.where, fmt.Sprintf(condition, placeholders...))
}

func (q *search) bound(r *IndexRange) error {
	q.order = append([]string{"e.value"}, q.order...)
	q.need("e.name = %s", r.Index)
	var kind byte
	for _, b := range []struct {
		field, operator string
		value           json.RawMessage
	}{{"gt", ">", r.GT}, {"gte", ">=", r.GTE}, {"lt", "<", r.LT}, {"lte", "<=", r.LTE}} {
		if isNull(b.value) {
			continue
		}
		key, err := sortKey("range."+b.field, b.value)
		if err != nil {
			return err
		}
		if kind != 0 && kind != key[0] {
			return problem.Invalid("range."+b.field, "is of another kind than the bound before it: give only strings, or only numbers")
		}
		kind = key[0]
		q.need("e.value "+b.operator+" %s", key)
	}
	if kind != 0 {
		q.need("e.value >= %s AND e.value < %s", []byte{kind}, []byte{kind + 1})
	}
	return nil
}

// resume applies the cursor and the direction.
func (q *search) resume(in queryInput) error {
	var last place
	if err := in.After(&last); err != nil {
		return err
	}
	beyond := "(" + strings.Join(q.order, ", ") + ") > "
	if in.Order == "desc" {
		beyond = strings.Replace(beyond, ">", "<", 1)
		for i := range q.order {
			q.order[i] += " DESC"
		}
	}
	switch {
	case in.Cursor == "":
	case last.ID == "" || (in.Range != nil) != (len(last.Value) > 0):
		return problem.Invalid("cursor", "is not a next_cursor of this query")
	case in.Range != nil:
		q.need(beyond+"(%s, %s, %s)", last.Value, last.Type, last.ID)
	default:
		q.need(beyond+"(%s, %s)", last.Type, last.ID)
	}
	return nil
}
