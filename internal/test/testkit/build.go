package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/platform/version"
)

// Build compiles a main package, given from the repository's root, as the tests were compiled.
func Build(pkg string, flags ...string) (string, error) {
	binary := filepath.Join(sharedOptions().Dir, filepath.Base(pkg))
	return binary, compile(pkg, binary, flags...)
}

func compile(pkg, binary string, flags ...string) error {
	args := append([]string{"build", "-ldflags=-s -w", "-o", binary}, flags...)
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", append(args, "./"+pkg)...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// dist is the folder of a release's artifacts, if those are to be tested instead of fresh builds.
func dist() string { return os.Getenv("TENURE_TEST_DIST") }

var tenureBinary = sync.OnceValues(func() (string, error) {
	if dist() != "" {
		return filepath.Join(dist(), fmt.Sprintf("tenure-%s-%s-%s", version.Number, runtime.GOOS, runtime.GOARCH)), nil
	}
	dir, err := buildOnce("bin", func(dir string) error { return compile("cmd/tenure", filepath.Join(dir, "tenure")) })
	return filepath.Join(dir, "tenure"), err
})

// Binary returns the path of the tenure program.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := tenureBinary()
	Check(t, err)
	return binary
}
