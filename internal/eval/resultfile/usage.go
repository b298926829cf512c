package resultfile

import (
	"cmp"
	"errors"
	"math"
)

var usageFields = []string{fieldCost, fieldLatency, fieldSeconds, fieldTokens}

// readUsage reads cost, latency and tokens. Those of a cached answer stay unknown.
func (r *armReader) readUsage(t *table, s *side, mark notation, keys map[string]string) error {
	columns := map[string][]*float64{}
	for _, field := range usageFields {
		key := keys[field]
		if key == "" {
			continue
		}
		values, err := t.amounts(mark, key, field, keys[fieldCached])
		switch {
		case err == nil:
			columns[field] = values
		case r.columns[field] != "" || (r.stated != nil && (key == fold(cost) || key == fold(latency))):
			return err
		default: // Nobody asked for this column, and the verdict does not need it.
			r.note("A column was left out: %v.", err)
		}
	}
	if key := t.first("latency", "duration"); key != "" && t.format == "" && keys[fieldLatency]+keys[fieldSeconds] == "" && r.stated[latency] == "" {
		r.note("The unit of %[1]q is not known: read it with --column latency_ms=%[1]s or --column latency_s=%[1]s.", t.columns[key])
	}
	for i := range s.Rows {
		of := func(field string) *float64 {
			if columns[field] == nil {
				return nil
			}
			return columns[field][i]
		}
		row := &s.Rows[i]
		row.Cost, row.Latency, row.Tokens = of(fieldCost), of(fieldLatency), of(fieldTokens)
		if seconds := of(fieldSeconds); seconds != nil && row.Latency == nil {
			row.Latency = new(math.Round(*seconds*1e9) / 1e6)
		}
	}
	return nil
}

// maxAmount keeps a sum over all rows finite.
const maxAmount = 1e290

func (t *table) amounts(mark notation, key, field, cachedKey string) ([]*float64, error) {
	if err := t.use(key, field); err != nil {
		return nil, err
	}
	values := make([]*float64, len(t.rows))
	for i, r := range t.rows {
		if isYes(r.cells[cachedKey]) {
			continue
		}
		v, err := t.number(mark, r.cells[key])
		if err = cmp.Or(err, checkAmount(v)); err != nil {
			return nil, t.fault(r, key, "%v", err)
		}
		values[i] = v
	}
	return values, nil
}

func checkAmount(v *float64) error {
	switch {
	case v != nil && *v < 0:
		return errors.New("is negative")
	case v != nil && *v > maxAmount:
		return errors.New("is too large")
	}
	return nil
}
