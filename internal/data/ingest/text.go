package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/chunk"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/jobs"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Document is a text and how to cut it.
type Document struct {
	DocumentID   string           `json:"document_id" minLength:"1" maxBytes:"500"`
	Text         string           `json:"text" is:"nonblank"`
	Metadata     records.Metadata `json:"metadata,omitzero" doc:"Copied to every chunk."`
	ChunkSize    int              `json:"chunk_size,omitzero" minimum:"16" maximum:"32000" doc:"The most code points in a chunk, 1,000 if omitted."`
	ChunkOverlap *int             `json:"chunk_overlap,omitzero" minimum:"0" doc:"The most that a chunk repeats of the one before: a tenth of the size if omitted, and half at most."`
}

const maxChunks = 10_000

// chunks returns the document's records.
func (s *Service) chunks(c collections.Collection, d Document) (all []records.NewRecord, err error) {
	size := cmp.Or(d.ChunkSize, 1000)
	overlap := *cmp.Or(d.ChunkOverlap, new(size/10))
	if overlap > size/2 {
		return nil, problem.Invalid("chunk_overlap", "is %d, and must be at most half of chunk_size %d", overlap, size)
	}
	if err := d.Metadata.Check("metadata"); err != nil {
		return nil, err
	}
	for part := range chunk.Split(d.Text, size, overlap) {
		if len(all) == maxChunks {
			return nil, problem.Invalid("text", "makes more than %d chunks: raise chunk_size, or split the document", maxChunks)
		}
		r := records.NewRecord{
			ID: fmt.Sprint(d.DocumentID, "#", len(all)), Text: part.Text,
			Chunk: &records.ChunkSpan{DocumentID: d.DocumentID, Start: part.Start, End: part.End},
		}
		if err := s.Records.Check(c, "a chunk of the ", r); err != nil {
			return nil, err
		}
		r.Metadata = d.Metadata
		all = append(all, r)
	}
	return all, nil
}

// accept returns the records of a document that may be ingested. A run does not check the growth again, so one that was accepted still ends.
func (s *Service) accept(c collections.Collection, d Document) ([]records.NewRecord, error) {
	all, err := s.chunks(c, d)
	if err != nil {
		return nil, err
	}
	return all, checkGrowth(d, all, s.Records.Limits.IngestGrowth)
}

type textInput struct {
	collections.Ref
	Document
	op.DryRun
}

// IngestPlan is what ingesting a document would store.
type IngestPlan struct { //nolint:revive // The name is a model's in the contract.
	Chunks   []records.NewRecord `json:"chunks" doc:"Without their metadata and vectors."`
	Replaces int64               `json:"replaces" doc:"How many chunks the document has now."`
}

func (s *Service) planText(ctx context.Context, _ *op.Call, c collections.Collection, in textInput) (plan IngestPlan, err error) {
	if plan.Chunks, err = s.accept(c, in.Document); err != nil {
		return plan, err
	}
	for i := range plan.Chunks {
		plan.Chunks[i].Metadata = nil
	}
	err = s.Records.DB.QueryRow(ctx, `SELECT count(*) FROM `+c.Records()+` WHERE document_id = $1`, in.DocumentID).Scan(&plan.Replaces)
	return plan, err
}

type textOrder struct {
	collections.Target
	Document
}

var textJob = jobs.Kind[textOrder]{Name: "tenure.ingest_text", Needs: authz.RecordsWrite}

func (s *Service) startText(ctx context.Context, call *op.Call, c collections.Collection, in textInput) (runs.Run, error) {
	if _, err := s.accept(c, in.Document); err != nil {
		return runs.Run{}, err
	}
	return s.Runs.StartJob(ctx, call, func(pgx.Tx) (runs.Job, error) { return textJob.Job(textOrder{c.Target(), in.Document}), nil })
}

type ingestedText struct {
	DocumentID string `json:"document_id"`
	Chunks     int    `json:"chunks"`
	// Deleted counts the old chunks that no new one replaced.
	Deleted int64 `json:"deleted"`
	// Superseded is set, and nothing stored, if a version that was accepted later got there first.
	Superseded bool `json:"superseded"`
}

func (s *Service) runText(ctx *tenure.Context, o runs.Origin, order textOrder) (ingestedText, error) {
	out := ingestedText{DocumentID: order.DocumentID}
	c, err := order.Find(ctx, s.Records.DB, o.Tenant, o.Namespace)
	if err != nil {
		return out, err
	}
	all, err := s.chunks(c, order.Document)
	if err != nil {
		return out, err
	}
	const batchChunks = 200
	for done := 0; done < len(all) && c.Embedding != nil; done += batchChunks {
		tenure.Progress(ctx, float64(done)/float64(len(all)), fmt.Sprintf("embedded %d of %d chunks", done, len(all)))
		if err := s.Records.EmbedMissing(ctx, c, all[done:min(done+batchChunks, len(all))]); err != nil {
			return out, err
		}
	}
	err = pgx.BeginFunc(ctx, s.Records.DB, func(tx pgx.Tx) error {
		// The lock on this row also serializes runs that ingest the same document.
		newest, err := tx.Exec(ctx, `
			INSERT INTO ingested_documents AS d SELECT $1, $2, created_at FROM runs WHERE id = $3
			ON CONFLICT (collection_id, id) DO UPDATE SET accepted_at = excluded.accepted_at WHERE d.accepted_at <= excluded.accepted_at`,
			c.ID, order.DocumentID, ctx.RunID())
		if out.Superseded = newest.RowsAffected() == 0; err != nil || out.Superseded {
			return err
		}
		ids := make([]string, 0, len(all))
		for batch := range slices.Chunk(all, batchChunks) {
			written, err := records.Put(ctx, tx, c, batch)
			if err != nil {
				return err
			}
			for _, w := range written {
				ids = append(ids, w.ID)
			}
		}
		out.Chunks = len(all)
		out.Deleted, err = records.Delete(ctx, tx, c, `document_id = $1 AND id NOT IN (SELECT unnest($2::text[]))`, order.DocumentID, ids)
		return err
	})
	return out, c.Explain(err)
}
