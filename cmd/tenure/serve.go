package main

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenure/tenure/server"
)

func serveCommand() *cobra.Command {
	settings := newRoleSettings()
	var address string
	cmd := &cobra.Command{
		Use: "serve", Short: "Run a frontend: REST, and MCP with --mcp-tools or --mcp", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := settings.logger()
			srv, err := server.Open(cmd.Context(), settings.Settings, log)
			if err != nil {
				return err
			}
			defer srv.Close()
			listener, err := listen(address, "--listen")
			if err != nil {
				return err
			}
			log.Info("listening", "address", listener.Addr().String())
			return srv.Serve(cmd.Context(), listener)
		},
	}
	settingsOn(cmd.Flags(), func(f *pflag.FlagSet) {
		f.StringVar(&address, "listen", "127.0.0.1:7400", "`HOST:PORT` to listen on")
		settings.sharedFlags(f)
		settings.frontendFlags(f)
		settings.gatewayFlags(f)
	})
	return cmd
}

func workerCommand() *cobra.Command {
	settings := newRoleSettings()
	cmd := &cobra.Command{
		Use: "worker", Short: "Run the workflows, the built-in handlers, the relay and the reconciler", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log := settings.logger()
			srv, err := server.Open(cmd.Context(), settings.Settings, log)
			if err != nil {
				return err
			}
			defer srv.Close()
			return srv.Work(cmd.Context(), func() { log.Info("working", "task_queue", settings.Temporal.TaskQueue) })
		},
	}
	settingsOn(cmd.Flags(), func(f *pflag.FlagSet) {
		settings.sharedFlags(f)
		settings.workerFlags(f)
	})
	return cmd
}

func listen(address, flag string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		_, port, _ := net.SplitHostPort(address)
		return nil, fmt.Errorf("port %s is taken: stop what listens on %s, or choose another with %s", port, address, flag)
	}
	return listener, err
}
