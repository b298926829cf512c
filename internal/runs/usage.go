package runs

import (
	"math"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/tenure/tenure/internal/platform/problem"
)

const (
	// maxUsageNames bounds the names in a run's usage, its descendants' included.
	maxUsageNames     = 100
	maxUsageNameBytes = 64
	maxUsageAmount    = 1e15
)

func checkUsage(location string, usage map[string]float64) error {
	if len(usage) > maxUsageNames {
		return problem.Invalid(location, "has %d names, and the limit is %d", len(usage), maxUsageNames)
	}
	for name, amount := range usage {
		if name == "" || name != problem.Clean(name, maxUsageNameBytes) {
			return problem.Invalid(location, "has the name %.100q, and a name is 1 to %d bytes of text", name, maxUsageNameBytes)
		}
		if math.Abs(amount) > maxUsageAmount {
			return problem.Invalid(location+"."+name, "must be between -%[1]g and %[1]g", maxUsageAmount)
		}
	}
	return nil
}

// spending is the usage that one transaction adds, as columns. Amounts are summed as decimals, so 0.1 and 0.2 make 0.3.
type spending struct{ runs, steps, names, amounts, roots []string }

func (s *spending) add(runID, rootID, step string, usage map[string]float64) {
	for name, amount := range usage {
		s.runs, s.steps, s.names = append(s.runs, runID), append(s.steps, step), append(s.names, name)
		s.amounts = append(s.amounts, strconv.FormatFloat(amount, 'g', -1, 64))
	}
	s.roots = append(s.roots, rootID)
}

func (s *spending) queueWrites(batch *pgx.Batch) {
	if len(s.runs) == 0 {
		return
	}
	batch.Queue(addUsageSQL, s.runs, s.steps, s.names, s.amounts)
	batch.Queue(`SELECT EXISTS (SELECT FROM run_usage WHERE run_id = ANY($1) AND step = '' GROUP BY run_id HAVING count(*) > $2)`, s.roots, maxUsageNames).
		QueryRow(func(row pgx.Row) error {
			var over bool
			if err := row.Scan(&over); err != nil || !over {
				return err
			}
			return problem.Invalid("usage", "would give the run more than %d names, counting its children's", maxUsageNames)
		})
}
