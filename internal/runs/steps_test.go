package runs_test

import (
	"fmt"
	"strings"
	"testing"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/sdk/v1"

	"github.com/tenure/tenure/internal/runs"
	. "github.com/tenure/tenure/internal/test/testkit"
)

func timeline(c Client, id, query string) (rows []string, steps []runs.RunStep) {
	c.Do("GET /v1/runs/"+id+"/steps?"+query, nil).Want(200).Decode("items", &steps)
	for _, s := range steps {
		rows = append(rows, fmt.Sprint(s.Place, " ", s.Kind, " ", s.Key, " ", s.Status))
	}
	return rows, steps
}

func TestStepsShowEachTryWaitAndAttempt(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	failed := Object{"kind": "failure", "key": "pay", "seconds": 2, "error": Object{"type": "KeyError", "message": "'customer'", "stack": strings.Repeat("at pay\n", 500)}}
	l.Append(step("load", Object{"n": 1}), step("large", strings.Repeat("x", 5000)), Object{"kind": "usage", "number": 1, "key": "pay", "usage": Object{"usd": 0.5}}, failed).Want(200)
	l.Call("fail", Object{"error": Object{"message": "first"}, "strike": []string{"pay"}}).Want(200)
	l = s.LeaseWithJournal("manual")
	l.Append(step("pay", nil), asking("approve", ""), wait(Object{"key": "late", "event": "go", "after_seconds": 0}),
		wait(Object{"key": "nap", "after_seconds": 0}), wait(Object{"key": "child", "child": Object{"handler": "manual"}}),
		Object{"kind": "retry", "key": "mail", "after_seconds": 3600, "error": Object{"message": "429"}}).Want(200)
	s.Do("POST /v1/runs/"+id+"/answers", Object{"question_id": "approve", "action": "decline"}).Want(202)

	rows, steps := timeline(s.Client, id, "")
	Equal(t, rows, []string{
		"1 attempt attempt 1 failed", "2 step load succeeded", "3 step large succeeded", "4 step pay succeeded", "5 attempt attempt 2 running",
		"6 question approve declined", "7 event late timed_out", "8 sleep nap succeeded", "9 child child waiting", "10 step mail waiting",
	})
	pay := steps[3]
	Equal(t, []any{pay.TryCount, pay.Tries[0].Error, pay.Tries[0].EndedAt.Sub(pay.StartedAt).Seconds(), pay.Tries[1].Error, pay.Usage["usd"]},
		[]any{2, "KeyError: 'customer'", 2.0, "", 0.5})
	Contains(t, pay.Error.Stack, "at pay")
	Equal(t, []any{steps[0].Error.Message, string(steps[1].Result), string(steps[2].Result), steps[2].ResultBytes, steps[5].AnsweredBy},
		[]any{"first", `{"n":1}`, "", 5002, "admin"})
	Equal(t, s.Run(steps[8].ChildID).Text("parent_id"), id)

	s.Finish(l.Response)
	rows, _ = timeline(s.Client, id, "start=-2")
	Equal(t, rows, []string{"9 child child closed", "10 step mail closed"})
	rows, _ = timeline(s.Client, id, "limit=1&cursor="+s.Do("GET /v1/runs/"+id+"/steps?start=3&limit=2", nil).Text("next_cursor"))
	Equal(t, rows, []string{"5 attempt attempt 2 succeeded"})
	s.As("acme", "x", "run_cancel").Do("GET /v1/runs/"+id+"/steps", nil).Refused(403, "forbidden")
}

func TestTemporalShowsAFailedAttemptAndWhatTheRunWaitsFor(t *testing.T) {
	t.Parallel()
	s, id, l := journaled(t)
	l.Call("fail", Object{"error": Object{"code": "no_customer", "message": "who?"}}).Want(200)
	l = s.LeaseWithJournal("manual")
	page := l.Append(step("load", 1), wait(Object{"key": "`[x](y)", "event": "go", "after_seconds": 3600})).Want(200)
	l.Call("park", Object{"after": lastSeq(page)}).Want(200)

	temporal := s.Temporal()
	var seen string
	Eventually(t, "the workflow waits", func() bool {
		seen = ""
		for all := temporal.GetWorkflowHistory(t.Context(), id, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
			e, err := all.Next()
			Check(t, err)
			seen += string(e.GetUserMetadata().GetSummary().GetData()) + e.GetActivityTaskFailedEventAttributes().GetFailure().GetMessage()
		}
		return strings.Contains(seen, "waits for `")
	})
	Contains(t, seen, `"attempt 1"`, "no_customer: who?", `"attempt 2"`, "\"waits for `'[x](y)`\"")

	answer, err := temporal.QueryWorkflow(t.Context(), id, "", "__temporal_workflow_metadata")
	Check(t, err)
	var shown sdk.WorkflowMetadata
	Check(t, answer.Get(&shown))
	Equal(t, shown.CurrentDetails, "**waiting**\n\nLast step: `load`\n\nWaits for `'[x](y)`")
}
