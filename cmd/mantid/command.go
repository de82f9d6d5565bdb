package main

import (
	"context"
	"fmt"
	"math"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

// newCommandGroup returns a command that only has subcommands. It takes its examples from the first three.
func newCommandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	// With no RunE, cobra would answer a mistyped subcommand with help and success.
	group := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	for _, cmd := range commands[:min(len(commands), 3)] {
		first, _, _ := strings.Cut(cmd.Example, "\n")
		group.Example = strings.TrimPrefix(group.Example+"\n"+first, "\n")
	}
	return group
}

// withClient sets cmd to call run with an API client. The command takes from minArgs to maxArgs arguments.
func withClient(
	cmd *cobra.Command, minArgs, maxArgs int, run func(context.Context, *api.Client, []string) error,
) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < minArgs || len(args) > maxArgs {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = completeArguments
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := api.NewClient(api.ClientConfig{})
		if err != nil {
			return err
		}
		defer client.Close()
		return run(cmd.Context(), client, args)
	}
	return cmd
}

// withOutput is withClient for a command that fetches a value and prints it, as a table or as JSON.
func withOutput[T any](
	cmd *cobra.Command, minArgs, maxArgs int, fetch func(context.Context, *api.Client, []string) (T, error),
	show func(*textTable, T),
) *cobra.Command {
	asJSON := addJSONFlag(cmd)
	return withClient(cmd, minArgs, maxArgs, func(ctx context.Context, client *api.Client, args []string) error {
		value, err := fetch(ctx, client, args)
		if err != nil {
			return err
		}
		return printValue(cmd, *asJSON, value, show)
	})
}

// currentUser returns the OS user, which is recorded with a change if the masters use no tokens.
func currentUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "unknown"
}

func parseInteger(label, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %q is not a whole number", label, text)
	}
	return n, nil
}

// ceilSeconds returns d in seconds, rounded up.
func ceilSeconds(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }
