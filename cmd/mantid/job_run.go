package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/internal/jobfile"
)

func newJobRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run BINARY|ZIP|URL|builtin:NAME",
		Short: "Take an artifact to a running job, or upgrade one, and print its id",
		Long: `Take an artifact to a running job, and print its id once it has launched.

Run again under the same name, it is an upgrade: the new job takes the old one's
parameters, sizes, policies, pins and counts, except those that a flag gives, and the
old one serves until the new one has launched.`,
		Example: `  mantid job run ./wordcount -p window=10s --workers 2,4
  mantid job run builtin:mql --name Errors -p 'query=select * from stream where status >= 500'`,
	}
	req, flags := deploy.Request{}, cmd.Flags()
	formatDefault := func(value float64) string { return fmt.Sprintf(" (default: the old job's, or %v)", value) }
	flags.StringVar(&req.Cluster, "name", "", "the job cluster (default: the artifact's name)")
	parameters := addParameterFlags(cmd, "a parameter as name=value, over the old job's; repeatable")
	flags.StringSliceVar(&req.RemovedParameters, "remove-param", nil, "the `names` of the old job's parameters to remove")
	flags.IntSliceVar(&req.Workers, "workers", nil, "a count for each stage, such as 2,4"+formatDefault(1))
	flags.IntSliceVar(&req.Max, "max", nil,
		"autoscale up to this many workers: one number for all stages, or one for each (default: the old job's policy)")
	flags.IntSliceVar(&req.Min, "min", nil, "autoscale down to this many"+formatDefault(1))
	flags.Float64Var(&req.Machine.CPUCores, "cpu", 0,
		"cores for each worker"+formatDefault(jobfile.DefaultMachine.CPUCores))
	flags.Float64Var(&req.Machine.MemoryMB, "memory", 0,
		"MB for each worker"+formatDefault(jobfile.DefaultMachine.MemoryMB))
	flags.Float64Var(&req.Machine.NetworkMbps, "network", 0,
		"Mbit/s for each worker"+formatDefault(jobfile.DefaultMachine.NetworkMbps))
	wait := addWaitFlag(cmd, time.Minute)
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) (err error) {
		if req.Parameters, err = parameters(); err != nil {
			return err
		}
		id, err := runWithProgress(cmd, *wait, func(opts deploy.Options) (string, error) {
			req.Artifact, req.Options = args[0], opts
			return deploy.Run(ctx, client, req)
		})
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), id)
		}
		return err
	})
}

func newJobUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update CLUSTER BINARY|ZIP|URL|builtin:NAME",
		Short: "Run a new artifact with the settings and current counts of a cluster's newest job",
		Long: `Add a version to a cluster, and start a job of it with the parameters, sizes, policies and current
counts of the cluster's newest job. Prints the job's id once it has launched. This is Mantis's quick
update: only the cluster's SLA retires the old job.`,
		Example: "  mantid job update WordCount ./wordcount --version 1.5.0",
	}
	var req api.UpdateArtifactRequest
	cmd.Flags().StringVar(&req.Version, "version", "", "the new version's name (default: the time)")
	cmd.Flags().BoolVar(&req.SkipSubmit, "skip-submit", false, "start no job, and print the version")
	wait := addWaitFlag(cmd, defaultRolloutTimeout)
	return withClient(cmd, 2, 2, func(ctx context.Context, client *api.Client, args []string) error {
		req.Name, req.URL = args[0], args[1]
		result, err := runWithProgress(cmd, *wait, func(opts deploy.Options) (string, error) {
			return deploy.QuickUpdate(ctx, client, req, opts)
		})
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), sanitizeText(result))
		}
		return err
	})
}
