package maintenance_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

func TestMain(m *testing.M) { Main(m) }

// prune returns the counts that are not zero.
func prune(c Client, namespace string, body any) string {
	c.T.Helper()
	report := c.Do("POST /v1/maintenance/prune?namespace="+namespace, body).Want(200)
	var counts []string
	for _, kind := range []string{"runs", "checkpoints", "artifacts", "traces", "events", "uploads"} {
		if report.Raw(kind) != "0" {
			counts = append(counts, report.Raw(kind)+" "+kind)
		}
	}
	return strings.Join(counts, ", ")
}

func allOf(kinds ...string) Object {
	return Object{"older_than_seconds": 0, "dry_run": false, "kinds": kinds}
}

// exec runs SQL that makes rows look older.
func exec(s *Stack, sql string, args ...any) {
	s.T.Helper()
	_, err := s.DB.Exec(s.T.Context(), sql, args...)
	Check(s.T, err)
}

func count(s *Stack, from string) (n int) {
	s.T.Helper()
	Check(s.T, s.DB.QueryRow(s.T.Context(), `SELECT count(*) FROM `+from).Scan(&n))
	return n
}

func backdateRuns(s *Stack, by string, ids ...string) {
	Eventually(s.T, "Temporal has been told everything", func() bool { return count(s, "run_commands") == 0 })
	exec(s, `UPDATE runs SET created_at = created_at - $1::interval, ended_at = ended_at - $1::interval WHERE id = ANY ($2)`, by, ids)
}

// publish adds events to a topic of their own, and ends the lease on each with a route, if one is given.
func publish(c Client, namespace, topic string, n int, end string, headers ...string) {
	c.T.Helper()
	call := func(path string, body any, headers ...string) Response {
		return c.Do("POST /v1/canonical/"+path+"?namespace="+namespace, body, headers...).Want(200)
	}
	var events []Object
	for key := range n {
		events = append(events, Object{"topic": topic, "key": fmt.Sprint(key), "payload": 0, "max_attempts": 1})
	}
	if call("transactions", Object{"outbox": events}, headers...); end == "" {
		return
	}
	lease := call("outbox/lease", Object{"topic": topic})
	for _, id := range lease.Each("items", "id") {
		call("outbox/"+end, Object{"id": id, "lease_token": lease.Text("items.0.lease_token")})
	}
}

func storedFiles(s *Stack) (n int) {
	Check(s.T, filepath.WalkDir(strings.TrimPrefix(s.Settings.ObjectsURL, "file://"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			n++
		}
		return err
	}))
	return n
}

func TestDryRunCountsExactlyWhatPruningDeletes(t *testing.T) {
	t.Parallel()
	s := New(t, WithTemporal(t))
	stopWorker := s.Worker()
	s.Serve(tenure.NewHandler("report", tenure.Options{}, func(ctx *tenure.Context, steps int) (any, error) {
		for i := range steps {
			if _, err := tenure.Step(ctx, fmt.Sprint(i), func(context.Context) (int, error) { return i, nil }); err != nil {
				return nil, err
			}
		}
		return tenure.SaveArtifact(ctx, "report.txt", "text/plain", strings.NewReader("done"))
	}))
	old := []string{s.Start("report", 2), s.Start("report", 3), s.Start("echo", 1)}
	recent, elsewhere := s.Start("report", 1), s.Do("POST /v1/runs?namespace=other", Object{"handler": "echo"}).Want(202).Text("id")
	rival := s.As("rival", "admin", "*")
	rivals := rival.Start("echo", 1)
	for _, id := range append(old, recent, elsewhere) {
		s.Ended(id, "succeeded")
	}
	rival.Ended(rivals, "succeeded")
	backdateRuns(s, "2 days", append(old, elsewhere, rivals)...)
	stopWorker() // It would sweep the upload by itself.

	for topic, end := range map[string]string{"delivered": "ack", "dead": "nack", "leased": "renew", "pending": ""} {
		publish(s.Client, "default", topic, 2, end)
	}
	publish(s.Client, "other", "delivered", 1, "ack")
	publish(rival, "default", "delivered", 1, "ack")
	for _, c := range []Client{s.Client, rival} {
		c.Do("PUT /v1/buckets/b/object?key=k&sha256="+strings.Repeat("0", 64), "refused").Want(400)
	}
	exec(s, `UPDATE canonical_outbox SET due_at = due_at - interval '2 days' WHERE state <> 'leased'`)
	exec(s, `UPDATE loose_blobs SET created_at = created_at - interval '2 days'`)
	publish(s.Client, "default", "delivered", 1, "ack")
	// More than one batch, from 1970.
	exec(s, `INSERT INTO traces (id, started_at, duration_ms, status, tenant, namespace, operation, surface, subject, credential, outcome)
		SELECT lpad(to_hex(n), 32, '0')::uuid, now(), 1, 200, tenant, namespace, 'old', 'rest', 's', 'c', 'ok'
		FROM generate_series(1, 2500) n, unnest('{acme,rival}'::text[]) tenant, coalesce(('{"",other}'::text[])[n], 'default') namespace`)

	day := Object{"older_than_seconds": 86400}
	const want = "3 runs, 5 checkpoints, 2 artifacts, 2499 traces, 2 events, 1 uploads"
	Equal(t, prune(s.Client, "default", day), want)
	Equal(t, prune(s.Client, "default", day), want)
	Equal(t, prune(s.Client, "default", nil), "2499 traces, 1 uploads")
	Equal(t, prune(s.As("acme", "janitor", "maintenance:default"), "default", Object{"kinds": []string{"traces"}}), "2498 traces")
	s.As("acme", "janitor", "maintenance:other").Do("POST /v1/maintenance/prune", nil).Refused(403, "forbidden", "maintenance")
	s.Do("POST /v1/maintenance/prune", Object{"kinds": []string{"ledger"}}).Refused(400, "invalid_request", "kinds[0]")
	Equal(t, storedFiles(s), 5)

	day["dry_run"] = false
	Equal(t, prune(s.Client, "default", day), want)
	Equal(t, prune(s.Client, "default", day), "")
	s.Do("GET /v1/runs/"+old[0], nil).Want(404)
	Equal(t, []int{count(s, "runs"), count(s, "run_checkpoints"), count(s, "run_artifacts"), count(s, "canonical_outbox"), count(s, "traces WHERE operation = 'old'")},
		[]int{3, 1, 1, 9, 2501})
	Equal(t, storedFiles(s), 4)

	// The artifacts' bytes wait for downloads to finish.
	exec(s, `UPDATE loose_blobs SET sweep_after = now()`)
	s.Worker()
	Eventually(t, "only the recent run's artifact is stored", func() bool { return storedFiles(s) == 1 })
}

func TestPruningSparesOpenRunsEvidenceAndTheLedger(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(
		tenure.NewHandler("agent", tenure.Options{}, func(ctx *tenure.Context, _ Object) (Object, error) {
			return tenure.Child[Object](ctx, "score", "echo", Object{"utility": 1, "cost_units": 1, "latency_ms": 1})
		}),
		tenure.NewHandler("parent", tenure.Options{}, func(ctx *tenure.Context, _ any) (any, error) {
			if _, err := tenure.Child[any](ctx, "child", "agent", Object{}); err != nil {
				return nil, err
			}
			return tenure.WaitForEvent[any](ctx, "go", "go")
		}),
	)
	const ledger = "POST /v1/ledger/"
	s.Do(ledger+"policies", Object{
		"id": "p", "algorithm": "fixed_budget_hoeffding_v1", "evaluator_id": "admin", "evaluation_contract": "score", "qualification_trials": 40,
		"confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0, "max_cost_units": 10, "max_latency_ms": 600_000, "max_failure_streak": 3,
	}).Want(200)
	s.Do(ledger+"contexts", Object{"id": "c", "task": "triage", "baseline_revision": "v1", "evaluation_contract": "score"}).Want(200)
	s.Do(ledger+"procedures", Object{"id": "p", "policy_id": "p", "context_id": "c", "instructions": "Be brief.", "source_refs": []string{"none"}}).Want(200)
	experiment := s.Do(ledger+"experiments", Object{"procedure_id": "p", "handler": "agent", "cases": []Object{{"id": "1", "input": 1}}}).Want(202).Text("id")
	parent := s.Start("parent", nil)
	s.Ended(experiment, "succeeded")
	Eventually(t, "the parent waits for its event", func() bool { return s.Run(parent).Raw("waiting.0.event") == `"go"` })
	backdateRuns(s, "0")
	const evidence = 5 // The experiment, a run of each arm, and the child of each.
	Equal(t, count(s, "runs"), evidence+3)

	Equal(t, prune(s.Client, "default", allOf("runs")), "")
	s.Do("POST /v1/runs/"+parent+"/events", Object{"name": "go"}).Want(202)
	s.Ended(parent, "succeeded")
	backdateRuns(s, "0")
	Equal(t, prune(s.Client, "default", Object{"older_than_seconds": 0, "kinds": []string{"runs"}}), "3 runs, 3 checkpoints")
	Equal(t, prune(s.Client, "default", allOf("runs")), "3 runs, 3 checkpoints")
	Equal(t, count(s, "runs"), evidence)
	verified := s.Do(ledger+"verify", Object{"procedure_id": "p"}).Want(200)
	Equal(t, []string{verified.Raw("ok"), verified.Raw("admissions")}, []string{"true", "1"})
}

func TestRunIsKeptUntilTemporalKnowsOfItsEnd(t *testing.T) {
	t.Parallel()
	s := New(t)
	id := s.Start("echo", 1)
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	s.Ended(id, "cancelled")
	Equal(t, prune(s.Client, "default", allOf("runs")), "")
}
