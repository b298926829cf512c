package runs_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
	"github.com/tenure/tenure/server"
)

type childCall struct {
	Handler   string `json:"handler"`
	Input     any    `json:"input,omitempty"`
	TimeoutMS int    `json:"timeout_ms,omitempty"`
}

// parent starts the child that its input describes, and says how that ended.
var parent = tenure.NewHandler("parent", tenure.Options{}, func(ctx *tenure.Context, in childCall) (string, error) {
	var options []tenure.WaitOption
	if in.TimeoutMS != 0 {
		options = append(options, tenure.Timeout(time.Duration(in.TimeoutMS)*time.Millisecond))
	}
	result, err := tenure.Child[any](ctx, "child", in.Handler, in.Input, options...)
	if ended, ok := errors.AsType[*tenure.ChildError](err); ok {
		return fmt.Sprint(ended.Status, " ", ended.Code), nil
	}
	if errors.Is(err, tenure.ErrTimedOut) {
		return "too late", nil
	}
	return fmt.Sprint("got ", result), err
})

func childrenOf(c Client, id, field string) []string {
	c.T.Helper()
	return c.Do("GET /v1/runs?parent_id="+id, nil).Want(200).Each("items", field)
}

// onlyChild waits until a run waits, and returns the child that it waits for.
func onlyChild(c Client, id string) string {
	c.T.Helper()
	child := c.Reaches(id, "waiting").Text("waiting.0.child.run_id")
	Equal(c.T, childrenOf(c, id, "id"), []string{child})
	return child
}

func TestParentHoldsNoWorkerWhileItsChildRuns(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.ServeWith(tenure.Worker{Concurrency: 1}, parent, tenure.NewHandler("double", tenure.Options{}, func(_ *tenure.Context, n int) (int, error) { return 2 * n, nil }))
	id := s.Start("parent", childCall{Handler: "parent", Input: childCall{Handler: "double", Input: 21}})
	run := s.Ended(id, "succeeded")
	Equal(t, run.Text("result"), "got got 42")
	Equal(t, run.Raw("parent_id"), "null")
	Equal(t, childrenOf(s.Client, id, "parent_id"), []string{id})
	Equal(t, childrenOf(s.Client, childrenOf(s.Client, id, "id")[0], "handler"), []string{"double"})
}

func TestParentLearnsHowItsChildEnded(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(parent)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)

	failing := s.Start("parent", childCall{Handler: "manual"})
	s.Do("POST /v1/leases/fail", Object{
		"lease_token": s.Lease("manual").Text("lease_token"), "error": Object{"code": "broken", "message": "no"}, "retryable": false,
	}).Want(200)
	Equal(t, s.Ended(failing, "succeeded").Text("result"), "failed broken")

	abandoned := s.Start("parent", childCall{Handler: "manual"})
	s.Do("POST /v1/runs/"+onlyChild(s.Client, abandoned)+"/cancel", nil).Want(202)
	Equal(t, s.Ended(abandoned, "succeeded").Text("result"), "cancelled ")

	late := s.Start("parent", childCall{Handler: "manual", TimeoutMS: 3_600_000})
	onlyChild(s.Client, late)
	s.ExpireWait(late)
	Equal(t, s.Ended(late, "succeeded").Text("result"), "too late")
	Equal(t, childrenOf(s.Client, late, "status"), []string{"cancelled"})
}

func TestEndingAParentCancelsItsDescendants(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(parent)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	id := s.Start("parent", childCall{Handler: "parent", Input: childCall{Handler: "manual"}})
	child := onlyChild(s.Client, id)
	grandchild, held := onlyChild(s.Client, child), Object{"lease_token": s.Lease("manual").Text("lease_token")}

	Equal(t, s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202).Text("status"), "cancelled")
	Equal(t, s.Run(child).Text("status"), "cancelled")
	Equal(t, s.Do("POST /v1/leases/heartbeat", held).Raw("cancel_requested"), "true")
	s.Do("POST /v1/leases/release", held).Want(200)
	s.Ended(grandchild, "cancelled")

	timed := s.Do("POST /v1/runs", Object{"handler": "parent", "input": childCall{Handler: "manual"}, "timeout_seconds": 3600}).Want(202).Text("id")
	onlyChild(s.Client, timed)
	s.ExpireRun(timed)
	s.Ended(timed, "timed_out")
	Equal(t, childrenOf(s.Client, timed, "status"), []string{"cancelled"})
}

func TestChildrenStartOnceAndOnlyIfAllCan(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	s.Do("PUT /v1/handlers/count", Object{"input_schema": Object{"type": "integer"}}).Want(200)
	id := s.Start("manual", nil)
	token := s.Lease("manual").Text("lease_token")
	suspend := func(c Client, key string, second Object) Response {
		return c.Do("POST /v1/leases/suspend", Object{"lease_token": token, "waits": []Object{
			{"key": "first", "child": Object{"handler": "count", "input": 1}}, {"key": key, "child": second},
		}})
	}
	sound := Object{"handler": "count", "input": 2}
	suspend(s.As("acme", "worker", "run_work", "run_start:default:manual"), "second", sound).Refused(403, "forbidden", "run_start", "count")
	suspend(s.Client, "second", Object{"handler": "absent"}).Refused(404, "not_found", "absent")
	suspend(s.Client, "second", Object{"handler": "count", "input": "two"}).Refused(400, "invalid_request", "waits[1].child.input")
	suspend(s.Client, id, Object{"handler": "manual", "run_id": id}).Refused(400, "invalid_request", "set by the server")
	Equal(t, childrenOf(s.Client, id, "id"), []string{})

	for range 2 {
		suspend(s.Client, "second", sound).Want(200)
	}
	Equal(t, len(childrenOf(s.Client, id, "id")), 2)
	for range 2 {
		Equal(t, s.Run(id).Text("status"), "waiting")
		child := s.Lease("count")
		s.Do("POST /v1/leases/complete", `{"lease_token":`+child.Raw("lease_token")+`,"result":`+child.Raw("input")+`.0}`).Want(200)
	}
	resumed := s.Lease("manual")
	Equal(t, resumed.Raw("checkpoints.first.result")+" "+resumed.Raw("checkpoints.second.result"), "1.0 2.0")
}

func TestHandlerThatStartsItselfIsStopped(t *testing.T) {
	t.Parallel()
	s := NewWorking(t)
	s.Serve(tenure.NewHandler("endless", tenure.Options{MaxAttempts: 1}, func(ctx *tenure.Context, _ any) (any, error) {
		return tenure.Child[any](ctx, "again", "endless", nil)
	}))
	Contains(t, s.Ended(s.Start("endless", nil), "failed").Text("error.message"), "more than 16 runs deep")
}

func TestTreeOfRunsIsBounded(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.Limits.TreeRuns = 3 })
	s.Serve(tenure.NewHandler("deep", tenure.Options{MaxAttempts: 1}, func(ctx *tenure.Context, _ any) (any, error) {
		return tenure.Child[any](ctx, "child", "deep", nil)
	}))
	Contains(t, s.Ended(s.Start("deep", nil), "failed").Text("error.message"), "3 open runs under it, which is the limit")
	Equal(t, count(s, `SELECT count(*) FROM runs`), 4)
}

func TestLargeTreeIsCancelledInBatches(t *testing.T) {
	t.Parallel()
	link := NewTemporalLink(t)
	s := NewWorking(t, link.Use)
	s.Do("PUT /v1/handlers/manual", Object{}).Want(200)
	id := s.Start("manual", nil)
	held := s.LeaseWithJournal("manual")
	link.Refuse(codes.PermissionDenied, "StartWorkflowExecution") // Cancelling needs nothing of Temporal.
	held.Append(wait(Object{"key": "fan", "children": Object{"handler": "manual", "count": 130, "concurrency": 130, "inputs": make([]int, 130)}})).Want(200)
	held.Call("park", Object{}).Want(200)
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	Eventually(t, "all are cancelled", func() bool { return count(s, `SELECT count(*) FROM runs WHERE status = 'cancelled'`) == 131 })
	// xmin is the transaction that last wrote a row.
	Equal(t, count(s, `SELECT max(n) FROM (SELECT count(*) n FROM runs WHERE parent_id IS NOT NULL GROUP BY xmin::text) batches`), 100)
}
