package chaos

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/tenure/tenure/internal/test/testkit"
)

const clock = time.TimeOnly + ".000"

var kinds = []struct {
	name    string
	inflict func(victim)
}{
	{"kill", func(v victim) {
		v.Kill()
		time.Sleep(500 * time.Millisecond)
		v.Start()
	}},
	{"pause", pause},
	{"restart", func(v victim) {
		v.Stop()
		v.Start()
	}},
}

// faults gives every process one fault in each round, and in three rounds one of each kind.
type faults struct {
	*installation
	random           *rand.Rand
	firstKind, order []int
	count            int
}

func newFaults(in *installation, random *rand.Rand) *faults {
	chosen := regexp.MustCompile(*only)
	in.victims = slices.DeleteFunc(in.victims, func(v victim) bool { return !chosen.MatchString(v.String()) })
	return &faults{installation: in, random: random, firstKind: random.Perm(len(in.victims))}
}

func (f *faults) inflictNext() {
	round, turn := f.count/len(f.victims), f.count%len(f.victims)
	if f.count++; turn == 0 {
		f.order = f.random.Perm(len(f.victims))
	}
	time.Sleep(time.Duration(500+f.random.IntN(1500)) * time.Millisecond)
	v, kind := f.victims[f.order[turn]], kinds[(f.firstKind[f.order[turn]]+round)%len(kinds)]
	if p, ok := v.(*program); ok && p.ready == "serving" {
		awaitStep(f.effects, v.PID())
	}
	f.t.Logf("%s fault %d: %s %s", time.Now().UTC().Format(clock), f.count, kind.name, v)
	if kind.name == "pause" {
		f.note("pause", v.PID(), "begins")
		defer f.note("pause", v.PID(), "ends")
	}
	kind.inflict(v)
}

// note adds a line to the workers' effects.
func (f *faults) note(words ...any) {
	file, err := os.OpenFile(f.effects, os.O_WRONLY|os.O_APPEND, 0)
	Check(f.t, err)
	defer file.Close()
	_, err = fmt.Fprintln(file, words...)
	Check(f.t, err)
}

// pause stops the process for longer than a lease. It stops its children too, since those do all of Postgres's work.
func pause(v victim) {
	pids := []int{v.PID()}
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
func awaitStep(effects string, pid int) {
	file, err := os.Open(effects)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.Seek(0, io.SeekEnd)
	for deadline := time.Now().Add(3 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if added, _ := io.ReadAll(file); strings.Contains(string(added), " "+strconv.Itoa(pid)+"\n") {
			return
		}
	}
}
