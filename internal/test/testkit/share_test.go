package testkit

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestABuildIsSharedUnlessItFailed(t *testing.T) {
	t.Setenv(buildsVariable, t.TempDir())
	failure := errors.New("out of disk")
	_, err := buildOnce("thing", func(dir string) error {
		Check(t, os.WriteFile(filepath.Join(dir, "half"), nil, 0o600))
		return failure
	})
	Equal(t, err, failure)

	var builds atomic.Int32
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			dir, err := buildOnce("thing", func(dir string) error {
				builds.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != "whole" {
				t.Errorf("got %v, %v", files, err)
			}
		})
	}
	callers.Wait()
	Equal(t, builds.Load(), 1)
}
