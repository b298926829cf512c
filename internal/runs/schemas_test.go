package runs_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

var (
	// manyNumbers is too long to be checked in a transaction.
	manyNumbers = slices.Repeat([]any{1}, 30_000)
	lastIsWrong = append(slices.Clone(manyNumbers), "x")
	numbers     = Object{"items": Object{"type": "number"}}
	// endless takes 2^60 steps on endlessText.
	endless     = Object{"type": "string", "pattern": "^(?=(a+)+$)"}
	endlessText = strings.Repeat("a", 60) + "!"
)

func TestSlowCheckOfAnInputIsDoneBetweenTwoTransactions(t *testing.T) {
	t.Parallel()
	s := New(t)
	s.Do("PUT /v1/handlers/sum", Object{"input_schema": numbers}).Want(200)
	s.Do("PUT /v1/handlers/endless", Object{"input_schema": endless}).Want(200)
	// A sequence counts the transactions that are rolled back too.
	_, err := s.DB.Exec(t.Context(), `
		CREATE SEQUENCE begun;
		ALTER TABLE idempotency_receipts ADD begun bigint DEFAULT nextval('begun')`)
	Check(t, err)
	start := func(handler string, input any, key string, transactions int) Response {
		before := count(s, `SELECT nextval('begun')`)
		answer := s.Do("POST /v1/runs", Object{"handler": handler, "input": input}, "Idempotency-Key", key)
		Equal(t, count(s, `SELECT nextval('begun')`)-before-1, transactions)
		return answer
	}
	start("sum", []int{1}, "small", 1).Want(202)
	id := start("sum", manyNumbers, "large", 2).Want(202).Text("id")
	Equal(t, start("sum", manyNumbers, "large", 1).Text("id"), id)
	start("sum", lastIsWrong, "wrong", 2).Refused(400, "invalid_request", "input[30000]: got string, want number")
	start("endless", endlessText, "endless", 2).Refused(400, "invalid_request", "input: cannot be checked", "Simplify the pattern")
	Equal(t, count(s, `SELECT count(*) FROM runs`), 2)
}

func TestSlowChecksOfChildrenQuestionsAnswersAndResults(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/part", Object{"input_schema": numbers}).Want(200)
	s.Do("PUT /v1/handlers/whole", Object{"output_schema": numbers, "lease_seconds": 3600}).Want(200)
	id := s.Start("whole", nil)
	held := s.LeaseWithJournal("whole")

	fanOut := func(last any) Object {
		return wait(Object{"key": "fan", "children": Object{"handler": "part", "count": 3, "inputs": []any{manyNumbers, manyNumbers, last}}})
	}
	child := wait(Object{"key": "one", "child": Object{"handler": "part", "input": manyNumbers}})
	held.Append(child, fanOut(lastIsWrong)).Refused(400, "invalid_request", "inputs[2][30000]")
	Equal(t, len(childrenOf(s.Client, id, "id")), 0)
	held.Append(child, fanOut(manyNumbers)).Want(200)
	Equal(t, len(childrenOf(s.Client, id, "id")), 4)

	fields := Object{"text": endless}
	for i := range 200 {
		fields[fmt.Sprint("field", i)] = Object{"type": "boolean"}
	}
	ask := func(schema Object) Response {
		return held.Append(wait(Object{"key": "q", "question": Object{"message": "Well?", "schema": schema}}))
	}
	ask(Object{"type": "object", "properties": fields, "minProperties": -1}).Refused(400, "invalid_request", "schema.minProperties")
	ask(Object{"type": "object", "properties": fields}).Want(200)
	answer(s.Client, id, "q", Object{"text": endlessText}).Refused(400, "invalid_request", "payload: cannot be checked")
	answer(s.Client, id, "q", Object{"text": strings.Repeat("a", 200_000)}).Want(202)

	held.Call("complete", Object{"result": lastIsWrong}).Refused(400, "invalid_request", "result[30000]")
	held.Call("complete", Object{"result": manyNumbers}).Want(200)
	s.Ended(id, "succeeded")
}

func TestTriggerWhoseCheckIsTooCostlyUndoesNothing(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	for name, field := range map[string]string{"costly": "message", "cheap": "code"} {
		trigger := on("run.failed", "manual")
		trigger["input_schema"] = Object{"properties": Object{"error": Object{"properties": Object{field: endless}}}}
		s.Do("PUT /v1/handlers/"+name, trigger).Want(200)
	}
	id := s.Start("manual", nil)
	s.LeaseWithJournal("manual").Call("fail", Object{"error": Object{"code": "a", "message": endlessText}, "retryable": false}).Want(200)
	s.Ended(id, "failed")
	Equal(t, s.Do("GET /v1/runs?tag=trigger:"+id, nil).Each("items", "handler"), []string{"cheap"})
	Contains(t, s.Do("GET /v1/runs/"+id+"/history", nil).Raw("items"), "did not start handler", "cannot be checked")
}

func TestDeclaredScheduleWhoseCheckIsTooCostlyIsNotStored(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	defs := Object{"d60": Object{"$ref": "#"}}
	for i := range 60 {
		next := Object{"$ref": fmt.Sprint("#/$defs/d", i+1)}
		defs[fmt.Sprint("d", i)] = Object{"anyOf": []Object{next, next}}
	}
	schema := Object{"not": Object{"$ref": "#/$defs/d0"}, "$defs": defs}
	s.Do("PUT /v1/handlers/nightly", Object{"cron": "@daily", "input_schema": schema}).Refused(400, "invalid_request", "cron", "cannot be checked")
	s.Do("GET /v1/handlers/nightly", nil).Want(404)
}
