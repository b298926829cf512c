package runs_test

import (
	"errors"
	"testing"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// Basket is a workflow as a user already has it: it knows nothing of Tenure.
func Basket(ctx workflow.Context, in struct{ Items int }) (items []string, err error) {
	if in.Items < 0 {
		return nil, errors.New("a basket cannot be less than empty")
	}
	added := workflow.GetSignalChannel(ctx, "add")
	for len(items) < in.Items {
		if err := workflow.Await(ctx, func() bool { return added.Len() > 0 }); err != nil {
			return nil, err
		}
		var item string
		added.Receive(ctx, &item)
		items = append(items, item)
	}
	return items, nil
}

func TestPlainTemporalWorkflowIsARunAndATask(t *testing.T) {
	t.Parallel()
	s := NewWorking(t, func(s *server.Settings) { s.TaskQueues = []string{"acme:baskets"} })
	client := s.Temporal()
	own := worker.New(client, "baskets", worker.Options{})
	own.RegisterWorkflow(Basket)
	Check(t, own.Start())
	defer own.Stop()

	on := func(queue string) Object {
		return Object{"mcp": true, "workflow": Object{"type": "Basket", "task_queue": queue}}
	}
	s.Do("PUT /v1/handlers/basket", on("payroll")).Refused(403, "forbidden", "--allow-task-queue acme:payroll")
	s.As("other", "x", "*").Do("PUT /v1/handlers/basket", on("baskets")).Refused(403, "forbidden")
	s.Do("PUT /v1/handlers/basket", on("baskets")).Want(200)

	id := s.Tool("basket_v1", Object{"Items": 2}).Text("result.taskId")
	s.Do("POST /v1/runs/"+id+"/events", Object{"name": "add", "payload": "tea"}).Want(202)
	s.Reaches(id, "running")
	s.Tool("tenure_raise_execution_event_v1", Object{"run_id": id, "name": "add", "payload": "milk"}).Want(200)
	Equal(t, s.Task(id, "completed").Raw("result.result.structuredContent"), `["tea","milk"]`)

	id = s.Tool("basket_v1", Object{"Items": 1}).Text("result.taskId")
	s.Reaches(id, "running")
	s.MCP("tasks/cancel", Object{"taskId": id}).Want(200)
	s.Task(id, "cancelled")
	Equal(t, temporal.IsCanceledError(client.GetWorkflow(t.Context(), id+".workflow", "").Get(t.Context(), nil)), true)

	Contains(t, s.Ended(s.Start("basket", Object{"Items": -1}), "failed").Text("error.message"), "less than empty")
}
