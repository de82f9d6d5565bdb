package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/internal/ingest"
	"github.com/mantid-io/mantid/publish"
)

func newPublishCommand() *cobra.Command {
	var cfg ingest.Config
	cmd := &cobra.Command{
		Use:   "publish --app NAME [FILE]",
		Short: "Publish JSON lines from a file or standard input",
		Long: `Publish JSON lines from a file or standard input, one object a line.

Only what a live query matches is sent, with secrets masked. A pipe is always read:
what the workers cannot take, or what is over a query's budget, is dropped and reported.
A file, or input with --wait or --rate, is a replay: it has no budget, and slows down for its readers.`,
		Example: `  tail -F access.jsonl | mantid publish --app web
  mantid publish --app replay --wait 1m --rate 5000 events.jsonl`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Publisher.App, "app", "", "the application's name (required)")
	flags.StringVar(&cfg.Publisher.Instance, "instance", "", "this instance's name (default: the host's)")
	flags.StringVar(&cfg.Stream, "stream", "", `the stream's name (default: the one that "from stream" reads)`)
	addMaskFlags(cmd, &cfg.Publisher.Mask, &cfg.Publisher.NoDefaultMask)
	flags.DurationVar(&cfg.Wait, "wait", 0, "hold the input until a query reads the stream, for at most this long")
	flags.Float64Var(&cfg.Rate, "rate", 0, "the most events a second (default: no limit)")
	rotated := flags.String("follow-rotated", "", "follow the log that Nomad writes to `PATH`.0, PATH.1 and so on")
	checkpoint := flags.String("checkpoint", "", "with --follow-rotated: the `file` that keeps the position "+
		"across restarts (default: in $NOMAD_TASK_DIR, or beside the log)")
	maxCPU := flags.Float64("max-cpu", 0.25,
		"the share of a `core` that all queries may take, and each 40% of; 0 is no cap (default for a replay: no cap)")
	maxMiB := flags.Float64("max-mib", 32,
		"the `MiB` a second that all queries may take, and each a quarter of; 0 is no cap (default for a replay: no cap)")
	discover := addDiscoveryFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cfg.Publisher.App == "" {
			return errors.New("--app is missing: name the application that the events come from")
		}
		if cfg.Wait < 0 || !(cfg.Rate >= 0 && *maxCPU >= 0 && *maxMiB >= 0) {
			return errors.New("--wait, --rate, --max-cpu and --max-mib cannot be negative")
		}
		if *rotated != "" && len(args) > 0 {
			return errors.New("give either --follow-rotated or a file, not both")
		}
		if *rotated == "" && *checkpoint != "" {
			return errors.New("--checkpoint needs --follow-rotated")
		}
		reader, name, err := openInput(cmd, append(args, "-")[0])
		if err != nil {
			return err
		}
		defer reader.Close()
		info, err := statStream(reader)
		if len(args) == 0 || args[0] == "-" {
			info, err = statStream(cmd.InOrStdin())
		}
		in := ingest.Input{Reader: reader, IsPipe: err != nil || !info.Mode().IsRegular()}
		if *rotated != "" {
			name = *rotated
			defaultPath := ingest.DefaultCheckpointPath(name, cfg.Publisher.App, cfg.Stream)
			in.Log = &ingest.RotatedLog{Path: name, CheckpointPath: cmp.Or(*checkpoint, defaultPath)}
		}
		// A replay has no application to protect. A log does, and so does a pipe without --wait or --rate.
		replays := in.Log == nil && (!in.IsPipe || cfg.Wait > 0 || cfg.Rate > 0)
		cfg.Publisher.Backpressure = replays
		if b := &cfg.Publisher.Budget; !replays || flags.Changed("max-cpu") {
			b.CPU = cmp.Or(*maxCPU, publish.Unlimited)
			b.CPUEach = b.CPU * 0.4
		}
		if b := &cfg.Publisher.Budget; !replays || flags.Changed("max-mib") {
			b.BytesPerSecond = cmp.Or(*maxMiB*(1<<20), publish.Unlimited)
			b.BytesPerSecondEach = b.BytesPerSecond / 4
		}
		if cfg.Publisher.Discovery, err = discover(); err != nil {
			return err
		}
		cfg.Name, cfg.Notice = name, newNoticePrinter(cmd)
		cfg.Publisher.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return ingest.Run(cmd.Context(), cfg, in)
	}
	return cmd
}
