package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/humanize"
)

func newJobCommand() *cobra.Command {
	return newCommandGroup("job", "Run, inspect, scale and stop jobs",
		newJobRunCommand(), newJobListCommand(), newJobStatusCommand(), newSubmitCommand(jobParent), newJobUpdateCommand(),
		newRollbackCommand(jobParent),
		newTailCommand(jobParent), newLogsCommand(jobParent), newScaleCommand(jobParent), newExplainCommand(jobParent),
		newJobUnpinCommand(), newJobAutoscaleCommand(), newJobHistoryCommand(), newJobRestartCommand(), newJobStopCommand())
}

func newJobListCommand() *cobra.Command {
	var filter api.JobFilter
	cmd := &cobra.Command{
		Use:     "list [CLUSTER]",
		Short:   "List live jobs",
		Example: "  mantid job list\n  mantid job list Errors --all",
	}
	cmd.Flags().BoolVar(&filter.IncludeEnded, "all", false, "list ended jobs too")
	asJSON := addJSONFlag(cmd)
	return withClient(cmd, 0, 1, func(ctx context.Context, client *api.Client, args []string) error {
		if len(args) == 1 {
			filter.Cluster = args[0]
			// Listing the jobs of an unknown cluster would return no error.
			if _, err := client.Cluster(ctx, filter.Cluster); err != nil {
				return err
			}
		}
		if *asJSON {
			jobs, err := client.Jobs(ctx, filter)
			if err != nil {
				return err
			}
			return printValue(cmd, true, jobs, nil)
		}
		jobs, err := client.CompactJobs(ctx, filter)
		if err != nil {
			return err
		}
		return printValue(cmd, false, jobs, printJobs)
	})
}

func printJobs(t *textTable, jobs []api.CompactJob) {
	t.addRow("JOB", "STATE", "WORKERS", "SUBMITTED", "MESSAGE")
	for _, job := range jobs {
		t.addRow(job.JobID, job.State, fmt.Sprintf("%d/%d", job.Started, job.NumWorkers), formatTime(job.SubmittedAt),
			job.Message)
	}
}

func newJobRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restart JOB WORKER",
		Short:   "Replace a worker, given by its NUMBER in `mantid job status`; it hands over first",
		Example: "  mantid job restart Errors-1 3",
	}
	return withClient(cmd, 2, 2, func(ctx context.Context, client *api.Client, args []string) error {
		number, err := parseInteger("WORKER", args[1])
		if err != nil {
			return err
		}
		return client.ResubmitWorker(ctx, api.ResubmitRequest{JobID: args[0], Number: number, User: currentUser()})
	})
}

func newJobStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stop JOB",
		Short:   "End a job and stop its workers",
		Example: "  mantid job stop Errors-1 --reason 'no longer needed'",
	}
	return withStop(cmd, func(_ context.Context, _ *api.Client, id string) ([]string, error) { return []string{id}, nil })
}

// withStop sets cmd to stop the jobs that selectJobs returns for its argument. They must all be of one cluster.
func withStop(
	cmd *cobra.Command, selectJobs func(context.Context, *api.Client, string) ([]string, error),
) *cobra.Command {
	reason := cmd.Flags().String("reason", "no reason given", "why, for the job's status")
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		ids, err := selectJobs(ctx, client, args[0])
		for _, id := range ids {
			err = errors.Join(err, client.Kill(ctx, id, currentUser(), *reason))
		}
		if err != nil {
			return err
		}
		for _, id := range ids {
			printSinkBacklog(ctx, cmd, client, id)
		}
		name, _, _ := api.SplitJobID(ids[0])
		if c, err := client.Cluster(ctx, name); err == nil && c.SLA.Min > 0 {
			cmd.PrintErrf("note: the cluster's SLA replaces stopped jobs, to keep %d live; "+
				"`mantid cluster sla NAME 0 0` or `mantid cluster disable` turns that off\n", c.SLA.Min)
		}
		return nil
	})
}

// printSinkBacklog prints a note if the workers of a stopped job wait to deliver results.
func printSinkBacklog(ctx context.Context, cmd *cobra.Command, client *api.Client, jobID string) {
	job, err := client.Job(ctx, jobID)
	if err != nil {
		return // the stop has succeeded
	}
	rowCount := 0
	for _, worker := range job.Workers {
		if worker.Report != nil {
			rowCount += worker.Report.ThrottledRows
		}
	}
	if rowCount > 0 {
		cmd.PrintErrf("note: job %s waits to deliver %s to a sink that has asked for a pause; "+
			"see `mantid job status %[1]s`\n", jobID, humanize.Count(rowCount, "result"))
	}
}
