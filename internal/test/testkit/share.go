package testkit

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/tenure/tenure/internal/platform/devstack"
)

// Share passes these variables to the test binaries. A binary that lacks them provides for itself.
const (
	postgresVariable = "TENURE_TEST_POSTGRES"
	temporalVariable = "TENURE_TEST_TEMPORAL"
	buildsVariable   = "TENURE_TEST_BUILDS"
)

// Share runs a command with one Postgres, one Temporal and one folder of builds for
// all the test binaries that it starts, and removes them when it ends.
func Share(program string, args ...string) error {
	interrupted, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	defer setUp()()
	postgresURL, postgresErr := sharedPostgres()
	temporalAddress, temporalErr := sharedTemporal()
	if err := errors.Join(postgresErr, temporalErr); err != nil {
		return err
	}
	cmd := exec.CommandContext(interrupted, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), postgresVariable+"="+postgresURL, temporalVariable+"="+temporalAddress, buildsVariable+"="+buildsDir())
	return cmd.Run()
}

// buildsDir holds what buildOnce builds.
func buildsDir() string {
	if dir := os.Getenv(buildsVariable); dir != "" {
		return dir
	}
	return sharedOptions().Dir
}

// buildOnce returns a folder that build has filled, in this process or in another under the same Share.
func buildOnce(name string, build func(dir string) error) (string, error) {
	dir := filepath.Join(buildsDir(), name)
	lock, err := devstack.AwaitLock(context.Background(), dir+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(dir + ".complete"); err == nil {
		return dir, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+".complete", nil, 0o644)
}
