package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

// completionSource returns the candidates for the argument that follows args.
type completionSource func(ctx context.Context, client *api.Client, args []string) ([]string, error)

// completionSources maps an argument's placeholder in a command's usage to its candidates.
var completionSources = map[string]completionSource{
	"CLUSTER": listClusterNames, "JOB": listLiveJobIDs, "VERSION": listVersionNames, "RULE": listRuleIDs,
}

// completeArguments completes the next placeholder in the command's usage, such as "tail JOB|CLUSTER [MQL]".
func completeArguments(
	cmd *cobra.Command, args []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	var selected []completionSource
	if usage := strings.Fields(cmd.Use)[1:]; len(args) < len(usage) {
		for word := range strings.SplitSeq(strings.Trim(usage[len(args)], "[]"), "|") {
			if word == "BINARY" || word == "FILE" {
				return nil, cobra.ShellCompDirectiveDefault
			} else if list := completionSources[word]; list != nil {
				selected = append(selected, list)
			}
		}
	}
	return completeWith(selected...)(cmd, args, prefix)
}

// completeWith returns the candidates of all lists, or none if the masters do not respond within 2 s.
func completeWith(lists ...completionSource) cobra.CompletionFunc {
	return func(
		cmd *cobra.Command, args []string, prefix string,
	) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := api.NewClient(api.ClientConfig{})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		for _, list := range lists {
			names, _ := list(ctx, client, args)
			completions = append(completions, names...)
		}
		return slices.DeleteFunc(completions, func(name string) bool {
			return !strings.HasPrefix(name, prefix) || name != sanitizeText(name)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func listClusterNames(ctx context.Context, client *api.Client, _ []string) (names []string, _ error) {
	clusters, err := client.Clusters(ctx)
	for _, c := range clusters {
		names = append(names, c.Name)
	}
	return names, err
}

func listLiveJobIDs(ctx context.Context, client *api.Client, _ []string) ([]string, error) {
	jobs, err := client.Jobs(ctx, api.JobFilter{})
	return deploy.ListJobIDs(jobs), err
}

func listVersionNames(ctx context.Context, client *api.Client, args []string) (names []string, _ error) {
	if len(args) == 0 {
		return nil, nil
	}
	c, err := client.Cluster(ctx, args[0])
	for _, v := range c.Versions {
		names = append(names, v.Version)
	}
	return names, err
}

func listRuleIDs(ctx context.Context, client *api.Client, args []string) (ids []string, _ error) {
	rules, err := client.ScalerRules(ctx, args[0])
	for _, rule := range rules {
		ids = append(ids, rule.ID)
	}
	return ids, err
}
