package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tenure/tenure/internal/runs"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// outcome is what is stored after the faults, and what the workers did.
type outcome struct {
	Client
	// runs are oldest first. A promise claims each that it accounts for.
	runs      []listedRun
	unclaimed map[string]listedRun
	// results has what each step or race gave its handler, and undone the steps whose undo began, for each run in order.
	results map[string]string
	undone  map[string][]string
	// leases are those of all runs under limits, and active has each customer's runs from first lease to end.
	leases []turn
	active map[int][]turn
	// tally counts what the workload came to, which shows that the checks had something to hold.
	tally map[string]int
}

type listedRun struct {
	ID, Handler, Key string
	Parent           string `json:"parent_id"`
	Tags             []string
}

func readOutcome(t *testing.T, c Client, effects string) *outcome {
	o := &outcome{
		Client: c, runs: list[listedRun](c, "GET /v1/runs?", nil), unclaimed: map[string]listedRun{},
		results: map[string]string{}, undone: map[string][]string{}, active: map[int][]turn{}, tally: map[string]int{},
	}
	slices.Reverse(o.runs)
	for _, r := range o.runs {
		o.unclaimed[r.ID] = r
	}
	text, err := os.ReadFile(effects)
	Check(t, err)
	// missed has, for a step that finished during a pause, the process that was paused.
	begun, paused, missed := map[string]bool{}, "", map[string]string{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		what, name, value := fields[0], fields[1], fields[2]
		switch first, finished := o.results[name]; {
		case what == "undo":
			o.undone[name] = append(o.undone[name], value)
		case what == "pause" && value == "begins":
			paused = name
		case what == "pause":
			paused = ""
		case what == "begin" && missed[name] == value:
			// The pause fell between the worker's last look at its lease and the step's first line, so the step was in flight.
			delete(missed, name)
			o.tally["steps in flight that ran again"]++
		case what == "begin" && finished:
			t.Errorf("step %s ran again after it had finished, in process %s", name, value)
		case what == "begin" && begun[name]:
			o.tally["steps in flight that ran again"]++
		case what == "begin":
			begun[name] = true
			o.tally["steps"]++
		case finished && first != value:
			t.Errorf("%s gave %s on one pass and %s on another", name, first, value)
		case !finished:
			o.results[name], missed[name] = value, paused
		}
	}
	return o
}

// list pages through a route. One that takes no body ends in ? or &.
func list[T any](c Client, route string, body Object) (all []T) {
	for cursor := new(""); cursor != nil; {
		var page struct {
			Items []T
			Next  *string `json:"next_cursor"`
		}
		if body == nil {
			c.Do(route+"limit=500&cursor="+*cursor, nil).Want(200).Decode("", &page)
		} else {
			paged := Object{"limit": 500, "cursor": *cursor}
			maps.Copy(paged, body)
			c.Do(route, paged).Want(200).Decode("", &page)
		}
		all, cursor = append(all, page.Items...), page.Next
	}
	return all
}

// ids lists the runs that match, oldest first.
func (o *outcome) ids(match func(listedRun) bool) (ids []string) {
	for _, r := range o.runs {
		if match(r) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func (o *outcome) tagged(tag string) []string {
	return o.ids(func(r listedRun) bool { return slices.Contains(r.Tags, tag) })
}

// endedRun is a run whose checks report its history.
type endedRun struct {
	Response
	history []runs.HistoryEntry
}

// claim accounts for a run, which must have ended once and with one of those statuses.
func (o *outcome) claim(id string, statuses ...string) endedRun {
	r := endedRun{o.Run(id), list[runs.HistoryEntry](o.Client, "GET /v1/runs/"+id+"/history?", nil)}
	_, free := o.unclaimed[id]
	delete(o.unclaimed, id)
	o.tally["runs"]++
	r.has("a claim of its own", free, true)
	r.has("one of the statuses "+fmt.Sprint(statuses), slices.Contains(statuses, r.Text("status")), true)
	r.has("its end", []any{r.count("ended"), r.history[len(r.history)-1].Type}, []any{1, "ended"})
	return r
}

func (r endedRun) count(entryType string) (n int) {
	for _, e := range r.history {
		if e.Type == entryType {
			n++
		}
	}
	return n
}

// has compares two values as JSON.
func (r endedRun) has(what string, got, want any) {
	r.T.Helper()
	if got, want := canonical(got), canonical(want); got != want {
		history, _ := json.Marshal(r.history)
		r.T.Errorf("%s: got %s, want %s\n%s\n%s", what, got, want, r.Body, strings.ReplaceAll(string(history), `{"seq"`, "\n{\"seq\""))
	}
}

func (r endedRun) returned(want any) {
	r.T.Helper()
	r.has("the result", json.RawMessage(r.Raw("result")), want)
}

// canonical is JSON with the members of its objects sorted.
func canonical(v any) string {
	text, _ := json.Marshal(v)
	var plain any
	_ = json.Unmarshal(text, &plain)
	text, _ = json.Marshal(plain)
	return string(text)
}
