package devstack

import (
	"os/exec"
	"runtime"
	"syscall"
)

// StartChild starts a command that, on Linux, gets the signal when this process ends.
// The channel is closed once the child has exited and cmd.ProcessState is set.
func StartChild(cmd *exec.Cmd, onParentDeath syscall.Signal) (<-chan struct{}, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	setParentDeathSignal(cmd.SysProcAttr, onParentDeath)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux sends the signal when the thread that forked ends, even if the process lives on,
		// and Go ends a thread when a goroutine exits while locked to it. Holding the thread for
		// the child's lifetime keeps every other goroutine off it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
		}
	}()
	return exited, <-started
}
