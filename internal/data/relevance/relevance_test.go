package relevance_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

func figures(run Response, path string) string {
	var m struct{ NDCG, Recall, MRR float64 }
	run.Decode("result.settings."+path, &m)
	return fmt.Sprintf("%.4f %.4f %.4f", m.NDCG, m.Recall, m.MRR)
}

func TestAnEvaluationScoresEachQueryAndTheirMean(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	c := s.Collection("notes", Object{"dimensions": 2})
	c.Write(Object{"id": "a", "text": "pear", "vector": []int{0, 1}}, Object{"id": "b", "text": "pear fig", "vector": []int{1, 1}},
		Object{"id": "c", "text": "pear fig plum", "vector": []int{1, 0}}, Object{"id": "d", "text": "pear fig plum lime"})
	c.Client = s.As("acme", "reader", "records_read")
	run := c.Finish("evaluate", `{"k": 3, "settings": [{"mode": "lexical"}, {"name": "near", "mode": "vector"}], "queries": [
		{"id": "graded", "query": "pear", "vector": [1, 0], "judgements": {"a": 0, "b": 1, "c": 2, "d": 1, "gone": 1}},
		{"id": "missed", "query": "quince", "vector": [0, 1], "judgements": {"a": 1}}]}`)
	// The ideal is 2 + 1/log2(3) + 1/2 = 3.1309. Words rank a b c, for 1/log2(3) + 2/2; vectors c b a, for 2 + 1/log2(3).
	Equal(t, []string{figures(run, "0.queries.0"), figures(run, "0.queries.1"), figures(run, "0")},
		[]string{"0.5209 0.5000 0.5000", "0.0000 0.0000 0.0000", "0.2605 0.2500 0.2500"})
	Equal(t, []string{figures(run, "1.queries.0"), figures(run, "1")}, []string{"0.8403 0.5000 1.0000", "0.9202 0.7500 1.0000"})
	Equal(t, append(run.Each("result.settings", "name"), run.Raw("result.unknown_ids")), []string{"lexical", "near", "1"})

	const query = `{"id": "q", "query": "pear", "judgements": {"a": 1}}`
	for body, says := range map[string]string{
		`[{"id": "q", "query": "pear", "judgements": {"a": 0}}]`: "queries[0].judgements: has no grade above 0",
		`[` + query + `,` + query + `]`:                          "queries[1].id",
		`[` + query + `], "settings": [{"mode": "vector"}]`:      "queries[0].vector: is required",
		`[` + query + `], "settings": [{}, {"filter": {}}]`:      "settings[1].filter",
	} {
		c.Post("evaluate", `{"queries": `+body+`}`).Refused(400, "invalid_request", says)
	}
}

func TestADocumentCountsOnceHoweverManyOfItsChunksAreFound(t *testing.T) {
	t.Parallel()
	c := NewWorking(t).Collection("notes", nil)
	c.Finish("ingest-text", Object{"document_id": "long", "text": strings.Repeat("pear ", 200), "chunk_size": 20})
	c.Finish("ingest-text", Object{"document_id": "short", "text": "pear and fig"})
	var queries []Object
	for i := range 30 {
		queries = append(queries, Object{"id": fmt.Sprint(i), "query": "pear", "judgements": Object{"short": 1}})
	}
	run := c.Finish("evaluate", Object{"k": 2, "queries": queries})
	Equal(t, []string{figures(run, "0"), run.Text("result.settings.0.queries.29.id"), run.Raw("result.unknown_ids")}, []string{"0.6309 1.0000 0.5000", "29", "0"})
	run = c.Finish("evaluate", Object{"k": 2, "queries": queries, "judged": "records"})
	Equal(t, []string{figures(run, "0"), run.Raw("result.unknown_ids")}, []string{"0.0000 0.0000 0.0000", "1"})
}
