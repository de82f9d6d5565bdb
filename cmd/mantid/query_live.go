package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/render"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

type countedRows struct {
	render.Rows
	rowCount int64
}

func (c *countedRows) Row(row []byte) error {
	if !wire.IsMarker(row) {
		c.rowCount++
	}
	return c.Rows.Row(row)
}

func (f *queryFlags) runLive(cmd *cobra.Command, q *mql.Query) error {
	out, messages := cmd.OutOrStdout(), cmd.ErrOrStderr()
	w := &queryStatusPrinter{
		screen: render.NewScreen(messages, render.TerminalOf(messages)), printedNotes: map[string]string{},
	}
	rows, onTerminal := &countedRows{}, isTerminal(out)
	switch {
	case f.format == "" && onTerminal && isTerminal(messages) && render.IsTabular(q):
		rows.Rows = render.NewTable(w.screen, q)
	case onTerminal:
		rows.Rows = newRowWriter(cmd, w.screen.WrapWriter(out), q, f.format)
	default:
		if info, err := statStream(out); err == nil && !info.Mode().IsRegular() {
			w.screen = render.NewScreen(messages, nil) // the next program of a pipe may be writing to the terminal
		}
		rows.Rows = newRowWriter(cmd, out, q, f.format)
	}
	run := f.runDirect
	if f.proxy {
		run = f.runProxied
	}
	if err := run(cmd.Context(), q, rows, w); err != nil {
		w.screen.Close()
		return err
	}
	w.printSummary(rows.rowCount)
	return nil
}

func (f *queryFlags) runDirect(ctx context.Context, q *mql.Query, rows render.Rows, w *queryStatusPrinter) error {
	cfg := f.live
	if err := configureConnection(&cfg, f.discover); err != nil {
		return err
	}
	cfg.Query, cfg.Notice, cfg.Status = q, w.handleLoss, w.handleStatus
	cfg.MaxGroups, cfg.MaxBytes = f.options.MaxGroups, f.options.MaxBytes
	cfg.Subscribed = func(hasPublishers bool) {
		if hasPublishers {
			w.printNotice("subscribed; waiting for events")
		} else {
			w.printNotice("subscribed, but no publisher that the query targets is connected yet")
		}
	}
	_, err := live.Run(ctx, cfg, rows)
	return err
}

func (f *queryFlags) runProxied(ctx context.Context, q *mql.Query, rows render.Rows, w *queryStatusPrinter) error {
	client, err := api.NewClient(api.ClientConfig{})
	if err != nil {
		return err
	}
	defer client.Close()
	params := url.Values{
		"criterion":  {q.String()},
		"app":        {f.live.App},
		"instance":   {f.live.Instance},
		"status":     {"true"},
		"eventsOnly": {strconv.FormatBool(f.live.EventsOnly)},
	}
	if f.live.Duration > 0 {
		params.Set("duration", f.live.Duration.String())
	}
	err = client.Query(ctx, params, api.Receiver{
		Row: rows.Row, Flush: rows.Flush, Notice: w.handleLoss, Status: w.handleStatus,
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the way to stop
	}
	return err
}

// explain prints where each part of the query would run. It opens no connection.
func (f *queryFlags) explain(cmd *cobra.Command, q *mql.Query) error {
	if err := q.CheckLive(); err != nil {
		return err
	}
	printMessages(cmd, "mantid:", q.Warnings()...)
	plan, consumerTitle := q.Plan(!f.live.EventsOnly), "In this process:"
	if f.proxy {
		consumerTitle = "In a master:"
	}
	for _, section := range []struct {
		name  string
		steps []string
	}{
		{"In each publisher, within its budget:", plan.Publisher},
		{"In the Source Job's workers:", []string{"pass that on, keep the time, and count"}},
		{consumerTitle, plan.Consumer},
	} {
		fmt.Fprintln(cmd.OutOrStdout(), section.name)
		for _, step := range section.steps {
			fmt.Fprintln(cmd.OutOrStdout(), "  -", sanitizeText(step))
		}
	}
	return nil
}
