package sdk_test

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// The worker is paused twice until its lease has run out, each time with an answer on its way that would let a step begin:
// the one that brings the lease, and the one that settles a caught failure, which follows the one that stores it.
func TestPausedWorkerBeginsNoStepOnALeaseThatRanOut(t *testing.T) {
	eachJournalWorker(t, func(t *testing.T, command func([]string) *exec.Cmd) {
		s, log := NewWorking(t), newEffectLog(t)
		// Until the tap is opened, it holds each of those answers for the test to pass on.
		answers, opened := make(chan chan struct{}), make(chan struct{})
		open := sync.OnceFunc(func() { close(opened) })
		defer open()
		worker := spawnTapped(s, command, func(call leaseCall) bool {
			if call.answer != nil && (call.path == "/v1/leases/poll" || call.path == "/v1/leases/journal") {
				passOn := make(chan struct{})
				select {
				case answers <- passOn:
					<-passOn
				case <-opened:
				}
			}
			return false
		})

		steps := node{Kind: "seq"}
		for i := range 40 { // Each fails one time in two.
			steps.Nodes = append(steps.Nodes, node{Kind: "catch", Key: fmt.Sprint("c", i)})
		}
		id := s.Start("program", Object{"log": log, "node": steps})
		count := func(entry string) int { return strings.Count(s.History(id), entry) }
		// pauseAt pauses the worker at the nth answer since its history got that entry.
		pauseAt := func(entry string, n int) {
			Eventually(t, "the worker has been paused at "+entry, func() bool {
				select {
				case passOn := <-answers:
					defer close(passOn)
				default:
					return false
				}
				if n -= min(count(entry), 1); n > 0 {
					return false
				}
				Check(t, syscall.Kill(worker.PID(), syscall.SIGSTOP))
				lost := count("attempt_failed")
				Eventually(t, "its lease has run out", func() bool { return count("attempt_failed") > lost || s.Run(id).Text("status") != "running" })
				return true
			})
			time.Sleep(200 * time.Millisecond) // So that the answer is there before a heartbeat's refusal.
			Check(t, syscall.Kill(worker.PID(), syscall.SIGCONT))
		}
		pauseAt("attempt_started", 1)
		pauseAt("step_failed", 2)
		open()

		s.Ended(id, "succeeded")
		// A busy machine may cost it other leases, each with a step in flight.
		if again := len(log.lines()) - len(steps.Nodes); again < 0 || again > count("attempt_failed")-2 {
			t.Errorf("the steps were %q\nhistory: %s", log.lines(), s.History(id))
		}
	})
}
