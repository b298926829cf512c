package records

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/filter"
	"github.com/tenure/tenure/internal/data/providers"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Operations declares the record routes.
func (s *Service) Operations() []*op.Operation {
	return op.Group("records",
		op.Define(op.Spec{
			ID: "write_records", Route: "POST /v1/collections/{collection}/records", Timeout: providers.CallTimeout,
			Needs: authz.RecordsWrite, Effect: op.Keyed, MCP: op.OptInTool,
			Summary:     "Add or replace records, all or none.",
			Description: "They are searchable once this answers.",
		}, collections.On(s.Service, s.write)),
		op.Define(op.Spec{
			ID: "read_records", Route: "POST /v1/collections/{collection}/records/read",
			Needs: authz.RecordsRead, Effect: op.Read, MCP: op.Tool,
			Summary: "Give records by their ids.",
		}, collections.On(s.Service, s.read)),
		op.Define(op.Spec{
			ID: "query_records", Route: "POST /v1/collections/{collection}/records/query",
			Needs: authz.RecordsRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List the records that pass a filter, in the order of their ids.",
		}, collections.On(s.Service, s.query)),
		op.Define(op.Spec{
			ID: "delete_records", Route: "POST /v1/collections/{collection}/records/delete", Timeout: providers.CallTimeout,
			Needs: authz.RecordsWrite, Effect: op.Keyed, MCP: op.OptInTool,
			Summary:     "Delete records by ids, by document or by filter.",
			Description: "A record must meet all that is given. Its edges stay, dangling, and so does its object.",
		}, collections.On(s.Service, s.delete)),
	)
}

type writeInput struct {
	collections.Ref
	Records []RecordWrite `json:"records" is:"batch" minItems:"1"`
}

// WrittenRecords answers a batch, in its order.
type WrittenRecords struct {
	Items []WrittenRecord `json:"items"`

	collection int64
}

// CollectionOwner plus a collection's id is the owner of an idempotency receipt that is kept as long as that collection.
const CollectionOwner = "collection:"

// Owner keeps a write's idempotency key until the collection is deleted.
func (w WrittenRecords) Owner() string { return fmt.Sprint(CollectionOwner, w.collection) }

func (s *Service) write(ctx context.Context, call *op.Call, c collections.Collection, in writeInput) (WrittenRecords, error) {
	batch, first := make([]NewRecord, len(in.Records)), make(map[string]int, len(in.Records))
	for i, r := range in.Records {
		at := fmt.Sprintf("records[%d].", i)
		if j, twice := first[r.ID]; twice {
			return WrittenRecords{}, problem.Invalid(at+"id", "%q is also the id of records[%d]", r.ID, j)
		}
		if err := s.Check(c, at, r.NewRecord); err != nil {
			return WrittenRecords{}, err
		}
		batch[i], first[r.ID] = r.NewRecord, i
	}
	// Before the transaction, so that no connection waits for a provider.
	embedding := s.EmbedMissing(ctx, c, batch)
	return op.Once(ctx, s.DB, call, func(tx pgx.Tx) (WrittenRecords, error) {
		if embedding != nil { // Fail only here, so that a repeated request is replayed while the provider is down.
			return WrittenRecords{}, embedding
		}
		written, err := Put(ctx, tx, c, batch)
		for i := 0; i < len(written) && err == nil; i++ {
			err = in.Records[i].allows(i, written[i].before)
		}
		return WrittenRecords{written, c.ID}, err
	})
}

// Including is embedded in an input that may ask for vectors.
type Including struct {
	IncludeVectors bool `json:"include_vectors,omitzero"`
}

type readInput struct {
	collections.Ref
	IDs []string `json:"ids" is:"batch" minItems:"1" maxBytes:"512"`
	Including
}

// FoundRecords answers a read, in the order of its ids.
type FoundRecords struct {
	Items   []StoredRecord `json:"items"`
	Missing []string       `json:"missing" doc:"The ids that no record has."`
}

func (s *Service) read(ctx context.Context, _ *op.Call, c collections.Collection, in readInput) (out FoundRecords, err error) {
	found, err := Load(ctx, s.DB, c, in.IDs, nil, in.IncludeVectors)
	answered := map[string]bool{}
	for _, id := range in.IDs {
		switch r, exists := found[id]; {
		case answered[id]:
		case exists:
			out.Items = append(out.Items, r)
		default:
			out.Missing = append(out.Missing, id)
		}
		answered[id] = true
	}
	return out, err
}

type queryInput struct {
	collections.Ref
	Filter *filter.RecordFilter `json:"filter,omitzero"`
	Including
	op.Paging
}

func (in queryInput) Costly() bool { return in.Filter.Large() }

// PageBytes ends a page of large records early.
const PageBytes = 8 << 20

func (s *Service) query(ctx context.Context, _ *op.Call, c collections.Collection, in queryInput) (page op.Page[StoredRecord], err error) {
	selection := Selection{Filter: in.Filter, Vectors: in.IncludeVectors, Count: in.Fetch(), Bytes: PageBytes}
	if err := in.After(&selection.After); err != nil {
		return page, err
	}
	id := func(r StoredRecord) string { return r.ID }
	found, full, err := Select(ctx, s.DB, c, selection)
	switch {
	case err != nil:
		return page, err
	case full:
		return op.PageUpTo(found, id)
	}
	return op.PageOf(in.Paging, found, id)
}

type deleteInput struct {
	collections.Ref
	IDs        []string             `json:"ids,omitzero" is:"batch" maxBytes:"512"`
	DocumentID string               `json:"document_id,omitzero" minLength:"1" maxBytes:"500" doc:"The chunks of this document."`
	Filter     *filter.RecordFilter `json:"filter,omitzero"`
	IfMatch    string               `json:"if_match,omitzero" minLength:"1" maxBytes:"128" doc:"With one id: refuse with 412 unless a record with this etag is deleted."`
}

func (in deleteInput) Costly() bool { return in.Filter.Large() }

func (s *Service) delete(ctx context.Context, call *op.Call, c collections.Collection, in deleteInput) (op.Deletion, error) {
	var args postgres.Args
	where, err := in.Filter.SQL("filter", &args)
	switch {
	case err != nil:
		return op.Deletion{}, err
	case in.IDs == nil && in.DocumentID == "" && in.Filter == nil:
		return op.Deletion{}, problem.Invalid("body", "must have ids, document_id or filter")
	case in.IfMatch != "" && len(in.IDs) != 1:
		return op.Deletion{}, problem.Invalid("if_match", "needs exactly one id")
	}
	if in.IDs != nil {
		where += " AND id = ANY (" + args.Add(in.IDs) + ")"
	}
	if in.DocumentID != "" {
		where += " AND document_id = " + args.Add(in.DocumentID)
	}
	if in.IfMatch != "" {
		where += " AND etag = " + args.Add(in.IfMatch)
	}
	ctx = postgres.WithoutTimeLimit(ctx) // One statement may delete a whole collection's records.
	return op.Once(ctx, s.DB, call, func(tx pgx.Tx) (op.Deletion, error) {
		deleted, err := Delete(ctx, tx, c, where, args...)
		if err == nil && deleted == 0 && in.IfMatch != "" {
			err = problem.Stale("if_match: there is no record %q with that etag", in.IDs[0])
		}
		return op.Deletion{Deleted: deleted}, err
	})
}

// Delete removes the records that meet an SQL condition, locking them in the order that Put does.
func Delete(ctx context.Context, db postgres.Querier, c collections.Collection, where string, args ...any) (int64, error) {
	deleted, err := db.Exec(ctx, `
		DELETE FROM `+c.Records()+` WHERE id = ANY (ARRAY(SELECT id FROM `+c.Records()+` WHERE `+where+` ORDER BY id FOR UPDATE))`, args...)
	return deleted.RowsAffected(), err
}
