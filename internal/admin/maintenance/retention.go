package maintenance

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/data/canonical"
	"github.com/tenure/tenure/internal/data/objects"
	"github.com/tenure/tenure/internal/data/records"
)

// Retention sets what is pruned automatically, in every tenant. An age of zero keeps data forever.
type Retention struct {
	Runs, Traces, Events time.Duration
	// Interval is the time between passes. Zero turns retention off.
	Interval time.Duration
}

// DefaultRetention keeps every run, as a run's result is its user's data.
func DefaultRetention() Retention {
	const month = 30 * 24 * time.Hour
	return Retention{Traces: month, Events: month, Interval: time.Hour}
}

func (r Retention) ages() map[string]time.Duration {
	ages := map[string]time.Duration{kindRuns: r.Runs, kindTraces: r.Traces, kindEvents: r.Events}
	maps.DeleteFunc(ages, func(_ string, age time.Duration) bool { return age <= 0 })
	return ages
}

// String says what is kept, for the operator.
func (r Retention) String() string {
	kept := func(age time.Duration) string {
		switch {
		case age <= 0 || r.Interval <= 0:
			return "for ever"
		case age%(24*time.Hour) == 0:
			return fmt.Sprintf("for %dd", age/(24*time.Hour))
		}
		return "for " + age.String()
	}
	return fmt.Sprintf("ended runs %s, traces %s, delivered events %s", kept(r.Runs), kept(r.Traces), kept(r.Events))
}

// Retained is what one pass of retention deleted.
type Retained struct {
	PruneReport
	IdempotencyKeys int64 `json:"idempotency_keys"`
}

// orphans select the idempotency receipts whose resource has been deleted. A receipt with
// any other kind of owner, such as a revision or an API key, is kept.
var orphans = []string{
	`owner IS NULL`,
	`starts_with(owner, 'run_') AND NOT EXISTS (SELECT FROM runs WHERE id = owner)`,
	prefixed(canonical.EventsOwner, "canonical_outbox", "transaction_id"),
	prefixed(objects.BlobOwner, "objects", "blob"),
	prefixed(records.CollectionOwner, "collections", "id"),
}

func prefixed(prefix, table, column string) string {
	return fmt.Sprintf(`starts_with(owner, '%s') AND NOT EXISTS (SELECT FROM %s WHERE '%[1]s' || %[3]s = owner)`, prefix, table, column)
}

// Retain is one pass of retention. Uploads are left to the workers' own sweep.
func (s *Service) Retain(ctx context.Context) (r Retained, err error) {
	r.PruneReport, err = s.pruneOlder(ctx, scope{}, s.Retention.ages(), false)
	for _, orphaned := range orphans {
		if err == nil {
			err = sweep{
				table: "idempotency_receipts", where: `created_at < now() - interval '24 hours'`, searchOnly: ` AND ` + orphaned, args: pgx.NamedArgs{},
			}.run(ctx, s.DB, false, &r.IdempotencyKeys)
		}
	}
	if r.Runs+r.Traces+r.Events+r.IdempotencyKeys > 0 {
		s.Log.Info("retention deleted what was old", "runs", r.Runs, "traces", r.Traces, "events", r.Events, "idempotency_keys", r.IdempotencyKeys)
	}
	return r, err
}
