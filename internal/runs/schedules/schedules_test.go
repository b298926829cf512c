package schedules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
	"github.com/tenure/tenure/workflows"
)

func TestMain(m *testing.M) { Main(m) }

func runsOf(c Client, schedule string) []string {
	c.T.Helper()
	return c.Do("GET /v1/runs?limit=500&tag=schedule:"+schedule, nil).Want(200).Each("items", "id")
}

// fired waits until a schedule's latest time has had that outcome.
func fired(c Client, name, outcome string) (schedule Response) {
	c.T.Helper()
	Eventually(c.T, "a time is "+outcome, func() bool {
		schedule = c.Do("GET /v1/schedules/"+name, nil).Want(200)
		return schedule.Raw("last_firing.outcome") == `"`+outcome+`"`
	})
	return schedule
}

// inTemporal waits until Temporal has the stack's one schedule, and returns its id there.
func inTemporal(s *Stack) (id string) {
	s.T.Helper()
	Check(s.T, s.DB.QueryRow(s.T.Context(), `SELECT $1 || '.' || id FROM schedules WHERE NOT deleted`, s.Settings.Temporal.TaskQueue).Scan(&id))
	handle := s.Temporal().ScheduleClient().GetHandle(s.T.Context(), id)
	Eventually(s.T, "Temporal has the schedule", func() bool {
		held, err := handle.Describe(s.T.Context())
		return err == nil && held.Schedule.State.Note != ""
	})
	return id
}

// remove deletes a schedule and waits until Temporal's is gone, which would otherwise fire through other tests.
func remove(s *Stack, name string) {
	s.T.Helper()
	Equal(s.T, s.Do("DELETE /v1/schedules/"+name, nil).Want(200).Raw("deleted"), "1")
	Eventually(s.T, "the schedule is gone", func() bool {
		var left bool
		Check(s.T, s.DB.QueryRow(s.T.Context(), `SELECT EXISTS (SELECT FROM schedules WHERE name = $1)`, name).Scan(&left))
		return !left
	})
}

func TestBadSchedulesNameTheField(t *testing.T) {
	t.Parallel()
	s := New(t, func(s *server.Settings) { s.Limits.Schedules = 1 })
	for says, body := range map[string]Object{
		"cron: a schedule needs exactly one": {},
		"exactly one of cron":                {"cron": "@daily", "every_seconds": 1},
		"is not minute, hour":                {"cron": "0 0 2 * * *"},
		"above maximum":                      {"cron": "61 * * * *"},
		"names no time":                      {"cron": "0 0 30 2 *"},
		"set timezone":                       {"cron": "TZ=UTC"},
		"set every_seconds":                  {"cron": "@every 1h"},
		"not an IANA time zone":              {"cron": "@daily", "timezone": "Paris"},
		"timezone: goes only with cron":      {"every_seconds": 1, "timezone": "UTC"},
		"input.steps":                        {"cron": "@daily", "input": Object{"steps": "two"}},
	} {
		body["handler"] = "countdown"
		s.Do("PUT /v1/schedules/s", body).Refused(400, "invalid_request", says)
	}
	s.Do("PUT /v1/schedules/s", Object{"handler": "none", "cron": "@daily"}).Refused(404, "not_found", "none")
	s.Do("PUT /v1/schedules/s", Object{"handler": "echo", "cron": "@daily"}).Want(200)
	s.Do("PUT /v1/schedules/s", Object{"handler": "echo", "cron": "@hourly"}).Want(200)
	s.Do("PUT /v1/schedules/t", Object{"handler": "echo", "cron": "@daily"}).Refused(409, "too_many_schedules")
}

func TestEachTimeFiresOnceAcrossRestartsAndTheLossOfTemporalsData(t *testing.T) {
	t.Parallel()
	temporal := OwnTemporal(t)
	s := New(t, func(s *server.Settings) { s.Temporal.Address = temporal.Address })
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	frontend, first := s.ServeProcess(FreeAddress(t))
	worker := s.WorkerProcess()
	const every = 2 * time.Second
	var began time.Time
	first.Do("PUT /v1/schedules/tick", Object{"handler": "manual", "every_seconds": every.Seconds(), "overlap": "allow"}).Want(200).Decode("created_at", &began)
	caughtUp := func() {
		t.Helper()
		now := time.Now()
		Eventually(t, "every time so far has one run", func() bool {
			var last time.Time
			var runs int
			Check(t, s.DB.QueryRow(t.Context(), `SELECT coalesce((last_firing->>'at')::timestamptz, since), (SELECT count(*) FROM runs) FROM schedules`).Scan(&last, &runs))
			times := int(last.Sub(began.Truncate(time.Second)) / every)
			Equal(t, runs <= times, true)
			return last.After(now) && runs == times
		})
	}
	caughtUp()

	// The worker fires the times that Temporal is late with.
	temporal.Kill()
	caughtUp()

	frontend.Kill()
	worker.Kill()
	time.Sleep(every)
	Check(t, temporal.Start(t.Context()))
	worker = s.WorkerProcess()
	caughtUp()

	worker.Kill()
	temporal.Kill()
	s.Settings.Temporal.Address = OwnTemporal(t).Address
	s.Worker()
	caughtUp()
}

func TestTemporalFiresTheTimesOfASchedule(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/schedules/tick", Object{"handler": "echo", "every_seconds": 1}).Want(200)
	temporal := s.Temporal()
	Eventually(t, "Temporal's schedule has started a run", func() bool {
		found, err := temporal.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{
			Query: fmt.Sprintf("TaskQueue = '%s' AND WorkflowType = '%s' AND ExecutionStatus = 'Completed'", s.Settings.Temporal.TaskQueue, workflows.FireWorkflow),
		})
		return err == nil && slices.ContainsFunc(found.Executions, func(e *workflow.WorkflowExecutionInfo) bool {
			var runID string
			Check(t, temporal.GetWorkflow(t.Context(), e.Execution.WorkflowId, "").Get(t.Context(), &runID))
			return slices.Contains(runsOf(s.Client, "tick"), runID)
		})
	})
	remove(s, "tick")
}

func TestScheduleSkipsWhileItsLastRunIsOpenAndStopsWithItsKey(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	owner := s.As("acme", "ann", "run_start:default:manual")
	body := Object{"handler": "manual", "every_seconds": 1, "input": 7}
	owner.Do("PUT /v1/schedules/tick", body).Want(200)
	held := s.Lease("manual")
	Equal(t, held.Raw("input"), "7")
	skipped := fired(s.Client, "tick", "skipped")
	Equal(t, []string{skipped.Text("last_run.id"), skipped.Text("last_run.status")}, []string{held.Text("run_id"), "running"})
	s.Do("POST /v1/schedules/tick/trigger", nil).Refused(409, "last_run_open")

	s.Revoke(owner)
	s.Finish(held)
	stopped := s.Do("GET /v1/schedules/tick", nil).Want(200)
	Contains(t, stopped.Text("stopped_reason"), "has been revoked")
	Equal(t, stopped.Raw("next_runs"), "[]")
	s.Do("POST /v1/schedules/tick/trigger", nil).Refused(409, "schedule_stopped")
	handle := s.Temporal().ScheduleClient().GetHandle(t.Context(), inTemporal(s))
	Eventually(t, "Temporal's schedule is paused", func() bool {
		described, err := handle.Describe(t.Context())
		return err == nil && described.Schedule.State.Paused
	})
	Equal(t, len(runsOf(s.Client, "tick")), 1)

	Equal(t, s.Do("PUT /v1/schedules/tick", body).Want(200).Raw("stopped_reason"), "null")
	Equal(t, s.Lease("manual").Text("run_id") != held.Text("run_id"), true)
	s.Do("DELETE /v1/handlers/manual", nil).Want(200)
	s.Do("POST /v1/runs/"+runsOf(s.Client, "tick")[0]+"/cancel", nil).Want(202)
	s.ExpireLease(runsOf(s.Client, "tick")[0])
	Contains(t, fired(s.Client, "tick", "refused").Text("last_firing.reason"), `no handler "manual"`)
	remove(s, "tick")
}

func TestSchedulesAreSeenAndChangedByGrantOnTheirHandler(t *testing.T) {
	t.Parallel()
	s := New(t)
	ann, bob, stranger := s.As("acme", "ann", "run_start:default:echo"), s.As("acme", "bob", "run_start:default:echo"), s.As("acme", "cy", "run_start:default:countdown")
	ann.Do("PUT /v1/schedules/mine", Object{"handler": "countdown", "cron": "@daily"}).Refused(403, "forbidden", "run_start")
	Equal(t, ann.Do("PUT /v1/schedules/mine", Object{"handler": "echo", "cron": "@daily", "input": "a secret", "paused": true}).Want(200).Raw("next_runs"), "[]")
	for _, route := range []string{"GET /v1/schedules/mine", "DELETE /v1/schedules/mine", "POST /v1/schedules/mine/trigger"} {
		stranger.Do(route, nil).Refused(403, "forbidden", `handler "echo"`)
	}
	stranger.Do("PUT /v1/schedules/mine", Object{"handler": "countdown", "cron": "@daily", "input": Object{"steps": 1}}).Refused(403, "forbidden", `handler "echo"`)
	Equal(t, stranger.Do("GET /v1/schedules", nil).Want(200).Raw("items"), "[]")
	Equal(t, ann.Do("GET /v1/schedules", nil).Want(200).Each("items", "input"), []string{"a secret"})
	Equal(t, bob.Do("GET /v1/schedules", nil).Want(200).Each("items", "input"), []string{"null"})

	run := bob.Do("POST /v1/schedules/mine/trigger", nil, "Idempotency-Key", "k").Want(202)
	Equal(t, run.Raw("input")+" "+run.Raw("redacted"), "null true")
	Equal(t, bob.Do("POST /v1/schedules/mine/trigger", nil, "Idempotency-Key", "k").Want(202).Text("id"), run.Text("id"))
	Equal(t, runsOf(s.Client, "mine"), []string{run.Text("id")})
	for _, deleted := range []string{"1", "0"} {
		Equal(t, bob.Do("DELETE /v1/schedules/mine", nil).Want(200).Raw("deleted"), deleted)
	}
	ann.Do("GET /v1/schedules/mine", nil).Refused(404, "not_found")
}

func TestHandlersHighestVersionDeclaresItsSchedule(t *testing.T) {
	t.Parallel()
	s := New(t)
	nightly := Object{"cron": "0 2 * * *", "timezone": "Europe/Paris", "input_schema": Object{"type": "object"}}
	s.As("acme", "w", "run_work").Do("PUT /v1/handlers/report", nightly).Refused(403, "forbidden", "run_start")
	s.Do("PUT /v1/handlers/report", Object{"cron": "0 25 * * *"}).Refused(400, "invalid_request", "cron")
	s.Do("PUT /v1/handlers/report", Object{"cron": "@daily", "input_schema": Object{"type": "object", "required": []string{"a"}}}).
		Refused(400, "invalid_request", "give its parameters defaults")
	s.Do("GET /v1/handlers/report", nil).Refused(404, "not_found")

	s.Do("PUT /v1/handlers/report", nightly).Want(200)
	shown := func() string {
		r := s.Do("GET /v1/schedules/report", nil)
		return strings.Join([]string{r.Raw("cron"), r.Raw("input"), r.Raw("declared"), r.Raw("paused")}, " ")
	}
	Equal(t, shown(), `"0 2 * * *" {} true false`)
	s.Do("DELETE /v1/schedules/report", nil).Refused(409, "schedule_declared", "pause it")
	s.Do("PUT /v1/schedules/report", Object{"handler": "echo", "cron": "@daily"}).Refused(409, "schedule_declared")
	s.Do("PUT /v1/schedules/report", Object{"handler": "report", "cron": "0 2 * * *", "paused": true}).Want(200)
	s.Do("PUT /v1/handlers/report", Object{"version": 2, "cron": "@hourly"}).Want(200)
	s.Do("PUT /v1/handlers/report", nightly).Want(200)
	Equal(t, shown(), `"@hourly" null true true`)
	s.Do("PUT /v1/handlers/report", Object{"version": 3}).Want(200)
	s.Do("GET /v1/schedules/report", nil).Refused(404, "not_found")

	s.Do("PUT /v1/schedules/other", Object{"handler": "echo", "cron": "@daily"}).Want(200)
	s.Do("PUT /v1/handlers/other", nightly).Refused(409, "handler_conflict", "another of that name")
}
