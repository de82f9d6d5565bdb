package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/render"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/mql"
)

func newStreamsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "streams", Short: "List the applications that publish, with their streams and publishers",
		Example: "  mantid streams\n  mantid streams --app shop --json", Args: cobra.NoArgs,
	}
	app := cmd.Flags().String("app", "", "list only this application")
	discover, asJSON := addDiscoveryFlag(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var cfg live.Config
		if err := configureConnection(&cfg, discover); err != nil {
			return err
		}
		list, err := live.ListPublishers(cmd.Context(), cfg.Discovery, cfg.Auth)
		if err != nil {
			return err
		}
		list = slices.DeleteFunc(list, func(p api.Publisher) bool { return *app != "" && p.App != *app })
		if len(list) == 0 {
			printMessages(cmd, "mantid:", "no such publisher is connected to a Source Job of the stream map")
		}
		return printValue(cmd, *asJSON, list, printStreams)
	}
	return cmd
}

func printStreams(t *textTable, publishers []api.Publisher) {
	const maxListedInstances = 3
	t.addRow("APPLICATION", "STREAM", "PUBLISHERS", "INSTANCES")
	for _, stream := range api.ListStreams(publishers) {
		names := stream.Instances
		text := strings.Join(names, ", ")
		if len(names) > maxListedInstances+1 {
			text = fmt.Sprintf("%s and %d more", strings.Join(names[:maxListedInstances], ", "), len(names)-maxListedInstances)
		}
		t.addRow(stream.App, cmp.Or(stream.Name, "(not told)"), len(names), text)
	}
}

func newFieldsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "fields [STREAM]", Short: "List the paths and types of a stream's events, from a brief sample",
		Long: `List the paths and types of a stream's events, from a brief sample.

Each publisher sends at most 100 events a second, masked. Without a stream, it samples the default one.`,
		Example: "  mantid fields requests\n  mantid fields --app shop --duration 30s orders", Args: cobra.MaximumNArgs(1),
	}
	var cfg live.Config
	addTargetFlags(cmd, &cfg)
	cmd.Flags().DurationVar(&cfg.Duration, "duration", 3*time.Second, "how long to sample")
	discover, asJSON := addDiscoveryFlag(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cfg.Duration <= 0 {
			return errors.New("--duration must be positive")
		}
		if err := configureConnection(&cfg, discover); err != nil {
			return err
		}
		cfg.Notice = newNoticePrinter(cmd)
		sample, summary, err := live.SampleFields(cmd.Context(), cfg, append(args, mql.DefaultStream)[0])
		switch {
		case err != nil:
			return err
		case sample.Events == 0:
			return fmt.Errorf("no event came in %v. %s", cfg.Duration,
				cmp.Or(strings.Join(summary.Completeness.Notes, " "), "Try a longer --duration."))
		case sample.Truncated:
			cfg.Notice(fmt.Sprintf("only the first %d paths are listed", len(sample.Fields)))
		}
		cfg.Notice("from a sample of " + humanize.Quantity(sample.Events, "event"))
		return printValue(cmd, *asJSON, sample, func(t *textTable, sample live.Sample) {
			t.addRow("PATH", "TYPE", "IN", "EXAMPLE")
			for _, f := range sample.Fields {
				t.addRow(render.Escape(f.Path), strings.Join(f.Types, ", "),
					fmt.Sprintf("%.3g%%", 100*float64(f.Events)/float64(sample.Events)), render.Escape(f.Example))
			}
		})
	}
	return cmd
}
