package maintenance_test

import (
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/tenure/tenure/internal/admin/maintenance"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// schedule waits until the stack's schedule fires at that interval, which is 0 if there is none.
func schedule(s *Stack, every time.Duration) client.ScheduleHandle {
	handle := s.Temporal().ScheduleClient().GetHandle(s.T.Context(), s.Settings.Temporal.TaskQueue+".retention")
	Eventually(s.T, "the schedule is set", func() bool {
		described, err := handle.Describe(s.T.Context())
		return (err != nil && every == 0) || (err == nil && described.Schedule.Spec.Intervals[0].Every == every)
	})
	return handle
}

// retain fires the schedule, and returns what its workflow deleted.
func retain(s *Stack, handle client.ScheduleHandle) (deleted maintenance.Retained) {
	s.T.Helper()
	ctx := s.T.Context()
	fired := func() []client.ScheduleActionResult {
		described, err := handle.Describe(ctx)
		Check(s.T, err)
		return described.Info.RecentActions
	}
	before := len(fired())
	Check(s.T, handle.Trigger(ctx, client.ScheduleTriggerOptions{Overlap: enums.SCHEDULE_OVERLAP_POLICY_ALLOW_ALL}))
	Eventually(s.T, "the schedule fires", func() bool { return len(fired()) > before })
	started := fired()[before].StartWorkflowResult
	Check(s.T, s.Temporal().GetWorkflow(ctx, started.WorkflowID, started.FirstExecutionRunID).Get(ctx, &deleted))
	return deleted
}

// never is an interval whose first tick is far off.
const never = 100 * 365 * 24 * time.Hour

func TestDefaultRetentionKeepsRunsAndKeysOfWhatIsStored(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.Retention.Interval = never })
	notes, doomed := s.Collection("notes", nil), s.Collection("doomed", nil)
	record := Object{"records": []Object{{"id": "a", "text": "a"}}}
	requests := []struct {
		key, route string
		body       any
	}{
		{"run", "POST /v1/runs", Object{"handler": "echo"}},
		{"document", "POST /v1/canonical/transactions", `{"documents":[{"type":"t","id":"a","data":1}]}`},
		{"event", "POST /v1/canonical/transactions", `{"outbox":[{"topic":"pending","key":"k","payload":1}]}`},
		{"record", "POST " + notes.Path + "/records", record},
		{"object", "PUT /v1/buckets/b/object?key=kept", "bytes"},
		{"key", "POST /v1/keys", Object{"subject": "s", "grants": []Object{{"capability": "run_read"}}}},
	}
	for _, r := range requests {
		Equal(t, s.Do(r.route, r.body, "Idempotency-Key", r.key).Status < 300, true)
	}
	run := s.Do("GET /v1/runs", nil).Text("items.0.id")
	s.Ended(run, "succeeded")
	backdateRuns(s, "10 years", run)

	// Five keys whose requests have left nothing.
	publish(s.Client, "default", "delivered", 1, "ack", "Idempotency-Key", "gone")
	exec(s, `UPDATE canonical_outbox SET due_at = due_at - interval '31 days'`)
	doomed.Post("records", record, "Idempotency-Key", "gone").Want(200)
	doomed.Post("records/delete", Object{"ids": []string{"a"}}, "Idempotency-Key", "gone").Want(200)
	s.Do("DELETE "+doomed.Path, nil).Want(200)
	s.Do("PUT /v1/buckets/b/object?key=gone", "bytes", "Idempotency-Key", "gone").Want(200)
	s.Do("DELETE /v1/buckets/b/object?key=gone", nil).Want(200)
	start := func() Response {
		return s.Do("POST /v1/runs?namespace=other", Object{"handler": "echo"}, "Idempotency-Key", "gone")
	}
	s.Ended(start().Text("id"), "succeeded")
	backdateRuns(s, "0")
	Equal(t, prune(s.Client, "other", allOf("runs")), "1 runs")

	handle := schedule(s, never)
	first := retain(s, handle)
	Equal(t, []int64{first.Runs, first.Traces, first.Events, first.IdempotencyKeys}, []int64{0, 0, 1, 0})
	start().Refused(404, "not_found")

	exec(s, `UPDATE idempotency_receipts SET created_at = created_at - interval '25 hours'`)
	Equal(t, retain(s, handle).IdempotencyKeys, 5)
	for _, r := range requests {
		Equal(t, r.key+" "+s.Do(r.route, r.body, "Idempotency-Key", r.key).Header.Get("Idempotent-Replayed"), r.key+" true")
	}
	Equal(t, start().Want(202).Raw("admission.replayed"), "false")
}

func TestRetentionRunsByItselfAsTheWorkersFlagsSay(t *testing.T) {
	t.Parallel()
	s := New(t, WithTemporal(t))
	worker := s.WorkerProcess()
	Contains(t, worker.Output(), "ended runs for ever, traces for 30d, delivered events for 30d")
	schedule(s, time.Hour)
	rival := s.As("rival", "admin", "*")
	old, rivals, recent := s.Start("echo", 1), rival.Start("echo", 1), s.Start("echo", 1)
	s.Ended(old, "succeeded")
	s.Ended(recent, "succeeded")
	rival.Ended(rivals, "succeeded")
	backdateRuns(s, "8 days", old, rivals)
	backdateRuns(s, "6 days", recent)

	worker.Signal(syscall.SIGTERM)
	worker.Wait()
	s.WorkerProcess("--retain-runs", "7d", "--retain-traces", "1s", "--retention-interval", "1s").Await("ended runs for 7d, traces for 1s")
	Eventually(t, "the old runs and the traces are gone", func() bool {
		return count(s, "runs") == 1 && s.Do("GET /v1/traces", nil).Raw("items") == "[]"
	})
	s.Run(recent)

	s.Worker() // With an interval of 0.
	schedule(s, 0)
	for _, bad := range []string{"-1h", "7", "1.5d", "1ms", "999999d"} {
		Contains(t, s.CLI("worker", "--retain-runs", bad).Stderr, "--retain-runs", "such as 90d")
	}
}
