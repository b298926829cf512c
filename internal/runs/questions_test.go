package runs_test

import (
	"encoding/json"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func asking(key, assignee string) Object {
	schema := json.RawMessage(`{"type":"object","description":"\u0000 \\u0000"}`)
	return wait(Object{"key": key, "question": Object{"message": "Go on?", "schema": schema, "assignee": assignee}})
}

func TestQuestionsAreListedByAssigneeHandlerAndTree(t *testing.T) {
	t.Parallel()
	s, root, parent := journaled(t)
	s.Do("PUT /v1/handlers/part", Object{"lease_seconds": 3600}).Want(200)
	child := wait(Object{"key": "child", "child": Object{"handler": "part"}})
	parent.Append(asking(`a\u0000`, "finance"), child).Want(200)
	middle := s.LeaseWithJournal("part")
	middle.Append(asking("b", "legal"), child).Want(200)
	s.LeaseWithJournal("part").Append(asking("c", "finance")).Want(200)
	s.Reaches(s.Start("approval", Object{"message": "?"}), "waiting")

	listed := func(c Client, query string) []string {
		return c.Do("GET /v1/questions?"+query, nil).Want(200).Each("items", "question_id")
	}
	Equal(t, listed(s.Client, ""), []string{`a\u0000`, "b", "c", "approve"})
	Equal(t, listed(s.Client, "cursor="+s.Do("GET /v1/questions?limit=3", nil).Text("next_cursor")), []string{"approve"})
	Equal(t, listed(s.Client, "assignee=finance"), []string{`a\u0000`, "c"})
	Equal(t, listed(s.Client, "handler=part&assignee=finance"), []string{"c"})
	Equal(t, listed(s.Client, "run_id="+root), []string{`a\u0000`, "b", "c"})
	Equal(t, listed(s.Client, "run_id="+middle.Text("run_id")), []string{"b", "c"})
	Equal(t, listed(s.Client, "namespace=other"), []string{})
	Equal(t, listed(s.As("other", "x", "*"), ""), []string{})
	narrow := s.As("acme", "x", "run_answer:default:part")
	Equal(t, [][]string{listed(narrow, "run_id="+root), listed(narrow, "run_id="+root+"&question_id=a%5Cu0000")}, [][]string{{"b", "c"}, {}})
	s.As("acme", "x", "run_start").Do("GET /v1/questions", nil).Refused(403, "forbidden")
	link := tokenFor(s.Client, root, "answer")
	Equal(t, listed(link, "run_id="+root), []string{`a\u0000`})
	link.Do("GET /v1/questions", nil).Refused(403, "forbidden")

	one := func(id, key string) Response {
		return s.Do("GET /v1/questions?run_id="+id+"&question_id="+key, nil).Want(200)
	}
	narrow.Do("POST /v1/runs/"+middle.Text("run_id")+"/answers", Object{"question_id": "b", "action": "accept", "payload": Object{"n": 1}}).Want(202)
	over := one(middle.Text("run_id"), "b")
	Equal(t, []string{over.Text("items.0.answer.actor.subject_id"), over.Raw("items.0.answer.payload")}, []string{"x", `{"n":1}`})
	s.Finish(parent.Response)
	Equal(t, listed(s.Client, "handler=manual"), []string{})
	closed := one(root, "a%5Cu0000")
	Equal(t, closed.Raw("items.0.answer") == "null" && closed.Raw("items.0.closed_at") != "null", true)
}
