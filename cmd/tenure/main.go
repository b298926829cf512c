// Command tenure runs Tenure's roles and calls its API.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/internal/platform/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second ends the process at once.
	context.AfterFunc(ctx, stop)
	err := run(ctx, os.Args[1:])
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		for line := range strings.SplitSeq("tenure: "+err.Error(), "\n") {
			notice("%s", strings.ReplaceAll(line, "\t", "    "))
		}
		os.Exit(1)
	}
}

// exitCode is an error that only sets the exit status. The command has already printed its output.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

func run(ctx context.Context, args []string) error {
	root := &cobra.Command{
		Use:               "tenure",
		Short:             "A durable runtime for AI agents",
		Long:              "A durable runtime for AI agents. Start with \"tenure dev\".\n\nEvery setting is a flag and a variable: --database-url is TENURE_DATABASE_URL.",
		Version:           version.Number,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.AddCommand(
		devCommand(),
		serveCommand(),
		workerCommand(),
		migrateCommand(),
		keysCommand(),
		runsCommand(),
		handlersCommand(),
		schedulesCommand(),
		compareCommand(),
		ledgerCommand(),
		recordsCommand(),
	)
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

// group returns a command that only holds others, and refuses a name that is not among them.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}
