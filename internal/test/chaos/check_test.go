package chaos

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// count pages through a list. A body of nil stands for a GET.
func count(c Client, route string, body Object) (n int) {
	for cursor := ""; ; {
		var page Response
		if body == nil {
			page = c.Do(route+"?limit=500&cursor="+cursor, nil)
		} else {
			body["limit"], body["cursor"] = 500, cursor
			page = c.Do(route, body)
		}
		if n += len(page.Want(200).Each("items", "id")); page.Raw("next_cursor") == "null" {
			return n
		}
		cursor = page.Text("next_cursor")
	}
}

// finishedSteps reads the workers' journal, and fails for a step that began again or changed its result once it had finished.
func finishedSteps(t *testing.T, path string) (results map[string]string, retried int) {
	text, err := os.ReadFile(path)
	Check(t, err)
	results, begun := map[string]string{}, map[string]bool{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		what, step, value := fields[0], fields[1], fields[2]
		switch first, finished := results[step]; {
		case what == "begin" && finished:
			t.Errorf("step %s ran again after it had finished", step)
		case what == "begin" && begun[step]:
			retried++
		case what == "begin":
			begun[step] = true
		case finished && first != value:
			t.Errorf("step %s finished twice, with %s and %s", step, first, value)
		default:
			results[step] = value
		}
	}
	return results, retried
}

func (c *acknowledgements) checkRuns(t *testing.T, journal string) {
	ended := map[string]Response{}
	for id := range c.runs {
		if ended[id] = c.Do("GET /v1/runs/"+id+"?wait_seconds=60", nil).Want(200); ended[id].Raw("ended_at") == "null" {
			t.Fatalf("a run did not end: %s\n%s", ended[id].Body, c.History(id))
		}
	}
	if stored := count(c.Client, "GET /v1/runs", nil); stored != len(c.runs) {
		t.Errorf("%d keys made %d runs", len(c.runs), stored)
	}
	steps, retried := finishedSteps(t, journal)
	statuses := map[string]int{}
	for id, r := range c.runs {
		status, history := ended[id].Text("status"), c.History(id)
		statuses[status]++
		ok := status == "succeeded"
		switch {
		case r.cancelled:
			ok = status == "cancelled"
		case r.builtIn && !ok:
			ok = ended[id].Raw("error.code") == `"lease_expired"` // It has three attempts, and faults may take them all.
		case ok && !r.builtIn:
			want, got := jobResult{}, jobResult{}
			for i := range r.Steps {
				want.Steps = append(want.Steps, steps[fmt.Sprint(r.Key, "/", i)])
			}
			for n := range r.Events {
				want.Events = append(want.Events, n)
			}
			ended[id].Decode("result", &got)
			ok = slices.Equal(got.Steps, want.Steps) && slices.Equal(got.Events, want.Events) && (got.Answer == r.Key) == r.Ask &&
				strings.Count(history, "event") == r.Events
		}
		if !ok || !strings.HasSuffix(history, " ended") || strings.Count(history, " ended") != 1 {
			t.Errorf("a run of %+v ended wrongly: %s\n%s", r, ended[id].Body, history)
		}
	}
	t.Logf("runs: %v; %d steps finished, and %d that were in flight at a fault ran again", statuses, len(steps), retried)
}

func (c *acknowledgements) checkLedger(t *testing.T) {
	for key, receipt := range c.receipts {
		Equal(t, c.Do("POST /v1/ledger/admissions/read", Object{"procedure_id": "p", "case_id": key}).Want(200).Raw(""), receipt)
	}
	Equal(t, c.Do("POST /v1/ledger/verify", Object{"procedure_id": "p"}).Raw(""), fmt.Sprintf(`{"ok":true,"admissions":%d,"problems":[]}`, len(c.receipts)))
}

func (c *acknowledgements) checkCanonicalStore(t *testing.T) {
	read := func(kind, id string) Response {
		return c.Do("POST /v1/canonical/documents/read", Object{"type": kind, "id": id}).Want(200)
	}
	for key, id := range c.transactions {
		Equal(t, read("own", key).Raw("transaction_id"), id)
	}
	Equal(t, read("shared", "one").Raw("revision"), fmt.Sprint(len(c.transactions)))
	Equal(t, count(c.Client, "POST /v1/canonical/outbox/query", Object{}), len(c.transactions))
}
