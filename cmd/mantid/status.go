package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newStatusCommand() *cobra.Command {
	type status struct {
		api.Status
		// UnknownJobs is nil if the leader could not be asked.
		UnknownJobs []api.UnknownJob `json:"unknownJobs"`
	}
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the masters, their leader, and any running jobs that they do not know",
		Example: "  mantid status --json",
	}
	return withOutput(cmd, 0, 0,
		func(ctx context.Context, client *api.Client, _ []string) (s status, err error) {
			s.Status, err = client.Status(ctx)
			if err != nil || s.Leader == "" {
				return s, err
			}
			if s.UnknownJobs, err = client.UnknownJobs(ctx); err != nil {
				cmd.PrintErrf("warning: cannot look for unknown jobs: %s\n", sanitizeText(err.Error()))
			}
			return s, nil
		},
		func(t *textTable, s status) {
			t.addRow("Asked", s.NodeID)
			t.addRow("Leader", cmp.Or(s.Leader, "none"))
			t.addRow()
			t.addRow("MASTER", "HTTP", "RAFT", "VOTER")
			for _, p := range s.Peers {
				t.addRow(p.NodeID, p.HTTPAddr, p.RaftAddr, p.Voter)
			}
			if len(s.UnknownJobs) > 0 {
				t.addRow()
				printUnknownJobs(t, s.UnknownJobs)
				t.addRow()
				t.addRow("If the masters have lost their data, run `mantid operator snapshot restore` before anything else.")
				t.addRow("Otherwise these run until you stop them with `mantid operator unknown stop JOB`.")
			}
		})
}
