//go:build upgrade

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/platform/version"
	. "github.com/tenure/tenure/internal/test/testkit"
)

// releasedCommits has the commit of each release. The upgrade tests start from every one.
var releasedCommits = map[string]string{
	"0.1.0": "1dd1b55684ee87b8c7d3034ca724372135669b8b",
}

const (
	scenarioFolder = "sdk/testdata/scenario"
	workerFolder   = "internal/test/compat/testdata/worker"
)

// build is the programs of one version of Tenure.
type build struct {
	tenure string
	// worker is testdata/worker on this version's Go SDK.
	worker string
	// scenario has, for each language, the command of this version's sdk/testdata/scenario on its own SDK.
	scenario map[string]func(t *testing.T, env []string) *exec.Cmd
}

// fromEachRelease runs a test once for each release, with its build and that of this checkout.
func fromEachRelease(t *testing.T, test func(t *testing.T, old, current build)) {
	for archive := range releases(t) {
		if name := strings.TrimSuffix(archive, ".zip"); releasedCommits[name] == "" && name != version.Number {
			t.Errorf("release %s is missing from releasedCommits", name)
		}
	}
	for name, commit := range releasedCommits {
		t.Run(name, func(t *testing.T) { test(t, releasedBuild(t, commit), currentBuild(t)) })
	}
}

var (
	currentWorker   = sync.OnceValues(func() (string, error) { return Build(workerFolder) })
	currentScenario = sync.OnceValues(func() (string, error) { return Build(scenarioFolder) })
)

func currentBuild(t *testing.T) build {
	worker, err := currentWorker()
	Check(t, err)
	return build{Binary(t), worker, map[string]func(*testing.T, []string) *exec.Cmd{
		"go": func(t *testing.T, env []string) *exec.Cmd {
			binary, err := currentScenario()
			Check(t, err)
			return Command(env, binary)
		},
		"python": func(t *testing.T, env []string) *exec.Cmd {
			return Python(t, env, "-S", Root(scenarioFolder, "worker.py"))
		},
		"typescript": func(t *testing.T, env []string) *exec.Cmd {
			NodeProject(t, scenarioFolder)
			return Node(t, env, filepath.Join(scenarioFolder, "worker.mjs"))
		},
	}}
}

func releasedBuild(t *testing.T, commit string) build {
	tree := releasedTree(t, commit)
	// This one's source is today's, so it is not kept with the tree.
	worker := filepath.Join(t.TempDir(), "worker")
	mustRun(t, tree, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", worker, Root(workerFolder, "worker.go"))
	return build{filepath.Join(tree, "bin", "tenure"), worker, map[string]func(*testing.T, []string) *exec.Cmd{
		"go": func(_ *testing.T, env []string) *exec.Cmd {
			return Command(env, filepath.Join(tree, "bin", "scenario"))
		},
		"python": func(_ *testing.T, env []string) *exec.Cmd {
			env = append(env, "PYTHONPATH="+filepath.Join(tree, "sdk", "python", "src"))
			return Command(env, Root(".tools", "python", "bin", "python"), "-S", filepath.Join(tree, scenarioFolder, "worker.py"))
		},
		"typescript": func(_ *testing.T, env []string) *exec.Cmd {
			return Command(env, "node", filepath.Join(tree, scenarioFolder, "worker.mjs"))
		},
	}}
}

// releasedTree returns a folder under .tools that has a commit's files, its Go programs in bin and its TypeScript SDK compiled.
func releasedTree(t *testing.T, commit string) string {
	tree := Root(".tools", "releases", commit)
	if _, err := os.Stat(tree); err == nil {
		return tree
	}
	t.Logf("building %s, which happens once", commit)
	Check(t, os.MkdirAll(filepath.Dir(tree), 0o755))
	// The folder gets its name last, so an interrupted build is never taken for a finished one.
	dir, err := os.MkdirTemp(filepath.Dir(tree), "building-")
	Check(t, err)
	defer os.RemoveAll(dir)

	archive := filepath.Join(t.TempDir(), "release.tar")
	mustRun(t, Root(), "git", "archive", "--output", archive, commit)
	mustRun(t, dir, "tar", "-xf", archive)
	mustRun(t, dir, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/tenure", "./"+scenarioFolder)
	mustRun(t, dir, Root("sdk", "typescript", "node_modules", ".bin", "tsc"), "--project", "sdk/typescript")
	Check(t, os.Mkdir(filepath.Join(dir, "node_modules"), 0o755))
	Check(t, os.Symlink("../sdk/typescript", filepath.Join(dir, "node_modules", "tenure")))

	if err := os.Rename(dir, tree); !os.IsExist(err) { // Another checkout may have built it meanwhile.
		Check(t, err)
	}
	return tree
}

func mustRun(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := Command(nil, program, args...)
	cmd.Dir = dir
	succeeds(t, cmd)
}

// succeeds runs a command and returns what it printed, or stops the test if it fails.
func succeeds(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%s exited with %d:\n%s%s", cmd, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}
