package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/internal/jobfile"
)

func newClusterSwitchCommand(verb, short string, enabled bool) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " CLUSTER", Short: short, Example: clusterParent.formatExamples(verb + " %s")}
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		return client.SetEnabled(ctx, api.ClusterRequest{Name: args[0], User: currentUser()}, enabled)
	})
}

func newClusterSLACommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sla CLUSTER [MIN MAX]",
		Short: "Set how many of a cluster's jobs are kept live, or a cron that starts them; 0 0 turns both off",
		Example: "  mantid cluster sla Errors 1 1\n" +
			"  mantid cluster sla Report --cron '0 30 7 ? * MON-FRI' --cron-policy keep_new",
	}
	cron := cmd.Flags().String("cron", "", "a Quartz `schedule`, in the masters' time zone, instead of MIN and MAX")
	policy := cmd.Flags().String("cron-policy", "",
		"what a firing does while a job is live: keep_existing (the default) or keep_new")
	_ = cmd.RegisterFlagCompletionFunc("cron-policy",
		cobra.FixedCompletions([]string{"keep_existing", "keep_new"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return withClient(cmd, 1, 3, func(ctx context.Context, client *api.Client, args []string) error {
		req := api.SLARequest{
			Name: args[0], User: currentUser(), CronSpec: strings.TrimSpace(*cron),
			CronPolicy: api.CronPolicy(strings.ToUpper(*policy)),
		}
		var minErr, maxErr error
		if len(args) == 3 && *cron+*policy == "" {
			req.Min, minErr = parseInteger("MIN", args[1])
			req.Max, maxErr = parseInteger("MAX", args[2])
		} else if len(args) > 1 || req.CronSpec == "" {
			return errors.New("give either MIN and MAX, or --cron")
		}
		if err := cmp.Or(minErr, maxErr); err != nil {
			return err
		}
		return client.SetSLA(ctx, req)
	})
}

func newClusterLabelsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "labels CLUSTER [NAME=VALUE]...",
		Short:   "Show, set or remove a cluster's labels, which its next jobs get",
		Example: "  mantid cluster labels Errors\n  mantid cluster labels Errors team=web --remove trial",
	}
	remove := cmd.Flags().StringSlice("remove", nil, "the `names` of labels to remove")
	return withOutput(cmd, 1, math.MaxInt,
		func(ctx context.Context, client *api.Client, args []string) ([]api.Pair, error) {
			overrides, err := parsePairs("label", args[1:])
			if err != nil {
				return nil, err
			}
			c, err := client.Cluster(ctx, args[0])
			if err != nil || len(overrides)+len(*remove) == 0 {
				return c.Labels, err
			}
			labels := overridePairs(removePairs(c.Labels, *remove...), overrides)
			return labels, client.SetLabels(ctx, api.LabelsRequest{Name: c.Name, User: currentUser(), Labels: labels})
		}, func(t *textTable, labels []api.Pair) {
			t.addRow("LABEL", "VALUE")
			for _, p := range labels {
				t.addRow(p.Name, p.Value)
			}
		})
}

func newClusterRulesCommand() *cobra.Command {
	list := withOutput(&cobra.Command{
		Use:     "list CLUSTER",
		Short:   "List a cluster's scaler rules; of those that apply, the last wins",
		Example: "  mantid cluster rules list Errors",
	}, 1, 1,
		func(ctx context.Context, client *api.Client, args []string) ([]api.ScalerRule, error) {
			return client.ScalerRules(ctx, args[0])
		}, printRules)
	add := &cobra.Command{
		Use:     "add CLUSTER FILE",
		Short:   "Add a scaler rule from Mantis's JSON, and print its id",
		Example: "  mantid cluster rules add Errors month-end.json",
	}
	withClient(add, 2, 2, func(ctx context.Context, client *api.Client, args []string) error {
		var rule api.ScalerRule
		if err := readJSON(add, args[1], &rule); err != nil {
			return err
		}
		rule.Cluster = cmp.Or(rule.Cluster, args[0])
		if rule.Cluster != args[0] {
			return fmt.Errorf("%s names the cluster %q, not %q", args[1], rule.Cluster, args[0])
		}
		id, err := client.AddScalerRule(ctx, rule)
		if err == nil {
			fmt.Fprintln(add.OutOrStdout(), id)
		}
		return err
	})
	remove := withClient(&cobra.Command{
		Use:     "delete CLUSTER RULE",
		Short:   "Remove a scaler rule",
		Example: "  mantid cluster rules delete Errors 2",
	}, 2, 2,
		func(ctx context.Context, client *api.Client, args []string) error {
			if ids, err := listRuleIDs(ctx, client, args); err != nil || !slices.Contains(ids, args[1]) {
				return cmp.Or(err, fmt.Errorf("cluster %s has no rule %q; see `mantid cluster rules list`", args[0], args[1]))
			}
			return client.DeleteScalerRule(ctx, args[0], args[1])
		})
	return newCommandGroup("rules", "List, add and remove scaler rules, which override counts and policies", list, add,
		remove)
}

func printRules(t *textTable, rules []api.ScalerRule) {
	t.addRow("RULE", "NAME", "EFFECT")
	for _, rule := range rules {
		t.addRow(rule.ID, rule.Metadata[jobfile.RuleName], deploy.FormatRule(rule))
	}
}
