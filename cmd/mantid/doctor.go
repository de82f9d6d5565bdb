package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/doctor"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/nomad"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the masters, Nomad and Consul, and say how to fix what is wrong",
		Long: `Check the masters, Nomad and Consul, and say how to fix what is wrong. It exits with 1 if a check fails.

Run it with the masters' NOMAD_* and CONSUL_* variables, since it tries their permissions. It starts a
trial worker on each Nomad node, and removes all that it creates.`,
		Example: "  mantid doctor\n  mantid doctor --driver raw_exec --json",
	}
	var cfg doctor.Config
	flags, asJSON := cmd.Flags(), addJSONFlag(cmd)
	flags.StringVar(&cfg.Settings.Driver, "driver", nomad.DefaultDriver, "the masters' --driver, while none runs")
	flags.StringVar(&cfg.Settings.ArtifactURL, "artifact-url", "", "the masters' --artifact-url, while none runs")
	flags.StringVar(&cfg.Settings.Installation, "installation", os.Getenv("MANTID_INSTALLATION"),
		"the masters' --installation, while none runs")
	trial := flags.Bool("trial", true, "start a trial worker on each Nomad node")
	flags.StringVar(&cfg.TrialHost, "resolve", "localhost", "a host name that each trial worker must resolve")
	asWorker := &cobra.Command{Use: "as-worker [secured]", Short: "Be the trial worker", Hidden: true,
		Args: cobra.MaximumNArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
			env, err := worker.ReadEnv()
			if err != nil {
				return err
			}
			return worker.Check(cmd.Context(), env, len(args) > 0)
		}}
	cmd.AddCommand(asWorker)
	return withClient(cmd, 0, 0, func(ctx context.Context, client *api.Client, _ []string) error {
		cfg.Masters = client
		if *trial {
			cfg.TrialArgs = []string{cmd.Name(), asWorker.Name()}
		}
		facts, err := doctor.CollectFacts(ctx, cfg)
		if err != nil {
			return err
		}
		findings := doctor.RunChecks(facts)
		if err := printValue(cmd, *asJSON, findings, printFindings); err != nil {
			return err
		}
		return doctor.SummarizeFailures(findings)
	})
}

func printFindings(t *textTable, findings []doctor.Finding) {
	for _, f := range findings {
		t.addRow(f.Status, f.Check, f.Detail)
		if f.Remedy != "" {
			t.addRow(" ", " ", "To fix: "+f.Remedy)
		}
	}
}
