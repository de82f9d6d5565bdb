package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who changed what, and who ran which query",
		Long: "Show who changed what, and who ran which query, from the logs of all the masters. --json has each " +
			"change in full.",
		Example: "  mantid operator audit --since 1h\n  mantid operator audit --limit 5000 --json",
	}
	since := cmd.Flags().Duration("since", 0, "go back no further than this (default: as far as --limit allows)")
	limit := cmd.Flags().Int("limit", 100, "how many of the last entries to show, up to 10,000")
	return withOutput(cmd, 0, 0, func(ctx context.Context, client *api.Client, _ []string) (api.AuditLog, error) {
		var from time.Time
		if *since < 0 || *limit < 1 {
			return api.AuditLog{}, errors.New("--since and --limit must be positive")
		} else if *since > 0 {
			from = time.Now().Add(-*since)
		}
		log, err := client.AuditLog(ctx, from, *limit)
		printMessages(cmd, "the entries of a master are missing:", log.Missing...)
		if len(log.Entries) == *limit {
			printMessages(cmd, "note:", fmt.Sprintf("these are the last %d entries; there may be earlier ones", *limit))
		}
		return log, err
	}, func(t *textTable, log api.AuditLog) {
		t.addRow("TIME", "WHO", "FROM", "STATUS", "ACTION", "DETAIL")
		for _, e := range log.Entries {
			status, detail := "", e.Query
			if e.Status != 0 {
				status = fmt.Sprint(e.Status)
			}
			if e.Via != "" {
				e.Action += " at " + e.Via
			}
			if detail == "" && e.App != "" {
				detail = "as " + e.App
			} else if detail == "" {
				detail = fmt.Sprintf("%.100s", e.Change)
			}
			t.addRow(e.Time.Local().Format(time.DateTime), e.Who, e.From, status, e.Action, detail)
		}
	})
}
