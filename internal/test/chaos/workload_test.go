package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/ledger"
)

// acknowledgements is what the server confirmed to the clients.
type acknowledgements struct {
	Client
	acknowledged atomic.Int64

	sync.Mutex
	runs         map[string]run    // by id
	receipts     map[string]string // by case
	transactions map[string]string // by document
}

type run struct {
	jobInput
	builtIn, cancelled bool
}

// sendUntilAnswered repeats a request until an answer other than "try again" comes. Any refusal fails the test.
func (c *acknowledgements) sendUntilAnswered(request func() (Response, error)) (r Response, ok bool) {
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline) && c.T.Context().Err() == nil; time.Sleep(200 * time.Millisecond) {
		var err error
		r, err = request()
		switch {
		case err != nil || r.Status == 502 || r.Status == 503 || len(r.Body) == 0:
		case r.Status >= 300 || strings.HasPrefix(r.Raw("error"), `{"code":-`) || r.Raw("result.isError") == "true":
			c.T.Errorf("a request was refused: %d %s", r.Status, r.Body)
			return r, false
		default:
			return r, true
		}
	}
	c.T.Errorf("a request got no answer: %d %s", r.Status, r.Body)
	return r, false
}

// write has a request acknowledged, and returns the text at a path of the answer. One
// in four is then sent again, as by a client that missed the answer, and must get the same.
func (c *acknowledgements) write(random *rand.Rand, path string, request func() (Response, error)) string {
	first, ok := c.sendUntilAnswered(request)
	if !ok {
		return ""
	}
	c.acknowledged.Add(1)
	if random.IntN(4) == 0 {
		if again, ok := c.sendUntilAnswered(request); ok && again.Raw(path) != first.Raw(path) {
			c.T.Errorf("a repeat got %s, and the first request %s", again.Body, first.Body)
		}
	}
	return first.Raw(path)
}

func (c *acknowledgements) post(path, key string, body any) func() (Response, error) {
	return func() (Response, error) { return c.Try("POST "+path, body, "Idempotency-Key", key) }
}

func (c *acknowledgements) mcp(method, key string, params Object) func() (Response, error) {
	return func() (Response, error) { return c.TryMCP(FullHost, method, params, "Idempotency-Key", key) }
}

func (c *acknowledgements) note(change func()) {
	c.Lock()
	defer c.Unlock()
	change()
}

// act does one thing that a user would, named by key.
func (c *acknowledgements) act(random *rand.Rand, key string) {
	r := run{jobInput: jobInput{Key: key, Steps: 1 + random.IntN(5)}}
	start := func(path string, request func() (Response, error)) string {
		id := strings.Trim(c.write(random, path, request), `"`)
		c.note(func() { c.runs[id] = r })
		return id
	}
	overREST := func() string {
		return start("id", c.post("/v1/runs", key, Object{"handler": "job", "input": r.jobInput}))
	}
	switch kind := random.IntN(16); {
	case kind < 3:
		r.Events = random.IntN(4)
		id := overREST()
		for n := range r.Events {
			c.write(random, "seq", c.post("/v1/runs/"+id+"/events", fmt.Sprint(key, "/", n), Object{"name": "number", "payload": n}))
		}
	case kind == 3:
		r.Events, r.cancelled = 1, true
		id := overREST()
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		c.write(random, "cancel_requested", c.post("/v1/runs/"+id+"/cancel", key, nil))
	case kind == 4:
		r.Ask = true
		id := start("result.taskId", c.mcp("tools/call", key, Object{"name": "job_v1", "arguments": r.jobInput}))
		for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			if task, ok := c.sendUntilAnswered(c.mcp("tasks/get", key, Object{"taskId": id})); !ok || task.Raw("result.status") != `"working"` {
				break
			}
		}
		answer := Object{"question": Object{"action": "accept", "content": form{key}}}
		c.write(random, "result.resultType", c.mcp("tasks/update", key, Object{"taskId": id, "inputResponses": answer}))
	case kind == 5:
		r.builtIn = true
		start("id", c.post("/v1/runs", key, Object{"handler": "countdown", "input": Object{"steps": r.Steps, "step_ms": 50}}))
	case kind < 11:
		receipt := c.write(random, "", c.post("/v1/ledger/admissions", key, Object{"procedure_id": "p", "submission": Object{
			"case_id": key, "evidence_ref": key, "phase": "Qualification", "policy_id": "p", "context_id": "p", "baseline_revision": "v1", "status": "complete",
			"baseline_utility": random.IntN(2), "candidate_utility": random.IntN(2), "candidate_cost_units": 1, "candidate_latency_ms": 1,
		}}))
		c.note(func() { c.receipts[key] = receipt })
	default:
		id := c.write(random, "id", c.post("/v1/canonical/transactions", key, Object{
			"documents": []Object{{"type": "own", "id": key, "data": key, "if_absent": true}, {"type": "shared", "id": "one", "data": key}},
			"outbox":    []Object{{"topic": "written", "key": key, "payload": key}},
		}))
		c.note(func() { c.transactions[key] = id })
	}
}

// propose registers the procedure that admissions go to. Its budget outlasts the workload.
func propose(c Client) {
	c.Do("POST /v1/ledger/policies", Object{
		"id": "p", "algorithm": ledger.FixedBudget, "evaluator_id": "admin", "evaluation_contract": "c", "qualification_trials": 100_000,
		"confidence_delta": 0.05, "min_improvement": 0, "min_candidate_utility": 0, "max_cost_units": 10, "max_latency_ms": 10, "max_failure_streak": 3,
	}).Want(200)
	c.Do("POST /v1/ledger/contexts", Object{"id": "p", "task": "t", "baseline_revision": "v1", "evaluation_contract": "c"}).Want(200)
	c.Do("POST /v1/ledger/procedures", Object{"id": "p", "policy_id": "p", "context_id": "p", "instructions": "i", "source_refs": []string{"s"}}).Want(200)
}
