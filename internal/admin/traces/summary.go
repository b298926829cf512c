package traces

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/op"
)

// TraceSummary adds up the traces that a filter picks.
type TraceSummary struct {
	Count      int64              `json:"count"`
	Errors     int64              `json:"errors" doc:"Those whose outcome is not ok."`
	Operations []OperationSummary `json:"operations" doc:"By name."`
}

// OperationSummary adds up the traces of one operation.
type OperationSummary struct {
	Operation string           `json:"operation"`
	Count     int64            `json:"count"`
	Errors    int64            `json:"errors"`
	Outcomes  map[string]int64 `json:"outcomes"`
	P50MS     float64          `json:"p50_ms"`
	P95MS     float64          `json:"p95_ms"`
	P99MS     float64          `json:"p99_ms"`
	MaxMS     float64          `json:"max_ms"`
}

func (s *Service) summarize(ctx context.Context, c *op.Call, filter Filter) (sum TraceSummary, err error) {
	where, args := filter.where(c)
	rows := s.query(ctx, `
		SELECT operation, count, outcomes, ms[1], ms[2], ms[3], ms[4]
		FROM (
			SELECT operation, count(*), percentile_disc('{0.5, 0.95, 0.99, 1}'::float8[]) WITHIN GROUP (ORDER BY duration_ms) AS ms
			FROM traces WHERE `+where+` GROUP BY operation) durations
		JOIN (
			SELECT operation, json_object_agg(outcome, count) AS outcomes
			FROM (SELECT operation, outcome, count(*) FROM traces WHERE `+where+` GROUP BY operation, outcome) counts GROUP BY operation) outcomes
		USING (operation) ORDER BY operation`, args)
	sum.Operations, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (o OperationSummary, err error) {
		err = row.Scan(&o.Operation, &o.Count, &o.Outcomes, &o.P50MS, &o.P95MS, &o.P99MS, &o.MaxMS)
		o.Errors = o.Count - o.Outcomes["ok"]
		sum.Count, sum.Errors = sum.Count+o.Count, sum.Errors+o.Errors
		return o, err
	})
	return sum, err
}
