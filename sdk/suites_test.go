// Package sdk_test runs the Python and TypeScript SDKs, as they are packaged, against a real server.
package sdk_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/tenure/tenure/internal/test/testkit"
)

func TestMain(m *testing.M) { Main(m) }

// newStack is the server of an SDK's suite. A group of operations that needs a setting gets it here.
func newStack(t *testing.T) *Stack {
	return NewShipped(t, NewProvider(t).AsLocal(t))
}

func TestPython(t *testing.T) {
	t.Parallel()
	suite(t, Root("sdk/python/tests/test_"), ".py", func(t *testing.T, env []string, file string) *exec.Cmd {
		return Python(t, append(env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"),
			"-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-o", "faulthandler_timeout=120", "-W", "error", file)
	})
}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	const folder = "sdk/typescript/test"
	suite(t, filepath.Join(NodeProject(t, folder, journalFolder), folder)+"/", ".test.mjs", func(t *testing.T, env []string, file string) *exec.Cmd {
		node := Node
		if filepath.Base(file) == "ai.test.mjs" {
			node = Node22
		}
		return node(t, env, "--test", "--test-reporter=spec", "--test-timeout=300000", file)
	})
}

// suite runs each file prefix+NAME+suffix as the subtest NAME. If all of them ran,
// every operation of the catalog must have been called with success.
func suite(t *testing.T, prefix, suffix string, command func(t *testing.T, env []string, file string) *exec.Cmd) {
	files, err := filepath.Glob(prefix + "*" + suffix)
	Check(t, err)
	p := newProxy(t, newStack(t))
	var ran atomic.Int64
	t.Cleanup(func() {
		if missed := p.uncalled(); int(ran.Load()) == len(files) && !t.Failed() && len(missed) > 0 {
			t.Errorf("no test in %s*%s calls these operations with success: %s", prefix, suffix, strings.Join(missed, ", "))
		}
	})
	for _, file := range files {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(file, prefix), suffix), func(t *testing.T) {
			t.Parallel()
			ran.Add(1)
			t.Log(succeed(t, command(t, []string{"TENURE_URL=" + p.URL}, file)))
		})
	}
}

// succeed runs a command and returns what it printed.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%s ended with %d:\n%s%s", strings.Join(cmd.Args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
