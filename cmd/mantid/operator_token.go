package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newTokenCommand() *cobra.Command {
	list := withOutput(&cobra.Command{
		Use:     "list",
		Short:   "List the tokens",
		Example: "  mantid operator token list",
	}, 0, 0,
		func(ctx context.Context, client *api.Client, _ []string) ([]api.Token, error) {
			return client.Tokens(ctx)
		}, printTokens)
	self := withOutput(&cobra.Command{
		Use:     "self",
		Short:   "Show the token in MANTID_TOKEN",
		Example: "  mantid operator token self",
	}, 0, 0,
		func(ctx context.Context, client *api.Client, _ []string) (api.Token, error) {
			return client.Whoami(ctx)
		},
		func(t *textTable, token api.Token) { printTokens(t, []api.Token{token}) })
	revoke := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token, and its queries and connections",
		Example: "  mantid operator token revoke checkout",
	}
	withClient(revoke, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		err := client.RevokeToken(ctx, args[0])
		if err == nil {
			revoke.PrintErrf("Revoked token %s. Jobs that it submitted run on.\n", args[0])
		}
		return err
	})
	return newCommandGroup("token", "Create, list and revoke tokens", newTokenCreateCommand(), list, revoke, self)
}

func newTokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --role ROLE",
		Short: "Make a token, and print it this once",
		Long: `Make a token, and print it this once. The masters are given only its hash.

  publish  sends events
  query    runs live queries, and reads clusters, jobs, their logs and their output
  submit   also changes clusters and jobs, and so runs code
  admin    may do all that, and looks after tokens, masters and the stream map

A token with any limit gets only what it names: events by --app and --stream, and jobs by --cluster.
Its jobs read under the same limits. A name that ends with * stands for all that begin with the rest.`,
		Example: `  mantid operator token create checkout --role publish --app checkout
  mantid operator token create on-call --role query --ttl 720h
  mantid operator token create shop-ci --role submit --cluster 'Shop*' --stream orders`,
	}
	var req api.TokenRequest
	flags := cmd.Flags()
	flags.StringVar((*string)(&req.Role), "role", "", "publish, query, submit or admin")
	flags.StringSliceVar(&req.Apps, "app", nil, "limit it to these applications' events")
	flags.StringSliceVar(&req.Streams, "stream", nil, "limit it to these streams' events")
	flags.StringSliceVar(&req.Clusters, "cluster", nil, "limit it to these clusters and their jobs")
	ttl := flags.Duration("ttl", 0, "how long it is valid, in hours at most, such as 720h (default: until it is revoked)")
	_ = cmd.MarkFlagRequired("role") // the flag exists
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		for flag, names := range map[string][]string{"app": req.Apps, "stream": req.Streams, "cluster": req.Clusters} {
			// An empty value, as from an unset shell variable, must not create a token with no limit.
			if flags.Changed(flag) && len(names) == 0 {
				return fmt.Errorf("--%s is empty; give a name, or leave the flag out", flag)
			}
			for i := range names {
				names[i] = strings.TrimSpace(names[i])
			}
		}
		req.Name = args[0]
		if flags.Changed("ttl") && *ttl <= 0 {
			return errors.New("--ttl must be positive; without it, the token does not expire")
		} else if *ttl > 0 {
			req.ExpiresAt = time.Now().Add(*ttl).UnixMilli()
		}
		secret, token, err := client.CreateToken(ctx, req)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), secret)
		if len(token.Clusters) > 0 && len(token.Apps)+len(token.Streams) == 0 {
			printMessages(cmd, "note:",
				"neither this token nor its jobs can read applications' events; for that, give --app or --stream, which may be '*'")
		}
		return nil
	})
}

func printTokens(t *textTable, tokens []api.Token) {
	t.addRow("TOKEN", "ROLE", "LIMITS", "STATE", "CREATED BY")
	for _, token := range tokens {
		state := "valid"
		switch {
		case token.RevokedAt != 0:
			state = "revoked " + formatTime(token.RevokedAt)
		case token.CheckValidity(time.Now().UnixMilli()) != nil:
			state = "expired " + formatTime(token.ExpiresAt)
		case token.ExpiresAt != 0:
			state = "valid until " + formatTime(token.ExpiresAt)
		}
		t.addRow(token.Name, token.Role, cmp.Or(token.Scope(), "none"), state, token.CreatedBy)
	}
}
