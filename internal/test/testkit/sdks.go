package testkit

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/tenure/tenure/internal/platform/devstack"
	"github.com/tenure/tenure/internal/platform/version"
)

// Python returns a command that runs Python with args, outside the checkout, where the built wheel is installed.
func Python(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	dir, err := pythonProject()
	Check(t, err)
	// Nothing is written to the checkout. With PYTHONPYCACHEPREFIX, Python would also ignore what its installer compiled.
	env = append([]string{"PYTHONPATH=" + filepath.Join(dir, "site-packages"), "PYTHONDONTWRITEBYTECODE=1"}, env...)
	cmd := Command(env, python(), args...)
	cmd.Dir = dir
	return cmd
}

// FastMCP returns a command that runs Python with args where FastMCP is installed, with its check for updates off.
func FastMCP(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	Check(t, runIn(Root(), Root("scripts", "install-fastmcp")))
	return Command(append(env, "FASTMCP_CHECK_FOR_UPDATES=off"), Root(".tools", "fastmcp", "bin", "python"), args...)
}

// Node returns a command that runs Node with args, in the project of NodeProject.
func Node(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	dir := NodeProject(t)
	cmd := Command(append([]string{toolPath()}, env...), "env", append([]string{"node"}, args...)...)
	cmd.Dir = dir
	return cmd
}

// Node22 is Node for a program that needs version 22 or later, which also runs TypeScript as it is.
func Node22(t testing.TB, env []string, args ...string) *exec.Cmd {
	t.Helper()
	return Node(t, append(env, "PATH="+Root(".tools", "nodejs", "bin")+string(os.PathListSeparator)+os.Getenv("PATH")), args...)
}

// NodeProject returns a folder outside the checkout in which the packed tarball is installed.
// A script finds the package only from there, so it holds a copy of each of the folders,
// which are given from the repository's root, at the same path.
func NodeProject(t testing.TB, folders ...string) string {
	t.Helper()
	dir, err := nodeProject()
	Check(t, err)
	lock, err := devstack.AwaitLock(t.Context(), dir+".lock")
	Check(t, err)
	defer lock.Close()
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(dir, folder)); err != nil {
			Check(t, os.CopyFS(filepath.Join(dir, folder), withoutNodeModules{os.DirFS(Root(folder))}))
		}
	}
	return dir
}

// withoutNodeModules hides what was installed to run an example from the checkout, which would shadow the tarball.
type withoutNodeModules struct{ fs.FS }

func (w withoutNodeModules) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(w.FS, name)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "node_modules" }), err
}

func python() string { return Root(".tools", "python", "bin", "python") }

// toolPath lets a command find the Node that was installed for a machine without one.
func toolPath() string {
	return "PATH=" + Root(".tools", "bin") + string(os.PathListSeparator) + os.Getenv("PATH")
}

var sdkTools = sync.OnceValue(func() error { return runIn(Root(), Root("scripts", "install-sdk-tools")) })

var pythonProject = sync.OnceValues(func() (string, error) { return buildOnce("python", installWheel) })

func installWheel(dir string) error {
	if err := sdkTools(); err != nil {
		return err
	}
	if requirement := os.Getenv("TENURE_TEST_PIP_INSTALL"); requirement != "" {
		return runIn(dir, python(), "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site-packages", requirement)
	}
	// The wheel is built from the source archive, which tests that archive too.
	if dist() == "" {
		if err := runIn(dir, python(), "-m", "build", "--no-isolation", "--outdir", ".", Root("sdk", "python")); err != nil {
			return err
		}
	}
	return runIn(dir, python(), "-m", "pip", "install", "--no-index", "--find-links", cmp.Or(dist(), "."), "--target", "site-packages", "tenure=="+version.Number)
}

var nodeProject = sync.OnceValues(func() (string, error) { return buildOnce("node", installTarball) })

func installTarball(dir string) error {
	if err := errors.Join(sdkTools(), os.WriteFile(filepath.Join(dir, "package.json"), []byte(`{"type": "module"}`), 0o644)); err != nil {
		return err
	}
	if dist() == "" {
		if err := runIn(Root("sdk", "typescript"), "npm", "pack", "--pack-destination", dir); err != nil {
			return err
		}
	}
	if err := runIn(dir, "npm", "install", "--offline", "--no-audit", "--no-fund", cmp.Or(dist(), ".")+"/tenure-"+version.Number+".tgz"); err != nil {
		return err
	}
	// The package does not depend on these, but its tests, the examples and the manual use them as a user would.
	for _, name := range []string{"zod", "ai", "@ai-sdk"} {
		if err := os.Symlink(Root("sdk", "typescript", "node_modules", name), filepath.Join(dir, "node_modules", name)); err != nil {
			return err
		}
	}
	return nil
}

func runIn(dir string, args ...string) error {
	cmd := Command([]string{toolPath()}, "env", args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", args, err, output)
	}
	return nil
}
