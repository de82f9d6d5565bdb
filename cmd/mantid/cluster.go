package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/internal/humanize"
)

func newClusterCommand() *cobra.Command {
	f := clusterParent
	return newCommandGroup("cluster", "Create, update and inspect job clusters",
		newClusterListCommand(), newClusterStatusCommand(), newRollbackCommand(f), newClusterCreateCommand(),
		newClusterUpdateCommand(),
		newSubmitCommand(f), newScaleCommand(f), newTailCommand(f), newLogsCommand(f), newExplainCommand(f),
		newClusterStopCommand(),
		newClusterSLACommand(), newClusterLabelsCommand(), newClusterRulesCommand(),
		newClusterSwitchCommand("enable", "Let a disabled cluster run jobs again", true),
		newClusterSwitchCommand("disable", "End a cluster's jobs, and keep its SLA, its cron and submits from starting more",
			false),
		newClusterDeleteCommand())
}

func newClusterCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create -f FILE",
		Short:   "Create a job cluster from a job file; only its SLA or cron starts jobs",
		Example: "  mantid cluster create -f jobspecs/publish-source.json",
	}
	return withDefinition(cmd, true, func(t *textTable, c api.Cluster) {
		t.addRow(c.Name)
		if c.SLA.Min == 0 && !c.CronActive {
			cmd.PrintErrln("Its slaMin is 0, so no job runs until you submit one with `mantid job submit`.")
		}
	})
}

func newClusterUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update -f FILE",
		Short:   "Replace a job cluster's settings from a job file, leave its jobs alone, and print the new version",
		Example: "  mantid cluster update -f errors.hcl",
	}
	return withDefinition(cmd, false, func(t *textTable, c api.Cluster) {
		t.addRow(c.LatestVersion)
		cmd.PrintErrln("Live jobs are untouched; `mantid job submit` starts one of this version.")
	})
}

// withDefinition is withOutput for a command that stores the cluster definition of a job file.
func withDefinition(cmd *cobra.Command, create bool, show func(*textTable, api.Cluster)) *cobra.Command {
	read := addFileFlag(cmd)
	return withOutput(cmd, 0, 0, func(ctx context.Context, client *api.Client, _ []string) (api.Cluster, error) {
		file, err := read()
		if err != nil {
			return api.Cluster{}, err
		}
		return runWithProgress(cmd, 0, func(opts deploy.Options) (api.Cluster, error) {
			return deploy.StoreDefinition(ctx, client, file, create, opts)
		})
	}, show)
}

func newClusterListCommand() *cobra.Command {
	return withOutput(&cobra.Command{Use: "list", Short: "List job clusters", Example: "  mantid cluster list"}, 0, 0,
		func(ctx context.Context, client *api.Client, _ []string) ([]api.Cluster, error) {
			return client.Clusters(ctx)
		},
		func(t *textTable, clusters []api.Cluster) {
			t.addRow("NAME", "VERSION", "ARTIFACT", "SLA", "STATE")
			for _, c := range clusters {
				t.addRow(c.Name, c.LatestVersion, c.Latest().Artifact, formatSLA(c.SLA), formatEnabled(c))
			}
		})
}

type clusterStatus struct {
	api.Cluster
	Rules []api.ScalerRule `json:"scalerRules"`
	Jobs  []api.CompactJob `json:"jobs"`
}

func newClusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status CLUSTER",
		Short:   "Show a job cluster, with its versions, rules and live jobs",
		Example: "  mantid cluster status Errors",
	}
	return withOutput(cmd, 1, 1,
		func(ctx context.Context, client *api.Client, args []string) (s clusterStatus, err error) {
			if s.Cluster, err = client.Cluster(ctx, args[0]); err == nil {
				s.Rules, err = client.ScalerRules(ctx, args[0])
			}
			if err == nil {
				s.Jobs, err = client.CompactJobs(ctx, api.JobFilter{Cluster: args[0]})
			}
			return s, err
		}, printCluster)
}

func printCluster(t *textTable, s clusterStatus) {
	t.addRow("Name", s.Name)
	t.addRow("Version", s.LatestVersion)
	t.addRow("State", formatEnabled(s.Cluster))
	t.addRow("SLA", formatSLA(s.SLA))
	t.addRow("Owner", cmp.Or(s.Owner.Name, s.Owner.TeamName, s.Owner.ContactEmail))
	if limits := s.Latest().Limits; limits.Limited() {
		t.addRow("Reads only", limits.Scope())
	}
	for _, p := range s.Parameters {
		t.addRow("Parameter", p.Name+"="+p.Value)
	}
	for _, p := range s.Labels {
		t.addRow("Label", p.Name+"="+p.Value)
	}
	t.addRow()
	t.addRow("VERSION", "ADDED", "ARTIFACT", "PROBLEM", "AGAINST THE LATEST")
	for _, v := range slices.Backward(s.Versions) {
		if v.RolledBack {
			v.FetchError = cmp.Or(v.FetchError, "rolled back")
		}
		t.addRow(v.Version, formatTime(v.UploadedAt), v.Artifact, v.FetchError, deploy.DescribeDifferences(s.Cluster, v))
	}
	if len(s.Rules) > 0 {
		t.addRow()
		printRules(t, s.Rules)
	}
	t.addRow()
	printJobs(t, s.Jobs)
}

func formatEnabled(c api.Cluster) string {
	if c.Disabled {
		return "disabled"
	}
	return "enabled"
}

func formatSLA(sla api.SLA) string {
	switch {
	case sla.CronSpec != nil:
		return fmt.Sprintf("cron %q, %s", *sla.CronSpec, *sla.CronPolicy)
	case sla.Max == 0:
		return "off"
	}
	return fmt.Sprintf("%d to %s", sla.Min, humanize.Count(sla.Max, "job"))
}

func newClusterStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stop CLUSTER",
		Short:   "End all of a cluster's live jobs",
		Example: "  mantid cluster stop Errors",
	}
	return withStop(cmd, func(ctx context.Context, client *api.Client, name string) ([]string, error) {
		live, err := client.Jobs(ctx, api.JobFilter{Cluster: name})
		if len(live) == 0 {
			return nil, cmp.Or(err, newNoLiveJobError(name))
		}
		return deploy.ListJobIDs(live), nil
	})
}

func newClusterDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete CLUSTER",
		Short:   "Remove a cluster that has no live job, and its ended jobs",
		Example: "  mantid cluster disable Errors && mantid cluster delete Errors",
	}
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		return client.DeleteCluster(ctx, args[0], currentUser())
	})
}
