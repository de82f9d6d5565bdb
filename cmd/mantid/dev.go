package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/daemon"
	"github.com/mantid-io/mantid/cmd/mantid/internal/demo"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func newDevCommand() *cobra.Command {
	var cfg daemon.DevConfig
	cmd := &cobra.Command{
		Use:     "dev",
		Short:   "Run a master and a Source Job on this machine, without Nomad or Consul",
		Example: "  mantid dev --demo\n  mantid dev --data-dir .mantid",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&cfg.HTTPAddr, "http", api.DefaultAddr, "loopback address of the API")
	cmd.Flags().StringVar(&cfg.DataDir, "data-dir", "",
		"keep clusters, jobs and artifacts here between runs (default: in memory)")
	addTuningFlags(cmd, &cfg.Tuning)
	withDemo := cmd.Flags().Bool("demo", false, "also run a sample application, and a query over it")
	level := addLogLevelFlag(cmd, slog.LevelWarn)
	cmd.MarkFlagsMutuallyExclusive("demo", "security-dir")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg.Log, cfg.Stderr = level.newLogger(cmd), cmd.ErrOrStderr()
		cfg.WorkerArgs = []string{workerapi.WorkerArgument, "--log-level", level.String()}
		cfg.Ready = func(ctx context.Context, url string, client *api.Client) error {
			fmt.Fprintf(cfg.Stderr, "Mantid is ready at %s, with its console at %[1]s/ui. Ctrl-C stops it.\n", url)
			if url != "http://"+api.DefaultAddr {
				fmt.Fprintf(cfg.Stderr, "In other terminals, first run: export MANTID_ADDR=%s\n", url)
			}
			if cfg.SecurityDir != "" {
				fmt.Fprintln(cfg.Stderr, "They also need MANTID_CA_CERT and MANTID_TOKEN.")
			}
			if *withDemo {
				return demo.Run(ctx, client, cmd.OutOrStdout(), cfg.Stderr)
			}
			return nil
		}
		return daemon.Dev(cmd.Context(), cfg)
	}
	return cmd
}
