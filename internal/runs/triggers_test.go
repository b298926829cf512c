package runs_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// firedBy returns the inputs of the runs that a run's triggers started.
func firedBy(c Client, id string) (inputs []string) {
	c.T.Helper()
	for _, fired := range c.Do("GET /v1/runs?tag=trigger:"+id, nil).Want(200).Each("items", "id") {
		run := c.Run(fired)
		inputs = append(inputs, run.Text("handler")+" "+strings.ReplaceAll(run.Raw("input"), id, "ID"))
	}
	slices.Sort(inputs)
	return inputs
}

func on(event, handler string) Object {
	if handler == "" {
		return Object{"on": []Object{{"event": event}}}
	}
	return Object{"on": []Object{{"event": event, "handler": handler}}}
}

func TestTriggersFireOnSuccessFailureTimeoutAndQuestion(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	s.Do("PUT /v1/handlers/thank", on("run.succeeded", "echo")).Want(200)
	s.Do("PUT /v1/handlers/page", on("run.failed", "")).Want(200)
	notify := on("question.opened", "")
	notify["input_schema"] = Object{"properties": Object{"run_id": Object{}, "question_id": Object{}, "message": Object{}}, "additionalProperties": false}
	s.Do("PUT /v1/handlers/notify", notify).Want(200)

	Equal(t, firedBy(s.Client, s.Ended(s.Start("echo", nil), "succeeded").Text("id")),
		[]string{`thank {"event":"run.succeeded","run_id":"ID","handler":"echo","status":"succeeded"}`})

	id := s.Start("manual", nil)
	s.LeaseWithJournal("manual").Call("fail", Object{"error": Object{"code": "c", "message": "m"}, "retryable": false}).Want(200)
	Equal(t, firedBy(s.Client, id), []string{`page {"event":"run.failed","run_id":"ID","handler":"manual","status":"failed","error":{"code":"c","message":"m"}}`})

	id = s.Do("POST /v1/runs", Object{"handler": "manual", "timeout_seconds": 0.01}).Want(202).Text("id")
	s.Ended(id, "timed_out")
	Contains(t, strings.Join(firedBy(s.Client, id), ""), `page {"event":"run.failed"`, `"status":"timed_out"`)

	id = s.Start("approval", Object{"message": "May I?"})
	s.Reaches(id, "waiting")
	answer(s.Client, id, "approve", Object{"approved": true}).Want(202)
	s.Ended(id, "succeeded")
	Equal(t, firedBy(s.Client, id), []string{`notify {"message":"May I?","question_id":"approve","run_id":"ID"}`})
}

func TestTriggeredRunsAndTheirChildrenFireNothing(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/audit", on("run.succeeded", "")).Want(200)
	s.Start("echo", nil)
	held := s.LeaseWithJournal("audit")
	held.Append(wait(Object{"key": "c", "child": Object{"handler": "echo"}})).Want(200)
	s.Ended(childrenOf(s.Client, held.Text("run_id"), "id")[0], "succeeded")
	s.Finish(held.Response)
	Equal(t, s.Do("GET /v1/runs", nil).Each("items", "handler"), []string{"echo", "audit", "echo"})
}

func TestTriggerNeedsItsGrantsItsKeyAndTheHighestVersion(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.As("acme", "w", "run_work", "run_read").Do("PUT /v1/handlers/thank", on("run.succeeded", "echo")).Refused(403, "forbidden", "run_start")
	owner := s.As("acme", "w", "run_work", "run_start:default:thank", "run_read:default:echo")
	owner.Do("PUT /v1/handlers/thank", on("run.succeeded", "")).Refused(403, "forbidden", "run_read")
	owner.Do("PUT /v1/handlers/thank", on("run.succeeded", "echo")).Want(200)
	succeed := func() string { return s.Ended(s.Start("echo", nil), "succeeded").Text("id") }
	refusedFor := func(reason string) {
		t.Helper()
		id := succeed()
		Equal(t, len(firedBy(s.Client, id)), 0)
		Contains(t, string(s.Do("GET /v1/runs/"+id+"/history", nil).Body), "run.succeeded did not start handler", reason)
	}

	owner.Do("PUT /v1/handlers/thank", Object{"version": 2}).Want(200)
	Equal(t, len(firedBy(s.Client, succeed())), 0)
	picky := on("run.succeeded", "echo")
	picky["version"], picky["input_schema"] = 3, Object{"required": []string{"customer"}}
	owner.Do("PUT /v1/handlers/thank", picky).Refused(400, "invalid_request", `handler "thank": on[0]`, "input.customer: is required")
	picky["input_schema"] = Object{"properties": Object{"event": Object{"type": "object"}}}
	owner.Do("PUT /v1/handlers/thank", picky).Refused(400, "invalid_request", "input.event: got string, want object")
	picky["input_schema"] = Object{"properties": Object{"run_id": Object{"maxLength": 5}}}
	owner.Do("PUT /v1/handlers/thank", picky).Want(200)
	refusedFor("input.run_id")
	for _, version := range []string{"3", "2"} {
		owner.Do("DELETE /v1/handlers/thank?version="+version, nil).Want(200)
	}
	Equal(t, len(firedBy(s.Client, succeed())), 1)
	s.Revoke(owner)
	refusedFor("has been revoked")
}

func TestTriggerFiresExactlyOnceAcrossAKill(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600}).Want(200)
	s.Do("PUT /v1/handlers/thank", on("run.succeeded", "manual")).Want(200)
	var leases []Response
	for range 12 {
		s.Start("manual", nil)
		leases = append(leases, s.Lease("manual"))
	}
	process, doomed := s.ServeProcess(FreeAddress(t))
	answered := make(chan error, len(leases))
	var calls sync.WaitGroup
	for _, held := range leases {
		calls.Go(func() {
			_, err := doomed.Try("POST /v1/leases/complete", Object{"lease_token": held.Text("lease_token")})
			answered <- err
		})
	}
	Check(t, Receive(t, answered))
	process.Kill()
	calls.Wait()
	for _, held := range leases {
		s.Finish(held)
		Equal(t, fmt.Sprint(firedBy(s.Client, held.Text("run_id"))), `[thank {"event":"run.succeeded","run_id":"ID","handler":"manual","status":"succeeded"}]`)
	}
}
