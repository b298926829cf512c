package canonical

import (
	"time"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
)

// Operations declares the canonical store's routes and tools.
func (s *Service) Operations() []*op.Operation {
	const route = "POST /v1/canonical/"
	return op.Group("canonical",
		op.Define(op.Spec{
			ID: "commit_transaction", Route: route + "transactions",
			Needs: authz.CanonicalWrite, Effect: op.Keyed, MCP: op.OptInTool,
			Summary:     "Write or delete documents, take or release fences and add outbox events, all or nothing.",
			Description: "A condition that fails is a 412, and a fence that another owner holds a 409.",
		}, s.commit),
		op.Define(op.Spec{
			ID: "get_document", Route: route + "documents/read",
			Needs: authz.CanonicalRead, Effect: op.Read, MCP: op.OptInTool,
			Summary: "Read a document's latest revision, or a given one.",
		}, s.read),
		op.Define(op.Spec{
			ID: "query_documents", Route: route + "documents/query",
			Needs: authz.CanonicalRead, Effect: op.Read, MCP: op.OptInTool,
			Summary: "List documents by equality on their indexes and a range of one.",
		}, s.query),
		op.Define(op.Spec{
			ID: "list_document_revisions", Route: route + "documents/revisions",
			Needs: authz.CanonicalRead, Effect: op.Read, MCP: op.OptInTool,
			Summary: "List every revision of a document, tombstones included.",
		}, s.revisions),
		op.Define(op.Spec{
			ID: "lease_outbox_events", Route: route + "outbox/lease", Timeout: 90 * time.Second,
			Needs: authz.CanonicalDispatch, Effect: op.Unsafe, MCP: op.OptInTool,
			Summary:     "Lease a topic's events that are due, at most one of each key.",
			Description: "Ack or nack each before its due_at. A lease that runs out uses an attempt.",
		}, s.lease),
		op.Define(op.Spec{
			ID: "renew_outbox_event", Route: route + "outbox/renew",
			Needs: authz.CanonicalDispatch, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Extend the lease on an event.",
		}, s.renew),
		op.Define(op.Spec{
			ID: "ack_outbox_event", Route: route + "outbox/ack",
			Needs: authz.CanonicalDispatch, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Mark a leased event as delivered, which lets the next of its key go.",
		}, s.ack),
		op.Define(op.Spec{
			ID: "nack_outbox_event", Route: route + "outbox/nack",
			Needs: authz.CanonicalDispatch, Effect: op.Idempotent, MCP: op.OptInTool,
			Summary: "Give a leased event back, to be tried after a delay. After its last attempt it is dead.",
		}, s.nack),
		op.Define(op.Spec{
			ID: "replay_outbox_event", Route: route + "outbox/replay",
			Needs: authz.CanonicalDispatch, Or: []authz.Capability{authz.CanonicalAdmin}, Effect: op.Keyed, MCP: op.OptInTool,
			Summary: "Make a dead or delivered event pending again, with all its attempts.",
		}, s.replay),
		op.Define(op.Spec{
			ID: "query_outbox_events", Route: route + "outbox/query",
			Needs: authz.CanonicalRead, Or: []authz.Capability{authz.CanonicalDispatch, authz.CanonicalAdmin}, Effect: op.Read, MCP: op.OptInTool,
			Summary: "List outbox events, oldest first.",
		}, s.queryOutbox),
		op.Define(op.Spec{
			ID: "export_canonical", Route: route + "export", Download: op.JSONLines,
			Needs: authz.CanonicalAdmin, Effect: op.Read, Traced: true,
			Summary: "Stream one consistent snapshot of a namespace's canonical store, which ends with its SHA-256.",
		}, s.export),
		op.Define(op.Spec{
			ID: "restore_canonical", Route: route + "restore", Upload: op.JSONLines,
			Needs: authz.CanonicalAdmin, Effect: op.Keyed,
			Summary:     "Load an export, all or nothing, into a namespace whose canonical store is empty.",
			Description: "Events that were leased come back pending.",
		}, s.restore),
	)
}
