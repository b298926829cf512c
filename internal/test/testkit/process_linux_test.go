package testkit

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

func TestAProcessOutlivesTheThreadThatSpawnedIt(t *testing.T) {
	cmd := exec.Command("cat")
	input, err := cmd.StdinPipe()
	Check(t, err)
	var p *Process
	thread := make(chan int)
	var spawn func()
	spawn = func() {
		runtime.LockOSThread()
		if syscall.Gettid() == os.Getpid() {
			// Go never ends the main thread, so hold it while another one spawns.
			defer runtime.UnlockOSThread()
			go spawn()
			<-t.Context().Done()
			return
		}
		p = Spawn(t, cmd)
		thread <- syscall.Gettid() // Returning while locked ends the thread.
	}
	go spawn()
	task := fmt.Sprint("/proc/self/task/", Receive(t, thread))
	Eventually(t, "the thread has ended", func() bool {
		_, err := os.Stat(task)
		return err != nil
	})
	_, err = io.WriteString(input, "still here\n")
	Check(t, err)
	p.Await("still here")
}

// failures is a test that records its errors and does not fail.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func TestOnlyAnUnexpectedDeathFailsTheTest(t *testing.T) {
	ended := func(p *Process) { Receive(p.t, p.exited) }
	for name, c := range map[string]struct {
		script string
		act    func(*Process)
		says   string
	}{
		"killed by another": {"kill -9 $$", ended, "signal: killed"},
		"failed":            {"exit 3", ended, "exit status 3"},
		"succeeded":         {"exit 0", ended, ""},
		"waited for":        {"exit 3", func(p *Process) { p.Wait() }, ""},
		"killed":            {"exec sleep 600", (*Process).Kill, ""},
		"left running":      {"exec sleep 600", func(*Process) {}, ""},
	} {
		var f failures
		t.Run(name, func(t *testing.T) {
			f.TB = t
			c.act(Spawn(&f, exec.Command("sh", "-c", c.script)))
		})
		Equal(t, f.text == "", c.says == "")
		Contains(t, f.text, c.says)
	}
}
