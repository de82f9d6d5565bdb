package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newUnknownCommand() *cobra.Command {
	const long = `A job is unknown if Nomad runs it for this installation and the masters have no record of it,
as after a loss of state or the restore of an older snapshot. The masters leave it running, but cannot
scale it or give its new workers an assignment. Submit a successor, and then stop it.`
	list := func(use, short, example string) *cobra.Command {
		return withOutput(&cobra.Command{Use: use, Short: short, Long: long, Example: example}, 0, 0,
			func(ctx context.Context, client *api.Client, _ []string) ([]api.UnknownJob, error) {
				return client.UnknownJobs(ctx)
			}, printUnknownJobs)
	}
	stop := &cobra.Command{
		Use:     "stop JOB",
		Short:   "Stop an unknown job",
		Long:    long,
		Example: "  mantid operator unknown stop Errors-7",
	}
	withClient(stop, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		err := client.StopUnknownJob(ctx, args[0])
		if err == nil {
			stop.PrintErrf("Stopping job %s.\n", args[0])
		}
		return err
	})
	cmd := list("unknown", "List running jobs that the masters do not know, or stop one",
		"  mantid operator unknown\n  mantid operator unknown stop Errors-7")
	cmd.AddCommand(list("list", "List the unknown jobs", "  mantid operator unknown list --json"), stop)
	return cmd
}

func printUnknownJobs(t *textTable, jobs []api.UnknownJob) {
	t.addRow("UNKNOWN JOB", "RUNNING WORKERS")
	for _, job := range jobs {
		t.addRow(job.JobID, job.Running)
	}
}
