// Package ingest turns documents and files into records, as runs.
//
// Each ends in one transaction. So a search sees a document's old chunks or its new
// ones and never both, and a file's object appears with its record or not at all.
package ingest

import (
	"net/http"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/data/blobs"
	"github.com/tenure/tenure/internal/data/collections"
	"github.com/tenure/tenure/internal/data/records"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/jobs"
	tenure "github.com/tenure/tenure/sdk/go"
)

// Service ingests.
type Service struct {
	Records *records.Service
	Runs    *runs.Service
	Blobs   *blobs.Store
}

// Operations declares the ingest routes.
func (s *Service) Operations() []*op.Operation {
	on := s.Records.Service
	return op.Group("records",
		op.Define(op.Spec{
			ID: "ingest_text", Route: "POST /v1/collections/{collection}/ingest-text", Status: http.StatusAccepted,
			Needs: authz.RecordsWrite, Effect: op.Keyed, MCP: op.Task,
			Summary:     "Cut a document into chunks, embed them, and replace its earlier chunks with them.",
			Description: "Chunk n is the record <document_id>#<n>. The run's result is {document_id, chunks, deleted, superseded}.",
		}, collections.On(on, s.startText), op.Plans(collections.On(on, s.planText))),
		op.Define(op.Spec{
			ID: "ingest_record_artifact", Route: "POST /v1/collections/{collection}/ingest-artifact", Upload: op.Multipart, Status: http.StatusAccepted,
			Needs: authz.RecordsWrite, Effect: op.Keyed,
			Summary:     "Store a file as an object, with a record that describes it: both or neither.",
			Description: "It also needs objects_write. The run's result is {id, object, size, sha256, content_type}.",
		}, collections.On(on, s.startArtifact)),
	)
}

// Jobs returns the handlers of those runs.
func (s *Service) Jobs(r *op.Registry) []tenure.Handler {
	return []tenure.Handler{jobs.Handle(r, textJob, s.runText), jobs.Handle(r, artifactJob, s.runArtifact)}
}
