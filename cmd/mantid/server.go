package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/daemon"
	"github.com/mantid-io/mantid/cmd/mantid/internal/flagfile"
	"github.com/mantid-io/mantid/nomad"
	"github.com/mantid-io/mantid/raftstore"
)

func newServerCommand() *cobra.Command {
	var cfg daemon.ServerConfig
	cmd := &cobra.Command{
		Use:   "server [--config FILE] --node-id ID --data-dir DIR",
		Short: "Run a master on Nomad and Consul",
		Long: `Run a master on Nomad and Consul, which the usual NOMAD_* and CONSUL_* variables locate.

For three masters, start each with its own id, directory and addresses, and
--bootstrap-expect 3. Stopping a master leaves its workers running.

The file of --config is HCL, with the flags' names as keys. A flag wins over the file:

  node-id  = "m1"
  data-dir = "/var/lib/mantid/m1"
  join     = ["127.0.0.1:8101", "127.0.0.1:8102"]`,
		Example: "  mantid server --node-id m1 --data-dir /var/lib/mantid/m1\n  mantid server --config /etc/mantid.hcl",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	config := flags.String("config", "", "HCL file with values for the other flags")
	flags.StringVar(&cfg.NodeID, "node-id", "", "this master's name")
	flags.StringVar(&cfg.DataDir, "data-dir", "", "directory for this master's state")
	flags.StringVar(&cfg.HTTPAddr, "http", api.DefaultAddr, "address of the API; loopback only, without --security-dir")
	flags.StringVar(&cfg.RaftAddr, "raft", "127.0.0.1:8110", "address for traffic between masters")
	flags.IntVar(&cfg.BootstrapExpect, "bootstrap-expect", 0,
		"found a new installation once this many empty masters are up")
	flags.StringSliceVar(&cfg.Join, "join", nil, "API address of another master; without it, masters are found in Consul")
	flags.Uint64Var(&cfg.SnapshotEntries, "snapshot-entries", raftstore.DefaultSnapshotEntries,
		"log entries between snapshots, and kept after one; a master further behind is sent the snapshot")
	flags.StringVar(&cfg.Nomad.Driver, "driver", nomad.DefaultDriver, "Nomad driver for workers: exec or raw_exec")
	flags.IntVar(&cfg.Nomad.MHzPerCore, "mhz-per-core", nomad.DefaultMHzPerCore,
		"Nomad CPU to reserve for each of a worker's cpuCores")
	flags.StringVar(&cfg.Nomad.ArtifactURL, "artifact-url", "",
		"URL that reaches any master, for Nomad to fetch workers' binaries (default: the leader)")
	flags.StringVar(&cfg.Nomad.Installation, "installation", os.Getenv("MANTID_INSTALLATION"),
		`id that keeps installations apart in one Nomad and Consul (default "mantid")`)
	flags.StringVar(&cfg.NomadUI, "nomad-ui", "",
		"URL at which browsers reach Nomad, for the console's links (default: NOMAD_ADDR)")
	flags.StringVar(&cfg.ConsulUI, "consul-ui", "", "the same for Consul (default: CONSUL_HTTP_ADDR)")
	addTuningFlags(cmd, &cfg.Tuning)
	level := addLogLevelFlag(cmd, slog.LevelInfo)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		origins, err := flagfile.Load(flags, *config, "config", "help")
		if err != nil {
			return err
		}
		cfg.Log = level.newLogger(cmd)
		err = daemon.Server(cmd.Context(), cfg)
		if bad, ok := errors.AsType[*daemon.FlagError](err); ok && origins[bad.Flag] != "" {
			return fmt.Errorf("%s: %s: %w", origins[bad.Flag], bad.Flag, bad.Err)
		}
		return err
	}
	return cmd
}
