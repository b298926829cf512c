package console_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
	"github.com/tenure/tenure/server"
)

func TestMain(m *testing.M) { Main(m) }

func newStack(t *testing.T, configure ...func(*server.Settings)) *Stack {
	t.Parallel()
	return NewWorking(t, configure...)
}

// begin starts a run of a handler that the test works on by hand.
func begin(c Client, handler string, start Object) HeldLease {
	c.T.Helper()
	c.Do("PUT /v1/handlers/"+handler, Object{"lease_seconds": 3600, "retry": Object{"initial_seconds": 0.01}}).Want(200)
	start["handler"] = handler
	c.Do("POST /v1/runs", start).Want(202)
	return c.LeaseWithJournal(handler)
}

func ask(key, message, schema string) Object {
	return Object{"kind": "wait", "wait": Object{"key": key, "question": Object{"message": message, "schema": json.RawMessage(schema)}}}
}

const (
	yesOrNo    = `{"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]}`
	everyField = `{"type": "object", "required": ["note", "count", "approved", "size", "extras"], "properties": {
		"note": {"type": "string", "description": "For the customer."}, "mail": {"type": "string", "format": "email"},
		"day": {"type": "string", "format": "date"}, "at": {"type": "string", "format": "date-time"},
		"count": {"type": "integer", "minimum": 1}, "amount": {"type": "number", "multipleOf": 0.5, "default": 2.5}, "approved": {"type": "boolean"},
		"size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}]},
		"tier": {"type": "integer", "enum": [10, 20]}, "left_out": {"type": "string", "maxLength": 20},
		"extras": {"type": "array", "items": {"type": "string", "enum": ["gift", "rush", "call"]}}}}`
)

// asked returns a run that has asked the question q.
func asked(c Client, schema string) string {
	l := begin(c, "refund", Object{})
	l.Append(ask("q", "Refund 12.50 to A-1?", schema)).Want(200)
	return l.Text("run_id")
}

func answerOf(c Client, id string) Response {
	return c.Do("GET /v1/questions?question_id=q&run_id="+id, nil).Want(200)
}

func linkTo(c Client, id string) string {
	return "/ui/runs/" + id + "/questions?token=" + c.Do("POST /v1/runs/"+id+"/tokens", Object{"can": []string{"answer"}}).Want(201).Text("secret")
}

var phone = Object{"width": 360, "height": 740}

// signedIn opens a page in Chromium, by way of the form that asks for the client's key.
func signedIn(c Client, path string, options Object) *Page {
	page := NewPage(c.T, c.URL+path, options)
	page.Call("fill", "[name=key]", c.Key)
	page.Call("click", "button")
	page.Call("waitForSelector", "nav", Object{"state": "attached"})
	return page
}

// visitor is a browser without script: it keeps cookies and follows redirects.
type visitor struct {
	Client
	http *http.Client
}

func stranger(c Client) visitor {
	jar, err := cookiejar.New(nil)
	Check(c.T, err)
	return visitor{c, &http.Client{Jar: jar}}
}

func visitorOf(c Client) visitor {
	v := stranger(c)
	v.send("POST", "/ui/sign-in", url.Values{"key": {c.Key}, "next": {"/ui/sign-in"}}).Want(200)
	return v
}

func (v visitor) get(path string) Response { return v.send("GET", path, nil) }

func (v visitor) send(method, path string, form url.Values, headers ...string) Response {
	v.T.Helper()
	request, err := http.NewRequest(method, v.URL+path, strings.NewReader(form.Encode()))
	Check(v.T, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := v.http.Do(request)
	Check(v.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(v.T, err)
	response.Header.Set("Location", response.Request.URL.String())
	return Response{T: v.T, Status: response.StatusCode, Header: response.Header, Body: body}
}

// promote registers a procedure and has it win until it is served.
func promote(c Client, id string) {
	c.T.Helper()
	post := func(path string, body Object) { c.Do("POST /v1/ledger/"+path, body).Want(200) }
	post("policies", Object{
		"id": "triage", "algorithm": ledger.AnytimeBetting, "evaluator_id": "admin", "evaluation_contract": "exact", "qualification_trials": 500,
		"confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0, "max_cost_units": 10, "max_latency_ms": 1000, "max_failure_streak": 3,
	})
	post("contexts", Object{"id": "tickets", "task": "triage", "baseline_revision": "v1", "evaluation_contract": "exact"})
	post("procedures", Object{"id": id, "policy_id": "triage", "context_id": "tickets", "instructions": id, "source_refs": []string{"tuning"}})
	var wins []Object
	for _, name := range strings.Split("abcdefghij", "") {
		wins = append(wins, Object{
			"case_id": name, "phase": "Qualification", "policy_id": "triage", "context_id": "tickets", "baseline_revision": "v1", "evidence_ref": name,
			"status": "complete", "baseline_utility": 0, "candidate_utility": 1, "candidate_cost_units": 1, "candidate_latency_ms": 1,
		})
	}
	post("admissions/batch", Object{"procedure_id": id, "submissions": wins, "stop_at_decision": true})
}
