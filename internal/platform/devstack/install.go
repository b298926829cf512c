package devstack

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// cached is the folder of the user's cache in which name is installed once.
type cached string

func (c cached) path(parts ...string) string {
	root, err := os.UserCacheDir()
	if err != nil {
		root = os.TempDir()
	}
	return filepath.Join(append([]string{root, "tenure", string(c)}, parts...)...)
}

func (c cached) installed() bool {
	_, err := os.Stat(c.path(".complete"))
	return err == nil
}

// install runs the installer unless this or another process has already finished it.
func (c cached) install(ctx context.Context, notices io.Writer, what string, installer *exec.Cmd) error {
	if err := os.MkdirAll(filepath.Dir(c.path()), 0o755); err != nil {
		return err
	}
	lock, err := AwaitLock(ctx, c.path()+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if c.installed() {
		return nil
	}
	fmt.Fprintf(notices, "Installing %s into %s. This happens once.\n", what, c.path())
	if err := os.RemoveAll(c.path()); err != nil {
		return err
	}
	if output, err := installer.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(installer.Args, " "), err, output)
	}
	return os.WriteFile(c.path(".complete"), nil, 0o644)
}

// conda returns the command that installs conda-forge packages into c, or nil if there is no conda.
func (c cached) conda(ctx context.Context, packages ...string) *exec.Cmd {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if tool, err := exec.LookPath(name); err == nil {
			args := []string{"create", "--yes", "--quiet", "--prefix", c.path(), "--override-channels", "--channel", "conda-forge"}
			return exec.CommandContext(ctx, tool, append(args, packages...)...)
		}
	}
	return nil
}
