package sdk_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestIdleWorkerWith250HandlersHasFewThreadsAndSockets(t *testing.T) {
	eachIdleWorker(t, 250, 0, func(t *testing.T, s *pollServer) {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", s.worker.PID()))
		Check(t, err)
		files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.worker.PID()))
		Check(t, err)
		sockets := slices.DeleteFunc(files, func(file string) bool {
			target, _ := os.Readlink(file)
			return !strings.HasPrefix(target, "socket:")
		})
		t.Logf("%d threads and %d sockets", len(threads), len(sockets))
		Equal(t, len(threads) < 20 && len(sockets) > 0 && len(sockets) < 10, true)
	})
}
