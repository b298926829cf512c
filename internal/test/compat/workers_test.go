//go:build upgrade

package compat

import (
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// inEachLanguage runs a test for each release and language, on an installation that has only new servers.
func inEachLanguage(t *testing.T, test func(in *installation, language string)) {
	fromEachRelease(t, func(t *testing.T, old, current build) {
		for language := range old.scenario {
			t.Run(language, func(t *testing.T) {
				t.Parallel()
				in := newInstallation(t, old, current)
				in.cli(current, "migrate")
				in.startRole(current, frontendRole)
				in.startRole(current, workerRole)
				test(in, language)
			})
		}
	})
}

// scenarioRun is a run of sdk/testdata/scenario: steps a and b, a question, and steps c, d and e.
type scenarioRun struct {
	stepLog
	in *installation
	id string
}

func (in *installation) runScenario(steps stepLog) scenarioRun {
	return scenarioRun{steps, in, in.Start("scenario", Object{"dir": steps.dir})}
}

func (r scenarioRun) answer() { r.in.answer(r.id, "name", Object{"name": "the team"}) }

// completes checks the run's result, and the steps that began.
func (r scenarioRun) completes(begun string) {
	r.t.Helper()
	run := r.in.Ended(r.id, "succeeded")
	Equal(r.t, []string{run.Text("result.done"), run.Text("result.name"), r.begun()}, []string{"abcde", "the team", begun})
}

// firstWorker is the name of the worker that took the run first.
func (r scenarioRun) firstWorker() string {
	return r.in.Do("GET /v1/runs/"+r.id+"/history", nil).Want(200).Text("items.1.worker")
}

func TestReleasedWorkerServesAlone(t *testing.T) {
	inEachLanguage(t, func(in *installation, language string) {
		worker := in.startScenario(in.old, language)
		run := in.runScenario(newStepLog(in.t))
		run.answer()
		run.completes("abcde")
		in.stop(worker)
	})
}

func TestReleasedWorkerSharesAHandlerWithACurrentOne(t *testing.T) {
	inEachLanguage(t, func(in *installation, language string) {
		in.startScenario(in.old, language)
		in.startScenario(in.current, language)
		// Each run is held in its first step, so a worker that took them all would fill up and leave the next to the other.
		var runs []scenarioRun
		var releases []func()
		for workers := map[string]bool{}; len(workers) < 2; {
			if len(runs) == 100 {
				in.t.Fatalf("all runs went to %v", workers)
			}
			steps := newStepLog(in.t)
			releases = append(releases, steps.hold("a"))
			run := in.runScenario(steps)
			run.await("a")
			runs, workers[run.firstWorker()] = append(runs, run), true
		}
		for _, release := range releases {
			release()
		}
		for _, run := range runs {
			run.answer()
			run.completes("abcde")
		}
	})
}

func TestCurrentWorkerFinishesWhatAReleasedOneLeft(t *testing.T) {
	inEachLanguage(t, func(in *installation, language string) {
		old := in.startScenario(in.old, language)
		waiting := in.runScenario(newStepLog(in.t))
		in.Reaches(waiting.id, "waiting")
		steps := newStepLog(in.t)
		release := steps.hold("d")
		interrupted := in.runScenario(steps)
		interrupted.answer()
		interrupted.await("d")
		old.Kill()
		release()

		in.startScenario(in.current, language)
		waiting.answer()
		waiting.completes("abcde")
		interrupted.completes("abcdde") // Only the step in flight runs again.
	})
}
