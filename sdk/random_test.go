package sdk_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/workflows"
)

var (
	seed     = flag.Uint64("seed", 1, "of the random handlers, and of where their leases are cut")
	programs = flag.Int("programs", 8, "how many random handlers each worker runs")
)

// node is part of a random handler. The README beside scenarios.json says what each kind does.
type node struct {
	Kind  string `json:"kind"`
	Key   string `json:"key"`
	MS    int    `json:"ms,omitempty"`
	Nodes []node `json:"nodes,omitempty"`
}

// program is a random handler and what befalls its run.
type program struct {
	random *rand.Rand
	keys   int
	events []string
	log    effectLog
	root   node

	id   string
	cuts int
}

func (p *program) grow(depth int) node {
	p.keys++
	n := node{Key: fmt.Sprint("k", p.keys)}
	if depth == 0 || (depth < 3 && p.random.IntN(4) == 0) {
		switch n.Kind = []string{"step", "step", "catch", "catch", "sleep", "event"}[p.random.IntN(6)]; n.Kind {
		case "sleep":
			n.MS = []int{1, 10, 30, 60, 1300}[p.random.IntN(5)]
		case "event":
			p.events = append(p.events, n.Key)
		}
		return n
	}
	inner := node{Kind: []string{"seq", "all", "race", "race"}[p.random.IntN(4)], Key: n.Key + "-inner"}
	for range 2 + p.random.IntN(2) {
		inner.Nodes = append(inner.Nodes, p.grow(depth-1))
	}
	n.Kind, n.Nodes = "act", []node{inner}
	return n
}

const mostCuts = 4

// cutter ends leases at random points, as a worker's crash would, and notes what each new lease finds finished.
type cutter struct {
	*Stack
	wake func(runID string) error

	mu    sync.Mutex
	byRun map[string]*program
}

func (c *cutter) observe(call leaseCall) (outage bool) {
	c.mu.Lock()
	p := c.byRun[call.runID]
	cut := p != nil && strings.HasSuffix(call.path, "/journal") && p.cuts < mostCuts && p.random.IntN(8) == 0
	if cut {
		p.cuts++
	}
	c.mu.Unlock()
	var err error
	switch ctx := context.Background(); {
	case cut:
		if _, err = c.DB.Exec(ctx, `UPDATE runs SET lease_expires_at = now() WHERE id = $1 AND lease_hash IS NOT NULL`, call.runID); err == nil {
			_ = c.wake(call.runID) // The run may have ended.
		}
	case p != nil && call.path == "/v1/leases/poll":
		rows, _ := c.DB.Query(ctx, `SELECT key FROM run_checkpoints WHERE run_id = $1 AND by_worker`, call.runID)
		var finished []string
		if finished, err = pgx.CollectRows(rows, pgx.RowTo[string]); err == nil {
			err = p.log.note("lease " + strings.Join(finished, " "))
		}
	}
	if err != nil {
		c.T.Error(err)
	}
	return false
}

func TestRandomHandlersSeeTheSameOnEveryPass(t *testing.T) {
	eachJournalWorker(t, func(t *testing.T, command func([]string) *exec.Cmd) {
		s := NewWorking(t)
		temporal := s.Temporal()
		c := &cutter{Stack: s, byRun: map[string]*program{}, wake: func(id string) error {
			return temporal.SignalWorkflow(context.Background(), id, "", workflows.WakeSignal, nil)
		}}
		spawnTapped(s, command, c.observe)

		var all []*program
		for i := range *programs {
			p := &program{random: rand.New(rand.NewPCG(*seed, uint64(i))), log: newEffectLog(t)}
			// The last sleep ends the lease, so each handler is replayed whole at least once.
			p.root = node{Kind: "act", Key: "root", Nodes: []node{{Kind: "seq", Key: "top", Nodes: []node{p.grow(3), {Kind: "sleep", Key: "last", MS: 2500}}}}}
			p.random.Shuffle(len(p.events), func(a, b int) { p.events[a], p.events[b] = p.events[b], p.events[a] })
			func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				p.id = s.Start("program", Object{"log": p.log, "node": p.root})
				c.byRun[p.id], all = p, append(all, p)
			}()
		}
		// The events trickle in, so that they meet runs that are queued, running and waiting.
		for round, left := 0, true; left; round++ {
			left = false
			time.Sleep(100 * time.Millisecond)
			for _, p := range all {
				if round < len(p.events) {
					left = true
					s.Do("POST /v1/runs/"+p.id+"/events", Object{"name": p.events[round]})
				}
			}
		}
		cuts := 0
		for i, p := range all {
			result := s.Ended(p.id, "succeeded").Text("result")
			if fault := p.check(result); fault != "" {
				t.Errorf("handler %d of seed %d: %s\n%+v\n%s", i, *seed, fault, p.root, strings.Join(p.log.lines(), "\n"))
			}
			cuts += strings.Count(s.History(p.id), "attempt_failed")
		}
		Equal(t, cuts >= *programs/2, true)
	})
}

// check reads what the handler noted over all its passes, and returns the first fault.
func (p *program) check(result string) string {
	saw, finished, ran, leases := map[string]string{"root": result}, map[string]bool{}, map[string]int{}, 0
	for _, line := range p.log.lines() {
		switch words := strings.Fields(line); words[0] {
		case "lease":
			leases++
			for _, key := range words[1:] {
				finished[key] = true
			}
		case "run":
			if ran[words[1]]++; finished[words[1]] || ran[words[1]] > leases {
				return "step " + words[1] + " ran again after it had finished"
			}
		case "saw":
			if before, seen := saw[words[1]]; seen && before != words[2] {
				return fmt.Sprintf("%s was %s on one pass and %s on another", words[1], before, words[2])
			}
			saw[words[1]] = words[2]
		}
	}
	if ran["root"] == 0 {
		return "the handler noted nothing"
	}
	return ""
}
