package compare

// Usage is the mean cost, latency or tokens of an answer in each arm, over the measured pairs that know it.
type Usage struct {
	Old      *float64 `json:"old"`
	New      *float64 `json:"new"`
	OldCases int      `json:"old_cases"`
	NewCases int      `json:"new_cases"`
}

// usage is nil if no row knows the measure.
func usage(pairs []Pair, measure func(*Row) *float64) *Usage {
	var olds, news []float64
	for i := range pairs {
		p := &pairs[i]
		if !p.measured() {
			continue
		}
		if v := p.Old.Mean(measure); v != nil {
			olds = append(olds, *v)
		}
		if v := p.New.Mean(measure); v != nil {
			news = append(news, *v)
		}
	}
	if olds == nil && news == nil {
		return nil
	}
	u := &Usage{OldCases: len(olds), NewCases: len(news)}
	if olds != nil {
		u.Old = new(mean(olds))
	}
	if news != nil {
		u.New = new(mean(news))
	}
	return u
}
