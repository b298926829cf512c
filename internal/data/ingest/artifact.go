package ingest

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/objects"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/jobs"
	tenure "github.com/tenure/tenure/sdk/go"
)

type artifactInput struct {
	collections.Ref
	ID       string           `json:"id" minLength:"1" maxBytes:"512" doc:"The record's."`
	Text     string           `json:"text,omitzero" doc:"What the record is found by: the file's name if omitted. The file is not read for it."`
	Metadata records.Metadata `json:"metadata,omitzero"`
	Vector   []float32        `json:"vector,omitzero" maxItems:"4096" doc:"If omitted, the collection's embedding of the text."`
	Bucket   string           `json:"bucket,omitzero" is:"name" doc:"The object's: the collection's name if omitted."`
	Key      string           `json:"key,omitzero" minLength:"1" maxBytes:"1024" doc:"The object's: the record's id if omitted."`
	Replace  bool             `json:"replace,omitzero" doc:"Replace an object with other bytes, instead of refusing with 409."`
	objects.Checksum
}

type upload struct {
	Size        int64  `json:"size"`
	SHA256      string `json:"sha256"`
	ContentType string `json:"content_type"`
}

type artifactOrder struct {
	collections.Target
	upload
	Record  records.NewRecord `json:"record"`
	Replace bool              `json:"replace"`
}

// allows reports whether the upload may go ahead, given the digest of the existing object.
func (o artifactOrder) allows(current string) error {
	if current == "" || current == o.SHA256 || o.Replace {
		return nil
	}
	return problem.Conflict("object_conflict", "bucket %q has other bytes under key %q: use another key, or set replace", o.Record.Object.Bucket, o.Record.Object.Key)
}

func (o artifactOrder) place(c collections.Collection) objects.Place {
	return objects.Place{Tenant: c.Tenant, Namespace: c.Namespace, ObjectRef: *o.Record.Object}
}

var artifactJob = jobs.Kind[artifactOrder]{Name: "tenure.ingest_artifact", Needs: authz.RecordsWrite}

func (s *Service) startArtifact(ctx context.Context, call *op.Call, c collections.Collection, in artifactInput) (runs.Run, error) {
	record := records.NewRecord{
		ID: in.ID, Text: cmp.Or(in.Text, call.Upload.Name), Metadata: in.Metadata, Vector: in.Vector,
		Object: &objects.ObjectRef{Bucket: cmp.Or(in.Bucket, c.Name), Key: cmp.Or(in.Key, in.ID)},
	}
	if err := cmp.Or(call.Require(authz.ObjectsWrite, call.Scope), s.Records.Check(c, "", record)); err != nil {
		return runs.Run{}, err
	}
	return blobs.Put(ctx, s.Blobs, call.Upload, func(b blobs.Blob) (runs.Run, error) {
		return s.Runs.StartJob(ctx, call, func(tx pgx.Tx) (runs.Job, error) {
			order := artifactOrder{c.Target(), upload{b.Size, b.SHA256, call.Upload.ContentType}, record, in.Replace}
			job := artifactJob.Job(order)
			job.Started = func(runID string) error { return blobs.Hold(ctx, tx, b, runID) }
			current, err := objects.Digest(ctx, tx, order.place(c))
			return job, cmp.Or(err, in.Verify(b), order.allows(current))
		})
	})
}

type ingestedArtifact struct {
	ID     string             `json:"id"`
	Object *objects.ObjectRef `json:"object"`
	upload
}

func (s *Service) runArtifact(ctx *tenure.Context, o runs.Origin, order artifactOrder) (ingestedArtifact, error) {
	out, db := ingestedArtifact{order.Record.ID, order.Record.Object, order.upload}, s.Records.DB
	name, err := blobs.Held(ctx, db, ctx.RunID())
	if errors.Is(err, blobs.ErrNotHeld) {
		return out, nil // An earlier attempt committed.
	}
	if err != nil {
		return out, err
	}
	c, err := order.Find(ctx, db, o.Tenant, o.Namespace)
	if err != nil {
		return out, err
	}
	batch := []records.NewRecord{order.Record}
	if err := s.Records.EmbedMissing(ctx, c, batch); err != nil {
		return out, err
	}
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		_, err := objects.Commit(ctx, tx, order.place(c), blobs.Blob{Name: name, Size: order.Size, SHA256: order.SHA256}, order.ContentType, order.allows)
		if err == nil {
			_, err = records.Put(ctx, tx, c, batch)
		}
		return err
	})
	if errors.Is(err, blobs.ErrNotHeld) {
		err = nil // That attempt was still committing.
	}
	return out, c.Explain(err)
}
