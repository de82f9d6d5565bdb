package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/internal/authority"
)

const hostUsage = "a name or address by which browsers, curl or Prometheus will call the masters; repeatable"

func newInitCommand() *cobra.Command {
	var opts authority.Options
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Make a CA, certificates, a first admin token and a config file",
		Long: `Make a CA, certificates, a first admin token and a config file in a new directory.

Mantid's own programs check what a certificate names, and not its address, so they need no --host.
With --ca-cert and --ca-key, Mantid's CA is signed by yours, whose key is then not copied.`,
		Example: "  mantid operator init /etc/mantid\n" +
			"  mantid operator init /etc/mantid --host mantid.example.com --ca-cert corp.pem --ca-key corp-key.pem",
		Args: cobra.ExactArgs(1),
	}
	cmd.Flags().StringSliceVar(&opts.Hosts, "host", nil, hostUsage)
	cmd.Flags().StringVar(&opts.CACert, "ca-cert", "", "PEM certificate of your own CA")
	cmd.Flags().StringVar(&opts.CAKey, "ca-key", "", "its PEM key")
	cmd.Flags().IntVar(&opts.Masters, "masters", 3, "how many masters found the installation")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if opts.Masters < 1 {
			return errors.New("--masters must be at least 1")
		}
		dir, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		notes, err := authority.Init(dir, opts, time.Now())
		if err != nil {
			return err
		}
		printMessages(cmd, "note:", notes...)
		pathOf := func(name string) string { return filepath.Join(dir, name) }
		cmd.PrintErrf(`Made %s, which has:
  %-12s the masters' keys; copy it to each of them, and keep a backup
  %-12s the masters' settings
  %-12s what clients and applications trust
  %-12s the first admin token; store it somewhere safe, away from the masters

Start each master:
  mantid server --config %q --node-id NAME --http ADDRESS:8100 --raft ADDRESS:8110

Then, where you run commands:
  export MANTID_ADDR=ADDRESS:8100 MANTID_CA_CERT=%q MANTID_TOKEN=$(cat %q)
`, dir, authority.MasterDir+"/", authority.ConfigFile, authority.CAFile, authority.TokenFile,
			pathOf(authority.ConfigFile), pathOf(authority.CAFile), pathOf(authority.TokenFile))
		return nil
	}
	return cmd
}

func newRenewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renew SECURITY_DIR",
		Short: "Renew the masters' certificate, or replace the first admin token",
		Long: `Renew the masters' certificate, or replace the first admin token. A master reads its
directory again within a second. Copy the changed file to the other masters.`,
		Example: "  mantid operator renew /etc/mantid/master --host mantid.example.com\n" +
			"  mantid operator renew /etc/mantid/master --admin-token >admin.token",
		Args: cobra.ExactArgs(1),
	}
	hosts := cmd.Flags().StringSlice("host", nil, hostUsage+", and added to the present ones")
	admin := cmd.Flags().Bool("admin-token", false,
		"leave the certificate, and print a new first admin token, which ends the old one")
	cmd.MarkFlagsMutuallyExclusive("host", "admin-token")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*admin {
			err := authority.Renew(args[0], *hosts, time.Now())
			if err == nil {
				cmd.PrintErrln("Wrote master.pem. Copy it to the other masters, or renew theirs too.")
			}
			return err
		}
		token, err := authority.ResetAdmin(args[0])
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), token)
			cmd.PrintErrln("Wrote admin.sha256. Copy it to every master: one that lacks it still takes the old token.")
		}
		return err
	}
	return cmd
}
