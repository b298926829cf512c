package experiments_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// pythonAgent never finishes the candidate's arm of the case that its argument names.
const pythonAgent = `
import os, sys, threading
from tenure import Worker
worker = Worker(concurrency=8)

@worker.handler(lease_seconds=3, max_attempts=10, initial_backoff=0.1)
def agent(ctx, case_id, input, arm, baseline_revision, instructions):
    os.write(1, f"ran {ctx.run_id}\n".encode())
    if case_id == sys.argv[1] and arm == "candidate":
        os.write(1, b"stuck\n")
        threading.Event().wait()
    return {"utility": input[arm], "cost_units": 1, "latency_ms": 5}

worker.run()
`

func TestCrashesChangeNoReceipt(t *testing.T) {
	t.Parallel()
	l := newLab(New(t, WithTemporal(t)), nil)
	cases := casesOf("c", "WLWWTWL"+strings.Repeat("W", 23))
	worker := l.WorkerProcess()
	agent := Spawn(t, Python(t, l.Env(), "-c", pythonAgent, ordered("c", 30)[8]))
	agent.Await("serving")
	id := l.start(cases, Object{"concurrency": 4})

	Eventually(t, "the first cases are admitted", func() bool { return l.receipts("p").Raw("items.1") != "" })
	worker.Kill()
	l.WorkerProcess()
	agent.Await("stuck")
	Eventually(t, "children finish behind the one that is stuck", func() bool { return len(l.children(id, "&status=succeeded")) == 2*12-1 })
	agent.Kill()
	finished := l.children(id, "&status=succeeded")
	second := Spawn(t, Python(t, l.Env(), "-c", pythonAgent, ""))

	Equal(t, l.finish(id), "Active 16 14 0")
	l.matchesDirectAdmission(cases)
	for _, child := range finished {
		Equal(t, strings.Contains(second.Output(), child), false)
	}
	// No arm was given a second run, by which it could have been paid for twice.
	arms := map[string]bool{}
	for _, child := range l.children(id, "") {
		arm := l.Run(child).Raw("input")
		Equal(t, arms[arm], false)
		arms[arm] = true
	}
}

func TestWorkerThatDiesJustAfterAnAdmissionRepeatsNothing(t *testing.T) {
	t.Parallel()
	l := newLab(NewWorking(t), nil)
	l.serve(nil)
	// Every other attempt to note the experiment's place fails, as if the worker had died there.
	_, err := l.DB.Exec(t.Context(), `CREATE SEQUENCE notes; ALTER TABLE experiments ADD CHECK (done < 6 OR nextval('notes') % 2 = 0)`)
	Check(t, err)
	cases := casesOf("c", "WWWWWWWWW")
	id := l.start(cases, Object{"concurrency": 1})
	Equal(t, l.finish(id), "Active 7 2 0")
	Equal(t, strings.Count(l.History(id), "attempt_failed"), 2)
	Equal(t, len(l.children(id, "")), 14)
	l.matchesDirectAdmission(cases)
}

func TestLongExperimentCarriesNothingAlong(t *testing.T) {
	t.Parallel()
	const rollover = 25
	l := newLab(NewWorking(t, func(s *server.Settings) { s.Temporal.RolloverEvents = rollover }), Object{"min_trials": 12})
	l.serve(nil)
	id := l.start(casesOf("c", strings.Repeat("W", 10_000)), Object{"concurrency": 1})
	Equal(t, l.finish(id), "Active 12 9988 0")

	executions, longest := l.WorkflowHistories(id)
	t.Log(executions, "executions, the longest of", longest, "events")
	if executions < 4 || longest > 2*rollover {
		t.Errorf("%d executions, the longest of %d events", executions, longest)
	}
	// A pass is given the run's input and checkpoints, and reads only its window besides.
	Equal(t, len(l.Run(id).Raw("input")) < 300, true)
	Equal(t, l.Do(fmt.Sprint("GET /v1/runs/", id, "/checkpoints"), nil).Raw("items"), "[]")
}
