package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/cmd/mantid/internal/daemon"
)

func newWorkerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:    "worker",
		Short:  "Run a worker of a built-in job; schedulers start this",
		Args:   cobra.NoArgs,
		Hidden: true,
	}
	level := addLogLevelFlag(cmd, slog.LevelInfo)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return daemon.Worker(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr(), level.Level)
	}
	return cmd
}
