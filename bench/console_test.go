package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// mixed holds that many runs of ten handlers. A tenth each have failed, are queued, and ask one of four assignees. Each has one of ten tags.
func mixed(b *testing.B, count int) *Stack {
	s, _ := stocked(b, count)
	for i := range 10 {
		s.Do(fmt.Sprint("PUT /v1/handlers/h", i), Object{}).Want(200)
	}
	execute(s, `
		UPDATE runs SET handler = 'h' || n / 10 % 10, tags = ARRAY['t' || n % 10], run_key = 'k' || n,
			status = CASE n % 10 WHEN 0 THEN 'failed' WHEN 1 THEN 'queued' WHEN 2 THEN 'waiting' ELSE 'succeeded' END,
			ended_at = CASE WHEN n % 10 NOT IN (1, 2) THEN ended_at END,
			waits = CASE n % 10 WHEN 2 THEN json_build_array(json_build_object('key', 'q', 'question', json_build_object('message', 'Go on?',
				'assignee', 'a' || n / 10 % 4, 'schema', '{"type": "object", "properties": {"ok": {"type": "boolean"}}}'::json))) ELSE '[]' END
		FROM (SELECT id AS numbered, row_number() OVER (ORDER BY created_at) AS n FROM runs) r WHERE id = numbered`)
	execute(s, `VACUUM ANALYZE`)
	return s
}

// The baseline holds 1,000 runs.
func BenchmarkConsoleLists(b *testing.B) {
	few, many := mixed(b, 1000), mixed(b, 100_000)
	for _, page := range []string{
		"", "?status=failed", "?handler=h3", "?tag=t3", "?tag=none", "?key=k7", "/questions", "/questions?assignee=a1", "/handlers", "/ledger",
	} {
		b.Run("ui"+page, func(b *testing.B) {
			growth(b, answered(few.Client, 200, "GET /ui"+page, nil), answered(many.Client, 200, "GET /ui"+page, nil))
		})
	}
}

// It times Chromium from the request to the page's load event. The baseline has 50 steps.
func BenchmarkConsoleOpensALongRun(b *testing.B) {
	s := NewWorking(b)
	s.Do("PUT /v1/handlers/crawl", Object{"lease_seconds": 3600}).Want(200)
	page := NewPage(b, s.URL+"/ui", Object{"extraHTTPHeaders": Object{"Authorization": "Bearer " + s.Key}})
	figures := map[string]float64{}
	for _, steps := range []int{50, 5000} {
		id, l := s.Start("crawl", nil), s.LeaseWithJournal("crawl")
		for i := range steps {
			l.Call("journal", Object{"after": i + 2, "records": []Object{{"kind": "step", "key": fmt.Sprint("page-", i), "value": i}}}).Want(200)
		}
		s.Finish(l.Response)
		var times []float64
		for range 9 {
			began := time.Now()
			page.Call("goto", s.URL+"/ui/runs/"+id)
			times = append(times, time.Since(began).Seconds()*1000)
		}
		Contains(b, page.Call("textContent", "#timeline").Text(""), fmt.Sprint("page-", steps-1))
		figures[fmt.Sprintf("ms-at-%d", steps)] = slices.Sorted(slices.Values(times))[len(times)/2]
	}
	report(b, figures)
}
