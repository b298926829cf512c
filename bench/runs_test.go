package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	. "github.com/tenure/tenure/internal/test/testkit"
	tenure "github.com/tenure/tenure/sdk/go"
)

// bareTemporal starts a worker on the stack's Temporal, and returns the load of a workflow with an activity for each step.
func bareTemporal(b *testing.B, s *Stack) func(steps int) work {
	temporal, queue := s.Temporal(), s.Settings.Temporal.TaskQueue+"-bare"
	bare := worker.New(temporal, queue, worker.Options{MaxConcurrentActivityTaskPollers: 4, MaxConcurrentWorkflowTaskPollers: 4})
	bare.RegisterActivityWithOptions(func(n int) (int, error) { return n + 1, nil }, activity.RegisterOptions{Name: "add"})
	bare.RegisterWorkflowWithOptions(func(ctx workflow.Context, steps int) (n int, err error) {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
		for n < steps && err == nil {
			err = workflow.ExecuteActivity(ctx, "add", n).Get(ctx, &n)
		}
		return n, err
	}, workflow.RegisterOptions{Name: "count"})
	Check(b, bare.Start())
	b.Cleanup(bare.Stop)
	return func(steps int) work {
		return func(ctx context.Context, _ int) error {
			run, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: queue}, "count", steps)
			if err != nil {
				return err
			}
			return run.Get(ctx, nil)
		}
	}
}

// counter is a user's Go handler that does as many steps as its input says.
var counter = tenure.NewHandler("count", tenure.Options{}, func(ctx *tenure.Context, steps int) (n int, err error) {
	for n < steps && err == nil {
		n, err = tenure.Step(ctx, fmt.Sprint("step-", n), func(context.Context) (int, error) { return n + 1, nil })
	}
	return n, err
})

func BenchmarkRunsBesideTemporal(b *testing.B) {
	s := NewWorking(b)
	bare := bareTemporal(b, s)
	for _, steps := range []int{1, 10} {
		for _, clients := range []int{1, 32} {
			b.Run(fmt.Sprintf("steps=%d/clients=%d", steps, clients), func(b *testing.B) {
				compare(b, clients, toSuccess(s.Client, "countdown", Object{"steps": steps}), bare(steps))
			})
		}
	}
}

// DBOS is a library, so the peer is a small HTTP server around it, on the same Postgres.
func BenchmarkRunsBesideDBOS(b *testing.B) {
	const clients = 16
	s := NewWorking(b)
	s.ServeWith(tenure.Worker{Concurrency: clients}, counter)
	program, address := filepath.Join(b.TempDir(), "dbos"), FreeAddress(b)
	Equal(b, Run(b, exec.Command("go", "build", "-C", Root("bench", "peers"), "-o", program, "./dbos")).Code, 0)
	Spawn(b, Command(nil, program, Database(b), address)).Await("listening")
	for _, steps := range []int{1, 10, 100} {
		b.Run(fmt.Sprint("steps=", steps), func(b *testing.B) {
			r := rates(b, clients, toSuccess(s.Client, "countdown", Object{"steps": steps}), toSuccess(s.Client, "count", steps), func(context.Context, int) error {
				response, err := s.At("http://"+address).Try(fmt.Sprint("POST /run?steps=", steps), nil)
				if err == nil && string(response.Body) != fmt.Sprint(steps) {
					err = fmt.Errorf("DBOS answered %s", response.Body)
				}
				return err
			})
			b.ReportMetric(0, "ns/op")
			for i, name := range []string{"built-in", "go-over-http", "dbos"} {
				b.ReportMetric(r[i]*float64(steps), name+"-steps/s")
			}
			b.ReportMetric(r[0]/r[2], "ratio")
		})
	}
}

// stocked returns an installation that holds that many ended runs, all copies of a real one, and an id among them.
func stocked(b *testing.B, count int) (*Stack, string) {
	s := New(b)
	id := s.Start("echo", Object{"text": "a small input"})
	s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
	_, err := s.DB.Exec(b.Context(), fmt.Sprintf(`
		INSERT INTO runs SELECT (json_populate_record(r, json_build_object(
			'id', 'run_' || md5(n::text), 'status', 'succeeded', 'created_at', r.created_at - n * interval '1 second'))).*
		FROM runs r, generate_series(2, %d) n;
		INSERT INTO run_history SELECT id, seq, at, entry FROM runs, run_history WHERE id <> run_id`, count))
	Check(b, err)
	_, err = s.DB.Exec(b.Context(), `VACUUM ANALYZE`)
	Check(b, err)
	return s, id
}

// answered is a request that must get that status.
func answered(c Client, status int, route string, body any) work {
	return func(context.Context, int) error {
		response, err := c.Try(route, body)
		if err == nil && response.Status != status {
			err = fmt.Errorf("%s: %s", route, response.Body)
		}
		return err
	}
}

// The baseline holds 1,000 runs. Starts are measured last and in another namespace. Neither side has a Temporal.
func BenchmarkRunsAmongAHundredThousand(b *testing.B) {
	many, manyID := stocked(b, 100_000)
	few, fewID := stocked(b, 1000)
	b.Run("get", func(b *testing.B) {
		compare(b, 4, answered(many.Client, 200, "GET /v1/runs/"+manyID, nil), answered(few.Client, 200, "GET /v1/runs/"+fewID, nil))
	})
	for _, filter := range []string{"", "handler=echo", "status=cancelled", "tag=none"} {
		b.Run("list/"+filter, func(b *testing.B) {
			compare(b, 4, answered(many.Client, 200, "GET /v1/runs?"+filter, nil), answered(few.Client, 200, "GET /v1/runs?"+filter, nil))
		})
	}
	b.Run("start", func(b *testing.B) {
		const route = "POST /v1/runs?namespace=new"
		compare(b, 4, answered(many.Client, 202, route, Object{"handler": "echo"}), answered(few.Client, 202, route, Object{"handler": "echo"}))
	})
}

// residentMB reads a process's memory from /proc: VmRSS is what it holds now, and VmHWM its peak.
func residentMB(b *testing.B, p *Process, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	Check(b, err)
	return statusMB(b, string(status), field)
}

func statusMB(b *testing.B, status, field string) float64 {
	kB, err := strconv.ParseFloat(regexp.MustCompile(field + `:\s*(\d+)`).FindStringSubmatch(status)[1], 64)
	Check(b, err)
	return kB / 1000
}

func BenchmarkRunsIdleFrontend(b *testing.B) {
	process, c := NewWorking(b).ServeProcess(FreeAddress(b))
	c.Ended(c.Start("echo", 1), "succeeded")
	c.MCP("tools/list", nil).Want(200)
	time.Sleep(5 * time.Second)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(residentMB(b, process, "VmRSS"), "MB")
}
