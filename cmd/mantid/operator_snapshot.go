package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/backup"
)

func newSnapshotCommand() *cobra.Command {
	inspect := withOutput(&cobra.Command{
		Use:     "inspect FILE",
		Short:   "Check a snapshot, and describe it",
		Example: "  mantid operator snapshot inspect mantid.snap",
	}, 1, 1,
		func(_ context.Context, _ *api.Client, args []string) (backup.Summary, error) {
			return backup.Inspect(args[0])
		}, printSnapshot)
	cmd := newCommandGroup("snapshot", "Save and restore the masters' state and artifacts", newSaveCommand(), inspect,
		newRestoreCommand())
	cmd.Example = "  mantid operator snapshot save mantid.snap\n  mantid operator snapshot restore mantid.snap"
	return cmd
}

func newSaveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save FILE",
		Short: "Write the state and its artifacts to one file",
		Long: `Write the state and its artifacts to one file, which is replaced only once the new one has been checked.

When the masters have lost their majority for good, stop a survivor and read its directory with --data-dir.`,
		Example: "  mantid operator snapshot save mantid.snap\n" +
			"  mantid operator snapshot save --data-dir /var/lib/mantid/m1 rescue.snap",
	}
	dataDir := cmd.Flags().String("data-dir", "", "read this directory of a stopped master, instead of asking the leader")
	stopAtDamage := cmd.Flags().Bool("stop-at-damage", false,
		"with --data-dir, keep the writes before a damaged log entry, and lose the rest")
	return withOutput(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) (backup.Summary, error) {
		if *dataDir != "" {
			return backup.Salvage(*dataDir, args[0], *stopAtDamage, time.Now())
		}
		if *stopAtDamage {
			return backup.Summary{}, errors.New("--stop-at-damage needs --data-dir")
		}
		return backup.Save(ctx, client, args[0])
	}, printSnapshot)
}

func printSnapshot(t *textTable, s backup.Summary) {
	t.addRow("Saved", formatTime(s.SavedAt))
	t.addRow("Index", s.Index)
	t.addRow("Clusters", s.Clusters)
	t.addRow("Live jobs", s.LiveJobs)
	t.addRow("Artifacts", s.Artifacts)
	for _, sum := range s.Missing {
		t.addRow("Missing", "artifact "+sum+"; its jobs cannot start workers until it is uploaded again")
	}
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the masters' state with a snapshot's",
		Long: `Replace the masters' state with a snapshot's, whole or not at all. No worker is stopped.

Jobs that still run go on with their present workers and counts. Jobs that were stopped since stay stopped.
Jobs that the snapshot lacks run on as unknown jobs.`,
		Example: "  mantid operator snapshot restore --dry-run mantid.snap\n  mantid operator snapshot restore mantid.snap",
	}
	var opts api.RestoreOptions
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "show what would become of each job, and change nothing")
	cmd.Flags().BoolVar(&opts.Replace, "replace", false, "go ahead although the masters have clusters, and discard those")
	cmd.Flags().BoolVar(&opts.Relaunch, "relaunch", false,
		"start the live jobs that Nomad has no record of, as on a new Nomad cluster")
	type result struct {
		Snapshot backup.Summary    `json:"snapshot"`
		Jobs     []api.RestoredJob `json:"jobs"`
	}
	return withOutput(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) (r result, err error) {
		r.Snapshot, r.Jobs, err = backup.Restore(ctx, client, args[0], opts)
		if err == nil && opts.DryRun {
			cmd.PrintErrln("This is a dry run: nothing has changed.")
		}
		return r, err
	}, func(t *textTable, r result) {
		printSnapshot(t, r.Snapshot)
		t.addRow()
		t.addRow("JOB", "OUTCOME", "DETAIL")
		for _, job := range r.Jobs {
			t.addRow(job.JobID, job.Outcome, job.Detail)
		}
	})
}
