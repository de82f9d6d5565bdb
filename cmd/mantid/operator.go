package main

import (
	"github.com/spf13/cobra"
)

func newOperatorCommand() *cobra.Command {
	cmd := newCommandGroup("operator", "Look after the masters, their state and their security",
		newInitCommand(), newRenewCommand(), newTokenCommand(), newAuditCommand(), newPeersCommand(), newSnapshotCommand(),
		newUnknownCommand())
	cmd.Example = "  mantid operator init /etc/mantid\n  mantid operator token create on-call --role query\n" +
		"  mantid operator peers\n  mantid operator snapshot save mantid.snap"
	return cmd
}
