package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/mql"
)

type queryFlags struct {
	live     live.Config
	discover func() (api.Discovery, error)

	files                               []string
	queries, timeUnit, timeZone, format string
	explains                            bool
	edge, noDefaultMask, proxy          bool
	mask                                []string
	options                             mql.Options
	maxMiB                              int
}

func newQueryCommand() *cobra.Command {
	var f queryFlags
	cmd := &cobra.Command{
		Use:   "query MQL",
		Short: "Ask running applications, or a file, a question in MQL",
		Long: `Ask running applications, or a file, a question in MQL. Prints a JSON line for each row,
or on a terminal a table of the latest window.

A row of a time window has "@window", and "@partial": true if it may lack events.
Standard error says how complete the answer is, and why it may be empty.`,
		Example: `  mantid query 'select path, status where status >= 500'
  mantid query --app shop 'select status, count(*) as n window 10s group by status'
  mantid query --file access.jsonl --time-field ts 'select p99(latencyMs) window 1m'`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	addTargetFlags(cmd, &f.live)
	flags.StringVar(&f.format, "format", "", "json or csv (default: json, or on a terminal a table for live windows)")
	flags.BoolVar(&f.explains, "explain", false, "show what would run where, and run nothing")
	flags.BoolVar(&f.live.EventsOnly, "events-only", false,
		"have publishers send events and not partial results, for exact percentiles")
	flags.DurationVar(&f.live.Duration, "duration", 0, "stop after this long (default: at Ctrl-C)")
	f.discover = addDiscoveryFlag(cmd)
	flags.BoolVar(&f.proxy, "proxy", false, "have a master run the query, where the workers cannot be reached")
	flags.StringArrayVar(&f.files, "file", nil, "read this JSON or gzip `file` instead; - is standard input; repeatable")
	flags.StringVar(&f.options.TimeField, "time-field", "", "with --file: the `path` of each event's time")
	flags.StringVar(&f.timeUnit, "time-unit", "",
		"the `unit` of a numeric time field: s, ms, us or ns (default: told from its size)")
	flags.StringVar(&f.timeZone, "time-zone", "", "the `zone` of times with no UTC offset: UTC, Local, Europe/Paris…")
	flags.DurationVar(&f.options.Lateness, "lateness", 0,
		"close a window once an event this much later than its end has come")
	flags.StringVar(&f.options.StreamField, "stream-field", "", "with --file: the `path` that names each event's stream")
	flags.BoolVar(&f.edge, "edge", false, "with --file: print what an application would send")
	flags.StringVar(&f.queries, "queries", "",
		"with --edge: match all the queries of this `file`, {\"id\", \"query\"} a line")
	addMaskFlags(cmd, &f.mask, &f.noDefaultMask)
	flags.IntVar(&f.options.MaxGroups, "max-groups", mql.DefaultMaxGroups, "the most groups in a window")
	flags.IntVar(&f.maxMiB, "max-memory", mql.DefaultMaxBytes>>20, "the most `MiB` of open windows")
	return cmd
}

// validate refuses a flag that the chosen mode would ignore.
func (f *queryFlags) validate(cmd *cobra.Command, args []string) error {
	for _, rule := range []struct {
		applies bool
		why     string
		flags   []string
	}{
		{len(f.files) == 0, "is for live queries, not --file", []string{
			"app", "instance", "duration", "discovery", "proxy", "explain", "events-only",
		}},
		{!f.proxy, "does not apply to --proxy", []string{"discovery", "max-groups", "max-memory"}},
		{len(f.files) > 0, "needs --file", []string{"time-field", "stream-field", "edge"}},
		{f.options.TimeField != "", "needs --time-field", []string{"time-unit", "time-zone", "lateness"}},
		{f.edge, "needs --edge", []string{"queries", "mask", "no-default-mask"}},
		{!f.edge, "does not apply to --edge", []string{"time-field", "stream-field", "max-groups", "max-memory", "format"}},
	} {
		for _, name := range rule.flags {
			if !rule.applies && cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s %s", name, rule.why)
			}
		}
	}
	switch {
	case f.live.Duration < 0 || f.options.Lateness < 0 || f.options.MaxGroups < 1 || f.maxMiB < 1 || f.maxMiB > 1<<20:
		return errors.New("--duration, --lateness, --max-groups and --max-memory must be positive")
	case f.format != "" && f.format != "json" && f.format != "csv":
		return fmt.Errorf("--format is %q: use json or csv", f.format)
	case f.queries != "" && len(args) > 0:
		return errors.New("give either --queries or a query, not both")
	case len(f.files) > 0 && len(args) > 1:
		return errors.New("give the query as one argument, in quotes, and each file with its own --file")
	case f.queries == "" && len(args) != 1:
		return errors.New(`give the query as one argument, in quotes: mantid query 'select * where status == 404'`)
	}
	return nil
}

func (f *queryFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(cmd, args); err != nil {
		return err
	}
	var q *mql.Query
	if f.queries == "" {
		var err error
		if q, err = mql.Parse(args[0]); err != nil {
			return err
		}
	}
	f.options.MaxBytes = f.maxMiB << 20
	if f.explains {
		return f.explain(cmd, q)
	} else if len(f.files) == 0 {
		return f.runLive(cmd, q)
	}
	return f.runFile(cmd, q)
}
