package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

func newTailCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "tail JOB|CLUSTER [MQL]",
		Short:   "Print a job's output as JSON lines; a publish Source Job needs a query",
		Example: f.formatExamples("tail %s", "tail PublishSource 'select * from stream where status = 500'"),
	}
	return withClient(cmd, 1, 2, func(ctx context.Context, client *api.Client, args []string) error {
		rows := newRowWriter(cmd, cmd.OutOrStdout(), nil, "json")
		return deploy.Tail(ctx, client, args[0], strings.Join(args[1:], ""),
			api.Receiver{Row: rows.Row, Flush: rows.Flush, Notice: newNotePrinter(cmd)})
	})
}

func newLogsCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB|CLUSTER",
		Short: "Print what a job's workers have logged",
		Long: fmt.Sprintf(`Print what a job's workers have logged, as Nomad keeps it.
A cluster stands for its serving job, or else its last.

Each line starts with [STAGE/INDEX], unless one worker is chosen. At most %d workers are read.
Control characters are shown as escapes.`, deploy.MaxLogs),
		Example: f.formatExamples("logs %s", "logs %s -f --stage 2", "logs %s --worker 7"),
	}
	opts, flags := deploy.LogOptions{}, cmd.Flags()
	flags.BoolVarP(&opts.Follow, "follow", "f", false, "keep reading until the job ends")
	flags.IntVar(&opts.Stage, "stage", 0, "only this stage")
	flags.IntVar(&opts.Index, "index", 0, "only the workers at this index (default: all)")
	flags.IntVar(&opts.Worker, "worker", 0, "only the worker with this NUMBER in 'mantid job status --all'")
	flags.BoolVar(&opts.Stdout, "stdout", false, "read standard output; workers log to standard error")
	flags.IntVar(&opts.Bytes, "bytes", 64<<10, "how much of the end of each log")
	cmd.MarkFlagsMutuallyExclusive("worker", "stage")
	cmd.MarkFlagsMutuallyExclusive("worker", "index")
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		if opts.Bytes < 1 || opts.Index < 0 {
			return errors.New("--bytes must be positive, and --index cannot be negative")
		} else if !flags.Changed("index") {
			opts.Index = -1
		}
		return deploy.CopyLogs(ctx, client, args[0], opts, cmd.OutOrStdout(), newNotePrinter(cmd))
	})
}
