package maintenance

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/admin/traces"
	"github.com/tenure/tenure/internal/op"
)

// The kinds of things that are pruned.
const (
	kindRuns    = "runs"
	kindTraces  = "traces"
	kindEvents  = "events"
	kindUploads = "uploads"
)

type pruneInput struct {
	DryRun
	OlderThanSeconds *float64 `json:"older_than_seconds,omitzero" minimum:"0" maximum:"3200000000" doc:"Since the run ended, the call ended, the event was delivered or the upload began. If omitted, the server's retention of each kind."`
	Kinds            []string `json:"kinds,omitzero" enum:"runs,traces,events,uploads" minItems:"1" maxItems:"4" doc:"All if omitted."`
}

// PruneReport counts what was deleted, or in a dry run what would be.
type PruneReport struct {
	DryRun      bool                 `json:"dry_run"`
	Before      map[string]time.Time `json:"before" doc:"For each kind that was pruned, the time from which things are kept."`
	Runs        int64                `json:"runs"`
	Checkpoints int64                `json:"checkpoints"`
	Artifacts   int64                `json:"artifacts"`
	Traces      int64                `json:"traces"`
	Events      int64                `json:"events"`
	Uploads     int64                `json:"uploads"`
}

// scope is the namespaces of a tenant, the first of which is the call's. The zero scope is everything.
type scope struct {
	tenant     string
	namespaces []string
}

func (s *Service) prune(ctx context.Context, c *op.Call, in pruneInput) (PruneReport, error) {
	ages := s.Retention.ages()
	ages[kindUploads] = 0
	for _, kind := range []string{kindRuns, kindTraces, kindEvents, kindUploads} {
		if in.OlderThanSeconds != nil {
			ages[kind] = time.Duration(*in.OlderThanSeconds * float64(time.Second))
		}
		if in.Kinds != nil && !slices.Contains(in.Kinds, kind) {
			delete(ages, kind)
		}
	}
	return s.pruneOlder(ctx, scope{c.Tenant, traces.Namespaces(c, authz.Maintenance)}, ages, in.dry())
}

// prunable selects ended runs that nothing depends on. A run is kept if its parent is open and may still read its outcome, if it is
// an experiment's evidence, if it has a command that Temporal has not received, or if it has an open child.
const prunable = `
	ended_at < @before AND created_at < @before AND handler <> 'tenure.experiment'
	AND NOT EXISTS (SELECT FROM run_commands WHERE run_id = t.id)
	AND NOT EXISTS (SELECT FROM runs WHERE parent_id = t.id AND ended_at IS NULL)
	AND (parent_id IS NULL OR NOT EXISTS (
		WITH RECURSIVE above AS (
			SELECT parent_id, handler, ended_at FROM runs WHERE id = t.parent_id
			UNION ALL SELECT r.parent_id, r.handler, r.ended_at FROM above JOIN runs r ON r.id = above.parent_id)
		SELECT FROM above WHERE ended_at IS NULL OR handler = 'tenure.experiment'))`

func (s *Service) pruneOlder(ctx context.Context, in scope, ages map[string]time.Duration, dry bool) (PruneReport, error) {
	report, db := PruneReport{DryRun: dry, Before: map[string]time.Time{}}, s.DB
	var now time.Time
	if err := db.QueryRow(ctx, `SELECT now()`).Scan(&now); err != nil {
		return report, err
	}
	within := `true`
	if in.tenant != "" {
		within = `tenant = @tenant AND namespace = ANY (@namespaces)`
	}
	for kind, age := range ages {
		before := now.Add(-age)
		report.Before[kind] = before
		args := pgx.NamedArgs{"tenant": in.tenant, "namespaces": in.namespaces, "before": before, "first_kept": traces.FirstID(before)}
		var err error
		switch kind {
		case kindRuns:
			err = sweep{table: "runs", where: within + ` AND ` + prunable, args: args, extraCounts: `,
				coalesce(sum((SELECT count(*) FROM run_checkpoints WHERE run_id = gone.id)), 0),
				coalesce(sum((SELECT count(*) FROM run_artifacts WHERE run_id = gone.id)), 0)`,
			}.run(ctx, db, dry, &report.Runs, &report.Checkpoints, &report.Artifacts)
		case kindTraces:
			_ = s.Traces.Flush(ctx) // So that a dry run counts what a real one would find.
			err = sweep{table: "traces", where: within + ` AND id < @first_kept`, args: args}.run(ctx, db, dry, &report.Traces)
		case kindEvents:
			err = sweep{table: "canonical_outbox", where: within + ` AND state = 'delivered' AND due_at < @before`, args: args}.run(ctx, db, dry, &report.Events)
		case kindUploads:
			report.Uploads, err = s.Blobs.SweepUploads(ctx, in.tenant, in.namespaces[0], before, dry)
		}
		if err != nil {
			return report, err
		}
	}
	return report, nil
}
