package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler/sim"
	"github.com/mantid-io/mantid/plugins/host"
)

func newAutoscaleCommand() *cobra.Command {
	return newCommandGroup("autoscale", "Try scaling policies without running a job", newSimulateCommand())
}

func newSimulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate --trace CSV",
		Short: "Replay traffic through the real autoscaler",
		Long: `Replay traffic through the real autoscaler, and print what it would have cost.

The trace has the columns seconds and rate, as 'mantid job history' prints them.
Every stage gets the same policy: by default Auto, with 1 to 1500 workers.
'mantid job explain' shows the capacity of a running job's workers.`,
		Example: "  mantid autoscale simulate --trace week.csv --capacity 5000,800 --max 40 --svg week.svg",
		Args:    cobra.NoArgs,
	}
	var r sim.Replay
	policy, flags := addPolicyFlags(cmd), cmd.Flags()
	path := flags.String("trace", "", "the CSV file; - for standard input")
	flags.Float64Var(&r.Scale, "scale", 1, "multiply every rate by this")
	flags.BoolVar(&r.Interpolate, "interpolate", false, "go from each rate to the next in a ramp, and not a step")
	flags.Float64SliceVar(&r.Capacities, "capacity", nil, "events/s that one worker takes, for each stage (default 100)")
	flags.Float64SliceVar(&r.Selectivities, "selectivity", nil, "events out for each one in, for each stage (default 1)")
	flags.IntSliceVar(&r.Workers, "workers", nil, "each stage's count at the start (default: what the first rate needs)")
	flags.DurationVar(&r.Startup, "startup", 10*time.Second, "how long a worker takes to start")
	flags.DurationVar(&r.Queue, "queue", 2*time.Second, "how much of the workers' time can wait before events are dropped")
	flags.BoolVar(&r.Explain, "explain", false, "also list the decisions")
	svg := flags.String("svg", "", "draw demand against workers in this file")
	pluginDir := flags.String("plugin-dir", "", pluginDirUsage)
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *path == "" {
			return errors.New("give the traffic with --trace CSV")
		}
		if r.Policy, err = policy.applyTo(&api.ScalingPolicy{Min: 1, Max: api.MaxStageWorkers}); err != nil {
			return err
		}
		if r.Trace, err = readTrace(cmd, *path); err != nil {
			return err
		}
		if r.Plugins, err = host.New(*pluginDir, (&logLevel{slog.LevelWarn}).newLogger(cmd)); err != nil {
			return fmt.Errorf("--plugin-dir: %w", err)
		}
		defer r.Plugins.Close()
		outcome, err := runSimulation(cmd.Context(), r, *svg)
		if err != nil {
			return err
		}
		printMessages(cmd, "note:", outcome.Notes...)
		return printValue(cmd, *asJSON, outcome, func(t *textTable, o sim.Outcome) { printSimulation(t, o, r.Explain) })
	}
	return cmd
}

func readTrace(cmd *cobra.Command, path string) (sim.Trace, error) {
	in, err := openText(cmd, path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	trace, err := sim.ReadTrace(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

func runSimulation(ctx context.Context, r sim.Replay, svg string) (sim.Outcome, error) {
	outcome, err := r.Run(ctx)
	if err != nil || svg == "" {
		return outcome, err
	}
	f, err := os.Create(svg)
	if err != nil {
		return outcome, err
	}
	return outcome, errors.Join(outcome.Chart.WriteSVG(f), f.Close())
}

func printSimulation(t *textTable, o sim.Outcome, explain bool) {
	toDuration := func(seconds int) time.Duration { return time.Duration(seconds) * time.Second }
	formatShare := func(seconds int) string {
		return fmt.Sprintf("%v (%.1f%%)", toDuration(seconds), 100*float64(seconds)/float64(o.Seconds))
	}
	if explain {
		printDecisions(t, o.Decisions, func(millis int64) string { return toDuration(int(millis / 1000)).String() })
		t.addRow()
	}
	t.addRow("Length", toDuration(o.Seconds))
	t.addRow("Events", fmt.Sprintf("%.0f", o.Events))
	t.addRow("Dropped", fmt.Sprintf("%.0f (%.3f%%)", o.Dropped, 100*o.Dropped/max(o.Events, 1)))
	t.addRow("Mean wait in the queue", fmt.Sprintf("%.3f s", o.Waited/max(o.Events-o.Dropped, 1)))
	t.addRow("Worker-hours", fmt.Sprintf("%.3f (%.0f worker-seconds)", o.WorkerSeconds/3600, o.WorkerSeconds))
	t.addRow("Resizes", o.Resizes)
	t.addRow("Under-provisioned", formatShare(o.UnderSeconds))
	t.addRow("Over-provisioned", formatShare(o.OverSeconds))
}
