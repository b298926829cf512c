package runs_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc/codes"

	"github.com/tenure/tenure/internal/runs"
	"github.com/tenure/tenure/internal/runs/temporal"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

// count runs a query for one number.
func count(s *Stack, sql string, args ...any) (n int) {
	s.T.Helper()
	Check(s.T, s.DB.QueryRow(s.T.Context(), sql, args...).Scan(&n))
	return n
}

func TestEndOfALeaseIsSentUntilTemporalTakesIt(t *testing.T) {
	t.Parallel()
	link := NewTemporalLink(t)
	s := NewWorking(t, link.Use)
	const finish = "RespondActivityTaskCompleted"
	for i, code := range []codes.Code{codes.Unavailable, codes.ResourceExhausted} {
		handler := fmt.Sprint("manual-", i)
		s.Do("PUT /v1/handlers/"+handler, Object{"lease_seconds": 3600}).Want(200)
		id := s.Start(handler, nil)
		held, before := s.LeaseWithJournal(handler), link.Refused(finish)
		link.Refuse(code, finish)
		held.Append(wait(Object{"key": "nap", "after_seconds": 0.5})).Want(200)
		held.Call("park", Object{}).Want(200)
		Eventually(t, "it has been refused twice", func() bool { return link.Refused(finish) >= before+2 })
		link.Refuse(codes.OK, finish)
		Equal(t, s.LeaseWithJournal(handler).Text("run_id"), id)
		Eventually(t, "no command is left", func() bool { return count(s, `SELECT count(*) FROM run_commands`) == 0 })
	}
}

// Temporal's count is approximate, and includes the tasks that timed out while a worker was paused.
func TestBacklogThatHasGoneHoldsUpNoNewRun(t *testing.T) {
	t.Parallel()
	link := NewTemporalLink(t)
	link.Backlog.Store(10)
	s := NewWorking(t, link.Use)
	id, left := s.Start("echo", nil), 30
	Eventually(t, "thirty runs have ended, one after another", func() bool {
		if s.Run(id).Text("status") == "succeeded" {
			id, left = s.Start("echo", nil), left-1
		}
		return left == 0
	})
}

func TestSignalThatTemporalRefusesHoldsUpNoCancel(t *testing.T) {
	t.Parallel()
	link := NewTemporalLink(t)
	s := NewWorking(t, link.Use, func(s *server.Settings) { s.TaskQueues = []string{"acme:*"} })
	queue := "baskets-" + s.Settings.Temporal.TaskQueue
	own := worker.New(s.Temporal(), queue, worker.Options{})
	own.RegisterWorkflow(Basket)
	Check(t, own.Start())
	defer own.Stop()
	s.Do("PUT /v1/handlers/basket", Object{"workflow": Object{"type": "Basket", "task_queue": queue}}).Want(200)

	// InvalidArgument is what Temporal says of a workflow's 10,001st signal.
	for code, forGood := range map[codes.Code]bool{codes.InvalidArgument: true, codes.PermissionDenied: false} {
		link.Refuse(code, "SignalWorkflowExecution")
		id := s.Start("basket", Object{"Items": 1})
		s.Reaches(id, "running")
		s.Do("POST /v1/runs/"+id+"/events", Object{"name": "add", "payload": "tea"}).Want(202)
		if forGood {
			Eventually(t, "the history says so", func() bool {
				return strings.Contains(string(s.Do("GET /v1/runs/"+id+"/history", nil).Body), "was dropped, since Temporal refused it for good")
			})
			Equal(t, count(s, `SELECT count(*) FROM run_events WHERE run_id = $1`, id), 0)
		}
		s.Do("POST /v1/runs/"+id+"/cancel", nil).Want(202)
		s.Ended(id, "cancelled")
	}
}

func TestPostgresOutageLongerThanALeaseUsesNoAttempt(t *testing.T) {
	t.Parallel()
	link := NewPostgresLink(t)
	s := NewWorking(t, link.Use)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 3600, "retry": Object{"max_attempts": 1}}).Want(200)
	id := s.Start("manual", nil)
	held := s.Lease("manual")
	direct, err := pgx.Connect(t.Context(), link.Direct)
	Check(t, err)
	defer direct.Close(t.Context())
	Eventually(t, "the frontend has noted that it is up", func() bool { return count(s, `SELECT count(*) FROM pulse`) == 1 })

	mend := link.Cut()
	_, err = direct.Exec(t.Context(), `UPDATE runs SET lease_expires_at = clock_timestamp() + interval '1 second'; SELECT pg_sleep(3)`)
	Check(t, err)
	mend()
	var beat Response
	Eventually(t, "the frontend is back", func() bool {
		beat = s.Do("POST /v1/leases/heartbeat", Object{"lease_token": held.Text("lease_token")})
		return beat.Status != 503
	})
	if beat.Status != 200 { // The machine was so busy that the worker's grace ran out too.
		s.Reschedule(id, "status = status")
		held = s.Lease("manual")
	}
	s.Finish(held)
	Equal(t, s.Ended(id, "succeeded").Raw("attempt"), "1")
}

func TestReconcilerFindsLostWorkflowsAmongManyAndWithoutTemporalsIndex(t *testing.T) {
	t.Parallel()
	for _, index := range []codes.Code{codes.OK, codes.PermissionDenied} {
		link := NewTemporalLink(t)
		link.Refuse(index, "ListWorkflowExecutions")
		// With starts refused, each run that the reconciler finds keeps its new command.
		link.Refuse(codes.PermissionDenied, "StartWorkflowExecution")
		s := New(t, link.Use)
		s.Start("echo", nil)
		_, err := s.DB.Exec(t.Context(), `
			INSERT INTO runs SELECT (json_populate_record(r, json_build_object('id', r.id || n))).* FROM runs r, generate_series(1, 60) n`)
		Check(t, err)
		log := slog.New(slog.DiscardHandler)
		client, err := temporal.Open(s.Settings.Temporal, log)
		Check(t, err)
		service := runs.New(runs.Deps{DB: s.DB, Temporal: client, Log: log})
		err = (&runs.Reconciler{Service: service}).Step(t.Context())
		service.Close()
		client.Close()
		Equal(t, err != nil, index != codes.OK)
		Equal(t, count(s, `SELECT count(DISTINCT run_id) FROM run_commands WHERE kind = 'start'`), 61)
	}
}
