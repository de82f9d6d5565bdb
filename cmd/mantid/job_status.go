package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

func newJobStatusCommand() *cobra.Command {
	type jobStatus struct {
		api.Job
		Archived []api.Worker `json:"archivedWorkers,omitzero"`
	}
	cmd := &cobra.Command{
		Use:     "status JOB",
		Short:   "Show a job, what its workers do, and why any are missing",
		Example: "  mantid job status Errors-1 --all",
	}
	all := cmd.Flags().Bool("all", false, "also list the workers that have ended")
	return withOutput(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) (s jobStatus, err error) {
		s.Job, err = deploy.FindJob(ctx, client, args[0])
		if err == nil && *all {
			s.Archived, err = client.ArchivedWorkers(ctx, s.Metadata.JobID)
		}
		return s, err
	}, func(t *textTable, s jobStatus) {
		printJob(t, s.Job)
		if !*all {
			return
		}
		t.addRow()
		t.addRow("STAGE", "INDEX", "NUMBER", "STATE", "REASON", "ENDED", "HOST", "ALLOCATION")
		for _, w := range s.Archived {
			t.addRow(w.Stage, w.Index, w.Number, w.State, w.Reason, formatTime(w.CompletedAt), w.Host,
				fmt.Sprintf("%.8s", w.AllocID))
		}
	})
}

func printJob(t *textTable, job api.Job) {
	artifact := job.Metadata.Artifact
	if _, uploaded := api.UploadedSHA256(artifact); !uploaded {
		artifact += fmt.Sprintf(" (sha256 %.12s)", job.Metadata.ArtifactSHA256)
	}
	if job.MastersBinary != "" {
		artifact += fmt.Sprintf(", but the masters run %.12s", job.MastersBinary)
	}
	t.addRow("Job", job.Metadata.JobID)
	t.addRow("State", job.Metadata.State)
	t.addRow("Version", job.Version)
	t.addRow("Artifact", artifact)
	t.addRow("Submitted", formatTime(job.Metadata.SubmittedAt))
	if token := job.Metadata.TokenName; token != "" {
		t.addRow("Token", token)
	}
	t.addRow("User", job.Metadata.User)
	for _, message := range job.Messages {
		t.addRow("Message", message)
	}
	if c := job.Completeness; c != nil {
		t.addRow("Input", c)
		for _, note := range c.Notes {
			t.addRow("Note", note)
		}
	}
	t.addRow()
	printScaling(t, job)
	t.addRow()
	t.addRow("STAGE", "CORES", "MEMORY MB", "DISK MB", "MBIT/S")
	for _, s := range job.Stages {
		t.addRow(s.Stage, s.Machine.CPUCores, int(s.Machine.MemoryMB), int(s.Machine.DiskMB), s.Machine.NetworkMbps)
	}
	t.addRow()
	t.addRow("STAGE", "INDEX", "NUMBER", "STATE", "IN", "OUT", "DROPPED", "KEYS", "LAG", "ADDRESS", "ALLOCATION")
	for _, w := range job.Workers {
		f := formatWorkerCells(w.Report)
		t.addRow(w.Stage, w.Index, w.Number, formatWorkerState(w), f.in, f.out, f.dropped, f.keys, f.lag,
			net.JoinHostPort(w.Host, strconv.Itoa(w.MetricsPort)), fmt.Sprintf("%.8s", w.AllocID))
	}
	printWorkerDetails(t, job.Workers)
}

func formatWorkerState(w api.Worker) string {
	switch {
	case w.State == api.WorkerCompleted || w.Phase < api.PhaseLeaving:
		return string(w.State)
	case w.Phase == api.PhaseLeaving:
		return "Leaving"
	}
	return "Drained"
}

// workerCells are the table cells of a worker's counters. All are empty until the worker has reported.
type workerCells struct{ in, out, dropped, keys, lag string }

func formatWorkerCells(r *api.Report) workerCells {
	if r == nil {
		return workerCells{}
	}
	var dropped int64
	for _, n := range r.Dropped {
		dropped += n
	}
	f := workerCells{
		fmt.Sprint(r.EventsIn), fmt.Sprint(r.EventsOut), fmt.Sprint(dropped), fmt.Sprint(r.Keys), fmt.Sprint(r.Lag),
	}
	if r.Idle {
		f.keys = "idle"
	}
	return f
}

// printWorkerDetails prints the values that are too long for a cell of the worker table.
func printWorkerDetails(t *textTable, workers []api.Worker) {
	first := true
	for _, w := range workers {
		if w.Report == nil {
			continue
		}
		for _, d := range []api.Pair{
			{Name: "dropped", Value: formatPairs(w.Report.Dropped)},
			{Name: "gauges", Value: formatPairs(w.Report.Gauges)},
			{Name: "latest problem", Value: w.Report.Problem},
		} {
			if d.Value == "" {
				continue
			}
			if first {
				first = false
				t.addRow()
			}
			t.addRow(fmt.Sprint("Worker ", w.Number), d.Name, d.Value)
		}
	}
}

func formatPairs[T int64 | float64](values map[string]T) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, fmt.Sprintf("%s: %v", name, values[name]))
	}
	return strings.Join(pairs, ", ")
}
