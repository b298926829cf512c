package objects

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
)

// Operations declares the object routes.
func (s *Service) Operations() []*op.Operation {
	return op.Group("objects",
		op.Define(op.Spec{
			ID: "put_object", Route: "PUT /v1/buckets/{bucket}/object", Upload: op.Binary,
			Needs: authz.ObjectsWrite, Effect: op.Keyed,
			Summary:     "Store the request's body, and its content type, as an object.",
			Description: "A bucket exists as soon as it is named.",
		}, s.put),
		op.Define(op.Spec{
			ID: "get_object", Route: "GET /v1/buckets/{bucket}/object", Download: op.Binary,
			Needs: authz.ObjectsRead, Effect: op.Read,
			Summary: "Download an object, or a range of it.",
		}, s.get),
		op.Define(op.Spec{
			ID: "delete_object", Route: "DELETE /v1/buckets/{bucket}/object",
			Needs: authz.ObjectsWrite, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Delete an object, if there is one.",
		}, s.delete),
		op.Define(op.Spec{
			ID: "list_objects", Route: "GET /v1/buckets/{bucket}/objects",
			Needs: authz.ObjectsRead, Effect: op.Read, MCP: op.Tool,
			Summary: "List a bucket's objects in the order of their keys.",
		}, s.list),
	)
}

// Target is an input that names an object.
type Target struct {
	op.Namespaced
	ObjectRef
	IfMatch string `json:"if_match,omitzero" in:"header" maxBytes:"1024" doc:"Refuse with 412 unless the object has this etag."`
}

func (t Target) place(c *op.Call) Place { return Place{c.Tenant, c.Namespace, t.ObjectRef} }

func (t Target) matches(current string) error {
	switch {
	case t.IfMatch == "" || etagMatches(t.IfMatch, current):
		return nil
	case current == "":
		return problem.Stale("If-Match: there is no object %q", t.Key)
	}
	return problem.Stale("If-Match: the etag of %q is now %s", t.Key, current)
}

// etagMatches reports whether the object exists and its etag is in the condition's list. Quotes are optional, and * matches any.
func etagMatches(condition, etag string) bool {
	for tag := range strings.SplitSeq(condition, ",") {
		if tag = strings.Trim(tag, `" `); etag != "" && (tag == "*" || tag == etag) {
			return true
		}
	}
	return false
}

type putInput struct {
	Target
	Checksum
	IfNoneMatch string `json:"if_none_match,omitzero" in:"header" maxBytes:"1024" doc:"With *, refuse with 412 if the object exists."`
}

func (s *Service) put(ctx context.Context, c *op.Call, in putInput) (StoredObject, error) {
	return blobs.Put(ctx, s.blobs, c.Upload, func(b blobs.Blob) (StoredObject, error) {
		if err := in.Verify(b); err != nil {
			return StoredObject{}, err
		}
		return op.Once(ctx, s.db, c, func(tx pgx.Tx) (StoredObject, error) {
			return Commit(ctx, tx, in.place(c), b, c.Upload.ContentType, func(current string) error {
				if etagMatches(in.IfNoneMatch, current) {
					return problem.Stale("If-None-Match: object %q exists, with etag %s", in.Key, current)
				}
				return in.matches(current)
			})
		})
	})
}

type getInput struct {
	Target
	blobs.Reading
}

func (s *Service) get(ctx context.Context, c *op.Call, in getInput) (op.Download, error) {
	d, err := s.blobs.Download(ctx, `SELECT blob, key, sha256, content_type FROM objects WHERE `+byKey, in.place(c).args()...)
	if errors.Is(err, pgx.ErrNoRows) {
		err = problem.NotFound("bucket %q has no object %q", in.Bucket, in.Key)
	}
	return d, err
}

func (s *Service) delete(ctx context.Context, c *op.Call, in Target) (d op.Deletion, err error) {
	err = pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		current, err := lock(ctx, tx, in.place(c))
		if err != nil || current == "" {
			return err
		}
		if err := in.matches(current); err != nil {
			return err
		}
		d.Deleted = 1
		_, err = tx.Exec(ctx, `DELETE FROM objects WHERE `+byKey, in.place(c).args()...)
		return err
	})
	return d, err
}

type listInput struct {
	op.Namespaced
	Bucket string `json:"bucket" is:"name"`
	Prefix string `json:"prefix,omitzero" maxBytes:"1024" doc:"Only keys that begin with this."`
	op.Paging
}

func (s *Service) list(ctx context.Context, c *op.Call, in listInput) (op.Page[StoredObject], error) {
	var after string
	if err := in.After(&after); err != nil {
		return op.Page[StoredObject]{}, err
	}
	rows, _ := s.db.Query(ctx, `
		SELECT `+columns+` FROM objects
		WHERE tenant = $1 AND namespace = $2 AND bucket = $3 AND key > $4 AND key >= $5 AND starts_with(key, $5)
		ORDER BY key LIMIT $6`, c.Tenant, c.Namespace, in.Bucket, after, in.Prefix, in.Fetch())
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[StoredObject])
	if err != nil {
		return op.Page[StoredObject]{}, err
	}
	return op.PageOf(in.Paging, found, func(o StoredObject) string { return o.Key })
}
