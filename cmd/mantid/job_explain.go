package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler/sim"
	"github.com/mantid-io/mantid/internal/deploy"
)

func newExplainCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain " + f.argument,
		Short:   "Show each change of a job's counts, and each refusal, with its reason",
		Example: f.formatExamples("explain %s --stage 2"),
	}
	number := cmd.Flags().Int("stage", 0, "the stage (default: all)")
	var job api.Job
	return withOutput(cmd, 1, 1,
		func(ctx context.Context, client *api.Client, args []string) (decisions []api.ScalingDecision, err error) {
			if job, err = f.findJob(ctx, client, args[0]); err != nil {
				return nil, err
			} else if *number < 0 || *number > len(job.Stages) {
				return nil, fmt.Errorf("--stage: job %s has no stage %d", job.Metadata.JobID, *number)
			}
			decisions, err = client.ScalingDecisions(ctx, job.Metadata.JobID)
			return slices.DeleteFunc(decisions, func(d api.ScalingDecision) bool {
				return *number != 0 && d.Stage != *number
			}), err
		}, func(t *textTable, decisions []api.ScalingDecision) {
			printScaling(t, job)
			t.addRow()
			printDecisions(t, decisions, formatTime)
		})
}

// printScaling lists each stage's policy and signals.
func printScaling(t *textTable, job api.Job) {
	t.addRow("STAGE", "WORKERS", "SCALING", "ARRIVED/S", "SHED/S", "QUEUED", "BUSY", "BLOCKED", "CPU", "MEMORY", "NETWORK")
	for _, stage := range job.Stages {
		mode := string(stage.Mode)
		if p := stage.ScalingPolicy; p != nil && stage.Mode != api.ModeFixed && stage.Mode != api.ModeManual {
			mode += fmt.Sprintf(", %d to %d", p.Min, p.Max)
		}
		cells := []any{stage.Stage, fmt.Sprintf("%d/%d", job.Started(stage.Stage), stage.NumWorkers), mode}
		if s := stage.Signals; s != nil {
			for _, v := range []float64{s.Arrived, s.Shed, s.Queued} {
				cells = append(cells, fmt.Sprintf("%.0f", v))
			}
			for _, v := range []float64{100 * s.Busy, 100 * s.Blocked, s.CPUPct, s.MemoryPct, s.NetworkPct} {
				cells = append(cells, fmt.Sprintf("%.0f%%", v))
			}
		}
		t.addRow(append(cells, slices.Repeat([]any{""}, 11-len(cells))...)...)
	}
}

func printDecisions(t *textTable, decisions []api.ScalingDecision, formatTimestamp func(millis int64) string) {
	if len(decisions) == 0 {
		t.addRow("No count has been changed, and no change refused.")
		return
	}
	t.addRow("TIME", "STAGE", "OUTCOME", "WORKERS", "STRATEGY", "DEMAND/S", "BACKLOG", "CAPACITY/S", "REASON")
	for _, d := range decisions {
		var demand, backlog, capacity string
		if o := d.Inputs; o != nil {
			demand = fmt.Sprintf("%.0f", o.Demand)
			backlog = fmt.Sprintf("%.0f", o.Backlog)
			capacity = fmt.Sprintf("%.0f", o.Capacity)
		}
		counts := strings.TrimSuffix(fmt.Sprintf("%d to %d", d.From, d.To), fmt.Sprint(" to ", d.From))
		t.addRow(formatTimestamp(d.Time), d.Stage, d.Outcome, counts, d.Strategy, demand, backlog, capacity, d.Reason)
	}
}

func newJobHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history JOB",
		Short:   "Print a running job's arrivals as a seconds,rate trace",
		Example: "  mantid job history Errors-1 | mantid autoscale simulate --trace - --capacity 5000",
	}
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		job, err := deploy.FindJob(ctx, client, args[0])
		if err != nil {
			return err
		}
		history, err := client.LoadHistory(ctx, job.Metadata.JobID)
		if err != nil {
			return err
		}
		return sim.WriteTrace(cmd.OutOrStdout(), history)
	})
}
