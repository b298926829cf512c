package relevance

import (
	"maps"
	"math"
	"slices"
)

// metrics are those of one ranking, or their mean over several.
type metrics struct {
	NDCG   float64 `json:"ndcg"`
	Recall float64 `json:"recall"`
	MRR    float64 `json:"mrr"`
}

// measure scores the first k of a ranking as trec_eval does: the gain is the grade,
// and a grade above 0 is relevant. One must be.
func measure(ranking []string, grades map[string]int, k int) (m metrics) {
	discount := func(i int) float64 { return math.Log2(float64(i + 2)) }
	relevant := slices.DeleteFunc(slices.Sorted(maps.Values(grades)), func(grade int) bool { return grade <= 0 })
	slices.Reverse(relevant)
	var gained, ideal, found float64
	for i, grade := range relevant[:min(k, len(relevant))] {
		ideal += float64(grade) / discount(i)
	}
	for i, id := range ranking[:min(k, len(ranking))] {
		if grade := grades[id]; grade > 0 {
			gained, found, m.MRR = gained+float64(grade)/discount(i), found+1, max(m.MRR, 1/float64(i+1))
		}
	}
	m.NDCG, m.Recall = gained/ideal, found/float64(len(relevant))
	return m
}
