package canonical

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/postgres"
)

const pollInterval = 200 * time.Millisecond

type topic struct{ tenant, namespace, name string }

// awaitDue waits until a topic may have an event to lease. Consumers that wait share their queries.
func (s *Service) awaitDue(ctx context.Context, t topic, giveUp <-chan time.Time) (due bool, err error) {
	for !due && err == nil {
		select {
		case <-op.NextTick(pollInterval):
		case <-giveUp:
			return false, nil
		case <-s.draining:
			return false, nil
		case <-ctx.Done():
			return false, nil
		}
		due, err = s.due.Do(ctx, t)
	}
	return due, err
}

// areDue says of each topic whether it has an event that is ready, or a lease that has run out.
func (s *Service) areDue(ctx context.Context, topics []topic) ([]bool, error) {
	var tenants, namespaces, names []string
	for _, t := range topics {
		tenants, namespaces, names = append(tenants, t.tenant), append(namespaces, t.namespace), append(names, t.name)
	}
	due := make([]bool, len(topics))
	return due, postgres.EachByIndex(ctx, s.db, func(row pgx.Row) error {
		var n int
		err := row.Scan(&n)
		if err == nil {
			due[n-1] = true
		}
		return err
	}, `
		SELECT n FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY t(of_tenant, of_namespace, name, n), LATERAL (
			SELECT FROM canonical_outbox
			WHERE topic = name AND tenant = of_tenant AND namespace = of_namespace AND state = 'pending' AND head AND due_at <= now()
			UNION ALL SELECT FROM canonical_outbox
			WHERE topic = name AND tenant = of_tenant AND namespace = of_namespace AND state = 'leased' AND due_at <= now()
			LIMIT 1) e`, tenants, namespaces, names)
}
