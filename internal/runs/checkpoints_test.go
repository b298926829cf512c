package runs_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestStepsThatEndTogetherEachGetTheirOwnOutcome(t *testing.T) {
	t.Parallel()
	const steps = 12
	s := NewWorking(t)
	s.Do("PUT /v1/handlers/manual", Object{"lease_seconds": 600}).Want(200)
	leases := map[string]Response{}
	for _, name := range []string{"plain", "repeated", "cancelled", "lost", "locked"} {
		s.Start("manual", nil)
		leases[name] = s.Lease("manual")
	}
	s.Do("POST /v1/runs/"+leases["cancelled"].Text("run_id")+"/cancel", nil).Want(202)
	s.Do("POST /v1/leases/release", Object{"lease_token": leases["lost"].Text("lease_token")}).Want(200)
	lock, err := s.DB.Begin(t.Context())
	Check(t, err)
	_, err = lock.Exec(t.Context(), `SELECT FROM runs WHERE id = $1 FOR UPDATE`, leases["locked"].Text("run_id"))
	Check(t, err)

	save := func(calls *errgroup.Group, name string, step int, want string) {
		body := Object{"lease_token": leases[name].Text("lease_token"), "key": fmt.Sprint(step), "value": fmt.Sprint(name, " é\\", step)}
		calls.Go(func() error {
			answer, err := s.Try("POST /v1/leases/checkpoint", body)
			if err == nil && !strings.Contains(string(answer.Body), want) {
				err = fmt.Errorf("step %d of the %s run got %s", step, name, answer.Body)
			}
			return err
		})
	}
	const goOn = `"cancel_requested":false`
	var waiting, others errgroup.Group
	save(&waiting, "locked", 0, goOn)
	for step := range steps {
		save(&others, "plain", step, goOn)
		save(&others, "repeated", step, goOn)
		save(&others, "repeated", step, goOn)
		save(&others, "cancelled", step, `"cancel_requested":true`)
		save(&others, "lost", step, `"lease_lost"`)
	}
	Check(t, others.Wait())
	Check(t, lock.Rollback(t.Context()))
	Check(t, waiting.Wait())

	for name, want := range map[string]int{"plain": steps, "repeated": steps, "cancelled": steps, "lost": 0, "locked": 1} {
		history := strings.Fields(s.History(leases[name].Text("run_id")))
		Equal(t, len(slices.DeleteFunc(history, func(entry string) bool { return !strings.HasPrefix(entry, "step") })), want)
		for step := range want {
			stored := s.Do("POST /v1/leases/checkpoint/read", Object{"lease_token": leases[name].Text("lease_token"), "key": fmt.Sprint(step)})
			Equal(t, stored.Want(200).Text("value"), fmt.Sprint(name, " é\\", step))
		}
	}
}
