package compare

import (
	"cmp"
	"slices"
)

// Arm is the results of one prompt, model or agent.
type Arm struct {
	Name string
	// Metric names the score in its file.
	Metric string
	Rows   []Row
	// Numbered says that the file numbers its epochs, so every case should have them all.
	Numbered bool
}

// Row is one answer to a case. Rows with the same ID are its epochs. A nil number is unknown.
type Row struct {
	ID, Slice                    string
	Score, Cost, Latency, Tokens *float64
	Input, Output, Error         string
	// Cached says that cost and latency are unknown because the answer came from a cache.
	Cached bool
}

func (r *Row) measured() bool { return r.Score != nil && *r.Score >= 0 && *r.Score <= 1 }

// Case is what one arm has for one case.
type Case struct {
	// Rows has those with a score first, from the lowest score up.
	Rows []*Row
	// Measured counts the epochs that have a score, of the Epochs that there should be.
	Measured, Epochs int
	// Score is the mean of the measured epochs.
	Score float64
}

// Pair is both arms' results for a case. An arm that lacks the case has no rows.
type Pair struct {
	ID       string
	Old, New Case
}

// Gain is the new score minus the old one, over the measured epochs.
func (p *Pair) Gain() float64 { return difference(p.New.Score, p.Old.Score) }

func (p *Pair) measured() bool { return p.Old.Measured > 0 && p.New.Measured > 0 }

// difference keeps the rounding of an average from turning a tie into a win or a loss.
func difference(a, b float64) float64 {
	if d := a - b; d > 1e-12 || d < -1e-12 {
		return d
	}
	return 0
}

// missing is the share of the epochs that have no score.
func (c *Case) missing() float64 { return 1 - float64(c.Measured)/float64(c.Epochs) }

// filled is the mean score if each missing epoch scored fill.
func (c *Case) filled(fill float64) float64 { return c.Score + c.missing()*(fill-c.Score) }

// Mean averages a measure over the rows that know it, and is nil if none does.
func (c *Case) Mean(measure func(*Row) *float64) *float64 {
	var known []float64
	for _, r := range c.Rows {
		if v := measure(r); v != nil {
			known = append(known, *v)
		}
	}
	if known == nil {
		return nil
	}
	slices.Sort(known)
	return new(mean(known))
}

// Join pairs the cases of two arms, in the order of their ids.
func Join(old, candidate *Arm) []Pair {
	olds, oldEpochs := old.cases()
	news, newEpochs := candidate.cases()
	pairs := make([]Pair, 0, len(olds))
	for len(olds)+len(news) > 0 {
		var p Pair
		if len(olds) > 0 && (len(news) == 0 || olds[0].Rows[0].ID <= news[0].Rows[0].ID) {
			p.ID, p.Old, olds = olds[0].Rows[0].ID, olds[0], olds[1:]
		}
		if len(news) > 0 && (p.Old.Rows == nil || news[0].Rows[0].ID == p.ID) {
			p.ID, p.New, news = news[0].Rows[0].ID, news[0], news[1:]
		}
		p.Old.Epochs = expectedEpochs(old.Numbered, len(p.Old.Rows), oldEpochs, len(p.New.Rows), newEpochs)
		p.New.Epochs = expectedEpochs(candidate.Numbered, len(p.New.Rows), newEpochs, len(p.Old.Rows), oldEpochs)
		pairs = append(pairs, p)
	}
	return pairs
}

// expectedEpochs is how many rows a case should have, so that an epoch which was dropped from a file counts as missing.
// The arguments are the case's rows and the most of any case, in this arm and in the other.
func expectedEpochs(numbered bool, rows, most, otherRows, otherMost int) int {
	switch {
	case rows == otherRows && otherRows < otherMost: // Both arms ran this case less often.
		return rows
	case numbered:
		return most
	}
	return max(rows, min(most, otherRows), 1)
}

// cases groups the rows by id, in an order that does not depend on the file's. It also returns the most rows of a case.
func (a *Arm) cases() (cases []Case, most int) {
	rows := make([]*Row, len(a.Rows))
	for i := range rows {
		rows[i] = &a.Rows[i]
	}
	rank := func(r *Row) float64 {
		if r.measured() {
			return *r.Score
		}
		return 2
	}
	slices.SortFunc(rows, func(a, b *Row) int {
		if order := cmp.Compare(a.ID, b.ID); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Output, b.Output), cmp.Compare(a.Error, b.Error), cmp.Compare(a.Input, b.Input))
	})
	cases = make([]Case, 0, len(rows))
	for len(rows) > 0 {
		var c Case
		end := 0
		for ; end < len(rows) && rows[end].ID == rows[0].ID; end++ {
			if rows[end].measured() {
				c.Score, c.Measured = c.Score+*rows[end].Score, c.Measured+1
			}
		}
		c.Score /= float64(max(c.Measured, 1))
		c.Rows, rows = rows[:end], rows[end:]
		cases, most = append(cases, c), max(most, end)
	}
	return cases, most
}
