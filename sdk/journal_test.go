package sdk_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/runs"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// journalScenario is an item of scenarios.json.
type journalScenario struct {
	Name, Holds, Handler string
	// Key is the run's.
	Key    string
	Script []action
	Want   expectation
	Kit    any
}

// action is something that a scenario's script waits for or does. One of its fields is set, or two for a payload.
type action struct {
	// These wait: for the run's status, its open waits, a noted word, or its next heartbeat.
	Status    string
	Open      []string
	Effect    string
	Heartbeat bool
	// DueIn checks that the run's one wait ends that many seconds after some moment of the run so far.
	DueIn float64 `json:"due_in"`

	// Chunks waits until the stream has that many events.
	Chunks int

	Note, Event, Answer string
	// As is the subject who answers, if not the one who started the run. Refused means that the answer must be forbidden.
	As      string
	Refused bool
	Payload any
	Cancel  bool
	TimeOut bool `json:"time_out"`
	// Outage notes its word, and answers the run's calls with "unavailable" until the worker has repeated them for longer than the lease.
	Outage string
	// Assigned checks that the run's question is listed for that assignee.
	Assigned string
	// Retry is the subject who retries the run once it has failed, and may not answer. The script goes on with the new run.
	Retry string
	// Together are done while no worker can have the run.
	Together []action
}

type expectation struct {
	Status            string
	Result            any
	Attempt, Leases   int
	Effects           *string
	EffectsInAnyOrder string `json:"effects_in_any_order"`
	Error             *struct {
		Message, Step, Stack string
		Causes               []string
	}
	Checkpoints, Warning []string
	Tries                map[string]int
	Lasts                float64
	FetchedUnder         int `json:"fetched_under"`
	// Children are their statuses, sorted.
	Children       []string
	ChildrenAtOnce int `json:"children_at_once"`
	// Triggered is the result of the run that this one's end starts.
	Triggered string

	// Stream is all of its events, or else CountsTo says that its chunks are the numbers from 0 to that.
	Stream    []string
	CountsTo  int `json:"counts_to"`
	Usage     map[string]float64
	StepUsage map[string]map[string]float64 `json:"step_usage"`
	// Successors is how often the run is continued, and LastResult what the last of those gives.
	Successors int
	LastResult any `json:"last_result"`
}

// traffic is what the workers' calls have shown of each run.
type traffic struct {
	mu                  sync.Mutex
	fetched, heartbeats map[string]int
	// outages holds, for each run that is in one, when each path was called.
	outages map[string]map[string][]time.Time
}

func (f *traffic) observe(call leaseCall) (outage bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fetched[call.runID] += len(call.answer); call.answer != nil && strings.HasSuffix(call.path, "/heartbeat") {
		f.heartbeats[call.runID]++
	}
	calls, outage := f.outages[call.runID]
	if outage && call.answer == nil {
		calls[call.path] = append(calls[call.path], time.Now())
	}
	return outage
}

func (f *traffic) beginOutage(runID string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outages[runID] = map[string][]time.Time{}
}

// endOutage does so, and reports it, once heartbeats and records have each been refused for that long.
func (f *traffic) endOutage(runID string, length time.Duration) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, path := range []string{"/v1/leases/heartbeat", "/v1/leases/journal"} {
		if at := f.outages[runID][path]; len(at) == 0 || at[len(at)-1].Sub(at[0]) <= length {
			return false
		}
	}
	delete(f.outages, runID)
	return true
}

func (f *traffic) of(runID string) (fetched, heartbeats int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fetched[runID], f.heartbeats[runID]
}

func TestJournalScenarios(t *testing.T) {
	text, err := os.ReadFile(Root(journalFolder, "scenarios.json"))
	Check(t, err)
	var scenarios []journalScenario
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	Check(t, decoder.Decode(&scenarios))

	eachJournalWorker(t, func(t *testing.T, command func([]string) *exec.Cmd) {
		s, seen := NewWorking(t), &traffic{fetched: map[string]int{}, heartbeats: map[string]int{}, outages: map[string]map[string][]time.Time{}}
		s.Do("PUT /v1/handlers/nobody", Object{}).Want(200)
		worker := spawnTapped(s, command, seen.observe)
		// They mostly wait, so all run at once, whatever -parallel says.
		var all sync.WaitGroup
		for _, scenario := range scenarios {
			if strings.HasSuffix(t.Name(), "python-sync") && strings.HasPrefix(scenario.Name, "closed_") {
				continue // A thread cannot be cancelled.
			}
			all.Go(func() {
				t.Run(scenario.Name, func(t *testing.T) {
					p := play{Stack: new(*s), seen: seen, worker: worker}
					p.T = t
					start := Object{"handler": scenario.Name}
					if scenario.Key != "" {
						start["key"] = scenario.Key
					}
					defer func() {
						if t.Failed() {
							t.Logf("%s\n%s\neffects: %q\nhistory: %s", scenario.Holds, scenario.Handler, p.log.lines(), p.History(p.id))
						}
					}()
					// One with a script may have spent what a second run would need, such as a throttle.
					for again := true; again; again = scenario.Script == nil && p.missedItsReplay() {
						p.log = newEffectLog(t)
						start["input"] = Object{"log": p.log}
						p.id = p.Do("POST /v1/runs", start).Want(202).Text("id")
						for _, a := range scenario.Script {
							p.do(a)
						}
					}
					p.check(scenario.Want)
				})
			})
		}
		all.Wait()
		Equal(t, s.Do("GET /v1/handlers/leap_day", nil).Raw("limits"), `[{"active":1,"by":"customer"},{"running":5}]`)
		schedule := s.Do("GET /v1/schedules/leap_day", nil).Want(200)
		Equal(t, schedule.Text("cron")+" "+schedule.Text("timezone"), "0 2 29 2 * Europe/Paris")
		Equal(t, worker.Alive(), true)
	})
}

// play is one run of a scenario.
type play struct {
	*Stack
	id     string
	log    effectLog
	seen   *traffic
	worker *Process
	misses int
}

func (p *play) run() (run runs.Run) {
	p.Run(p.id).Decode("", &run)
	return run
}

// missedItsReplay waits for the run's end, and reports whether the sleep that was to cause a replay passed within one lease.
// A busy worker may find it nearly over by the time that it would let the run go, and the scenario has then shown nothing.
func (p *play) missedItsReplay() (missed bool) {
	Eventually(p.T, "the run has ended", func() bool {
		return p.Do("GET /v1/runs/"+p.id+"?wait_seconds=60", nil).Want(200).Raw("ended_at") != "null"
	})
	Check(p.T, p.DB.QueryRow(p.T.Context(), `
		SELECT coalesce(bool_or(entry->>'type' = 'wait_ended' AND entry->>'key' = 'replay'), false)
			AND NOT coalesce(bool_or(entry->>'type' = 'suspended' AND (entry->'keys')::jsonb ? 'replay'), false)
		FROM run_history WHERE run_id = $1`, p.id).Scan(&missed))
	if p.misses++; missed && p.misses == 10 {
		p.T.Fatal("ten runs kept their lease through the sleep")
	}
	return missed
}

// until waits for a state of the run, which must not end first. Dozens of scenarios wait at once, so it asks less and less often.
func (p *play) until(what string, reached func(runs.Run) bool) {
	p.T.Helper()
	var pause time.Duration
	Eventually(p.T, what, func() bool {
		time.Sleep(pause)
		pause = min(pause+50*time.Millisecond, 500*time.Millisecond)
		run := p.run()
		ok := reached(run)
		if !ok && run.EndedAt != nil {
			p.T.Fatalf("the run ended as %s before %s: %s %+v", run.Status, what, run.Result, run.Error)
		}
		return ok
	})
}

// untilSeen is until for what the test can see without the server, which it asks only once a second.
func (p *play) untilSeen(what string, reached func() bool) {
	p.T.Helper()
	p.until(what, func(runs.Run) bool {
		for began := time.Now(); time.Since(began) < time.Second; time.Sleep(25 * time.Millisecond) {
			if reached() {
				return true
			}
		}
		return false
	})
}

func (p *play) do(a action) {
	p.T.Helper()
	post := func(route string, body any) { p.Do("POST /v1/runs/"+p.id+"/"+route, body).Want(202) }
	switch {
	case a.Status != "":
		p.until("it is "+a.Status, func(run runs.Run) bool { return run.Status == a.Status })
	case a.Open != nil:
		p.until("its open waits are "+strings.Join(a.Open, " "), func(run runs.Run) bool {
			var keys []string
			for _, w := range run.Waiting {
				keys = append(keys, w.Key)
			}
			return slices.Equal(slices.Sorted(slices.Values(keys)), a.Open)
		})
	case a.Effect != "":
		p.untilSeen("it notes "+a.Effect, func() bool { return slices.Contains(p.log.lines(), a.Effect) })
	case a.Heartbeat:
		_, before := p.seen.of(p.id)
		p.untilSeen("a heartbeat", func() bool { _, now := p.seen.of(p.id); return now > before })
	case a.DueIn != 0:
		run := p.run()
		began := run.Waiting[0].Until.Add(-time.Duration(a.DueIn) * time.Second)
		if began.Before(run.CreatedAt) || began.After(run.UpdatedAt) {
			p.T.Fatalf("the wait counts from %v, which is not between %v and %v", began, run.CreatedAt, run.UpdatedAt)
		}
	case a.Note != "":
		Check(p.T, p.log.note(a.Note))
	case a.Event != "":
		post("events", Object{"name": a.Event, "payload": a.Payload})
	case a.Chunks > 0:
		p.until("it has written", func(runs.Run) bool { return len(p.Stream(p.id)) == a.Chunks })
	case a.Answer != "":
		answerer, status := p.Client, 202
		if a.As != "" {
			answerer = p.As("acme", a.As, "run_answer")
		}
		if a.Refused {
			status = 403
		}
		answerer.Do("POST /v1/runs/"+p.id+"/answers", Object{"question_id": a.Answer, "action": "accept", "payload": a.Payload}).Want(status)
	case a.Assigned != "":
		Equal(p.T, p.Do("GET /v1/questions?assignee="+a.Assigned, nil).Want(200).Each("items", "run_id"), []string{p.id})
	case a.Retry != "":
		p.Ended(p.id, "failed")
		p.id = p.As("acme", a.Retry, "run_start", "run_read").Do("POST /v1/runs/"+p.id+"/retry", nil).Want(202).Text("id")
	case a.Cancel:
		post("cancel", nil)
	case a.TimeOut:
		p.ExpireRun(p.id)
	case a.Outage != "":
		p.seen.beginOutage(p.id)
		Check(p.T, p.log.note(a.Outage))
		lease := 10 * time.Second
		p.untilSeen("the outage has outlasted the lease", func() bool { return p.seen.endOutage(p.id, lease) })
	case a.Together != nil:
		p.Reschedule(p.id, `not_before = now() + interval '1 hour'`)
		for _, each := range a.Together {
			p.do(each)
		}
		p.Reschedule(p.id, `not_before = now()`)
	default:
		p.T.Fatal("an action of the script is empty")
	}
}

func (p *play) check(want expectation) {
	t := p.T
	t.Helper()
	var result any
	p.Ended(p.id, cmp.Or(want.Status, "succeeded")).Decode("result", &result)
	Equal(t, result, want.Result)
	run := p.run()
	p.checkSuccessors(run, want)
	p.checkOutput(run, want)
	spareLeases := p.checkHistory(want)
	if want.Effects != nil {
		effects := *want.Effects
		if strings.HasPrefix(effects, "pass") { // The handler notes each time that it is called.
			effects += strings.Repeat(" pass", spareLeases)
		}
		Equal(t, strings.Join(p.log.lines(), " "), effects)
	}
	if want.EffectsInAnyOrder != "" {
		Equal(t, strings.Join(slices.Sorted(slices.Values(p.log.lines())), " "), want.EffectsInAnyOrder)
	}
	Equal(t, run.Attempt, cmp.Or(want.Attempt, run.Attempt))
	Equal(t, run.EndedAt.Sub(run.CreatedAt).Seconds() >= want.Lasts, true)
	if e := want.Error; e != nil {
		Contains(t, run.Error.Message, e.Message)
		Contains(t, run.Error.Stack, e.Stack)
		Contains(t, p.Run(p.id).Raw("error.causes"), e.Causes...)
		Equal(t, run.Error.Step, cmp.Or(e.Step, run.Error.Step))
	}
	if want.Checkpoints != nil {
		Equal(t, p.Do("GET /v1/runs/"+p.id+"/checkpoints", nil).Each("items", "key"), want.Checkpoints)
	}
	if fetched, _ := p.seen.of(p.id); want.FetchedUnder > 0 && fetched >= want.FetchedUnder {
		t.Fatalf("the worker fetched %d bytes", fetched)
	}
	if want.Triggered != "" {
		started := p.Do("GET /v1/runs?tag=trigger:"+p.id, nil).Want(200).Each("items", "id")
		Equal(t, len(started), 1)
		Equal(t, p.Ended(started[0], "succeeded").Text("result"), want.Triggered+" "+p.id)
	}
	p.checkChildren(want)
}

func (p *play) checkSuccessors(run runs.Run, want expectation) {
	successors := 0
	for ; run.ContinuedAs != nil; successors++ {
		next := *run.ContinuedAs
		run = runs.Run{}
		p.Ended(next, "succeeded").Decode("", &run)
	}
	if Equal(p.T, successors, want.Successors); successors > 0 {
		var result any
		Check(p.T, json.Unmarshal(run.Result, &result))
		Equal(p.T, result, want.LastResult)
	}
}

func (p *play) checkOutput(run runs.Run, want expectation) {
	for i := 0; want.CountsTo > 0 && i <= want.CountsTo; i++ {
		want.Stream = append(want.Stream, fmt.Sprint("text model ", i))
	}
	if want.Stream != nil {
		Equal(p.T, p.Stream(p.id), want.Stream)
	}
	if want.Usage != nil {
		Equal(p.T, run.Usage, want.Usage)
	}
	for key, usage := range want.StepUsage {
		var got map[string]float64
		p.Do("GET /v1/runs/"+p.id+"/checkpoints?key="+key, nil).Decode("items.0.usage", &got)
		Equal(p.T, got, usage)
	}
}

// checkHistory returns how many more leases than it wants the run had, for a reason that is no fault of the worker's.
func (p *play) checkHistory(want expectation) (spareLeases int) {
	var history []runs.HistoryEntry
	p.Do("GET /v1/runs/"+p.id+"/history?limit=500", nil).Decode("items", &history)
	leases, excused, warnings := 0, 0, ""
	var opened time.Time
	for _, e := range history {
		switch warnings += e.Message; {
		case e.Type == "attempt_started":
			leases++
		case e.Type == "wait_opened":
			opened = e.At
		case e.Type == "suspended" && e.At.Sub(opened) > 2*time.Second:
			excused++ // A worker is right to let go when a busy server is that late with a short wait's outcome.
		}
		if tries, named := want.Tries[e.Key]; named && e.Type == "step" {
			Equal(p.T, e.Tries, tries)
			Equal(p.T, e.StartedAt.After(history[0].At) && !e.StartedAt.After(e.At), true)
		}
	}
	if spareLeases = leases - cmp.Or(want.Leases, leases); spareLeases < 0 || spareLeases > excused {
		p.T.Errorf("the run had %d leases, and should have had %d", leases, want.Leases)
	}
	Contains(p.T, warnings, want.Warning...)
	Contains(p.T, p.worker.Output(), want.Warning...)
	return max(spareLeases, 0)
}

func (p *play) checkChildren(want expectation) {
	var children []runs.RunSummary
	p.Do("GET /v1/runs?limit=200&parent_id="+p.id, nil).Want(200).Decode("items", &children)
	var statuses []string
	most := 0
	for _, child := range children {
		openThen := slices.DeleteFunc(slices.Clone(children), func(other runs.RunSummary) bool {
			return other.CreatedAt.After(child.CreatedAt) || cmp.Or(other.EndedAt, new(time.Now())).Before(child.CreatedAt)
		})
		statuses, most = append(statuses, child.Status), max(most, len(openThen))
	}
	if want.Children != nil {
		Equal(p.T, slices.Sorted(slices.Values(statuses)), want.Children)
	}
	Equal(p.T, most, cmp.Or(want.ChildrenAtOnce, most))
}
