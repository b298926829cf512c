package main_test

import (
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestHandlersAndSchedulesAreManagedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s := New(t)
	says := func(want string, args ...string) {
		t.Helper()
		result := s.CLI(args...)
		Equal(t, result.Code, 0)
		Contains(t, result.Stdout, want)
	}
	s.Do("PUT /v1/handlers/report", Object{"limits": []Object{{"active": 1, "by": "customer"}}, "on": []Object{{"event": "run.failed"}}}).Want(200)
	says("1 active by customer", "handlers", "list")
	says("run.failed of any handler", "handlers", "get", "report")

	says("0 2 * * * Europe/Paris", "schedules", "put", "nightly", "report", `{"customer": 7}`, "--cron", "0 2 * * *", "--timezone", "Europe/Paris")
	says("paused", "schedules", "pause", "nightly")
	says(`{"customer":7}`, "schedules", "trigger", "nightly")
	says(":00:00Z", "schedules", "resume", "nightly")
	says("queued", "schedules", "get", "nightly")
	says("Europe/Paris", "schedules", "list")
	Contains(t, s.CLI("schedules", "put", "often", "report", "--every", "1500ms").Stderr, "whole number of seconds")
	says("deleted nightly", "schedules", "delete", "nightly")
	says("deleted versions [1] of report", "handlers", "delete", "report")
}
