package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newPeersCommand() *cobra.Command {
	list := func(use, short, example string) *cobra.Command {
		return withOutput(&cobra.Command{Use: use, Short: short, Example: example}, 0, 0,
			func(ctx context.Context, client *api.Client, _ []string) ([]api.PeerHealth, error) {
				return client.Peers(ctx)
			}, printPeers)
	}
	remove := &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a master out of the installation",
		Long: `Take a master out of the installation. One that still runs exits; a leader hands over first.

It is refused if the others would have no majority. Starting the master again makes it join again.`,
		Example: "  mantid operator peers remove m3",
	}
	withClient(remove, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		err := client.RemovePeer(ctx, args[0])
		if err == nil {
			remove.PrintErrf("Removed master %s.\n", args[0])
		}
		return err
	})
	cmd := list("peers", "List the masters, or remove one", "  mantid operator peers\n  mantid operator peers remove m3")
	cmd.AddCommand(list("list", "List the masters, and whether each answers", "  mantid operator peers list --json"),
		remove)
	return cmd
}

func printPeers(t *textTable, peers []api.PeerHealth) {
	t.addRow("MASTER", "HTTP", "RAFT", "ROLE", "LOG", "STATE", "BINARY", "HEALTH")
	for _, p := range peers {
		role := "joining"
		if p.Leader {
			role = "leader"
		} else if p.Voter {
			role = "voter"
		}
		t.addRow(p.NodeID, p.HTTPAddr, p.RaftAddr, role, p.LastIndex, fmt.Sprintf("%d:%.8s", p.StateIndex, p.StateHash),
			fmt.Sprintf("%.12s", p.Binary), cmp.Or(p.Problem, "ok"))
	}
}
