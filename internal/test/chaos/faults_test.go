package chaos

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure/tenure/internal/platform/devstack"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// victim is a process that the test started and can start again.
type victim struct {
	name              string
	pid               func() int
	kill, stop, start func()
}

func program(name string, start func() *Process) victim {
	p := start()
	return victim{
		name: name, pid: func() int { return p.PID() }, kill: func() { p.Kill() }, start: func() { p = start() },
		stop: func() {
			p.Signal(syscall.SIGTERM)
			p.Wait()
		},
	}
}

func store(t *testing.T, name string, p *devstack.Process) victim {
	return victim{name: name, pid: p.PID, kill: p.Kill, stop: p.Stop, start: func() { Check(t, p.Start(t.Context())) }}
}

var faults = []struct {
	name    string
	inflict func(victim)
}{
	{"kill", func(v victim) {
		v.kill()
		time.Sleep(500 * time.Millisecond)
		v.start()
	}},
	{"pause", pause},
	{"restart", func(v victim) {
		v.stop()
		v.start()
	}},
}

// pause stops the process for longer than a lease. It stops its children too, since those do all of Postgres's work.
func pause(v victim) {
	pids := []int{v.pid()}
	_ = syscall.Kill(pids[0], syscall.SIGSTOP)
	children, _ := exec.Command("pgrep", "-P", strconv.Itoa(pids[0])).Output()
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			pids = append(pids, pid)
			_ = syscall.Kill(pid, syscall.SIGSTOP)
		}
	}
	time.Sleep(4 * time.Second)
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGCONT)
	}
}

// awaitStep gives a process a few seconds to begin a step, so that a fault finds it in the middle of one.
func awaitStep(journal string, pid int) {
	before, _ := os.ReadFile(journal)
	for deadline := time.Now().Add(8 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if now, _ := os.ReadFile(journal); len(now) > len(before) && strings.Contains(string(now[len(before):]), " "+strconv.Itoa(pid)+"\n") {
			return
		}
	}
}
