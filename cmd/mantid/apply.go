package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

const exitChanges, exitNoCapacity exitCode = 2, 3

// planFunc computes the deployment plan for a command's arguments.
type planFunc func(ctx context.Context, client *api.Client, args []string) (*deploy.Plan, error)

func newFilePlanFunc(cmd *cobra.Command) planFunc {
	read := addFileFlag(cmd)
	return func(ctx context.Context, client *api.Client, _ []string) (*deploy.Plan, error) {
		file, err := read()
		if err != nil {
			return nil, err
		}
		return deploy.Prepare(ctx, client, file)
	}
}

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan -f FILE",
		Short:   "Show what `mantid apply` would do, and whether there is room for it",
		Example: "  mantid plan -f jobspecs/error-rates.hcl\n  mantid plan -f errors.hcl --json --exit-code",
	}
	prepare, asJSON := newFilePlanFunc(cmd), addJSONFlag(cmd)
	useExitCode := cmd.Flags().Bool("exit-code", false,
		fmt.Sprintf("exit with %d if there are changes, and %d if there is no room for them", exitChanges, exitNoCapacity))
	return withClient(cmd, 0, 0, func(ctx context.Context, client *api.Client, args []string) error {
		plan, err := prepare(ctx, client, args)
		if err != nil {
			return err
		}
		defer plan.Close()
		printMessages(cmd, "note:", plan.Notes...)
		switch err := printValue(cmd, *asJSON, plan, printPlan); {
		case err != nil || !*useExitCode || len(plan.Steps) == 0:
			return err
		case len(listPlacementProblems(plan)) > 0:
			return exitNoCapacity
		}
		return exitChanges
	})
}

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make a cluster and its job match a file",
		Long: `Make a cluster and its job match a file, and follow the roll-out.

A new job starts only if the change needs one. It keeps the counts of autoscaled and pinned stages,
and the old job serves until it has launched. If it does not launch, the old job goes on.`,
		Example: "  mantid apply -f jobspecs/error-rates.hcl",
	}
	return withRollout(cmd, 0, 0, newFilePlanFunc(cmd))
}

func newRollbackCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback CLUSTER [VERSION]",
		Short: "Go back to a version's artifact, parameters and resources",
		Long: `Go back to a version's artifact, parameters and resources, with the roll-out of 'mantid apply'.
The running job's policies, pins and counts stay, unless the two versions differ only in those.

By default that is the newest version that differs from the latest, passing over any that never
launched or that an earlier rollback left. So each rollback goes further back.`,
		Example: f.formatExamples("rollback Errors", "rollback Errors 1.4.0 --dry-run"),
	}
	reset := addResetScalingFlag(cmd)
	return withRollout(cmd, 1, 2, func(ctx context.Context, client *api.Client, args []string) (*deploy.Plan, error) {
		return deploy.PrepareRollback(ctx, client, args[0], strings.Join(args[1:], ""), *reset)
	})
}

func addResetScalingFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("reset-scaling", false, "take policies and counts from the version, not from the running job")
}

// withRollout is withClient for a command that applies a plan.
func withRollout(cmd *cobra.Command, minArgs, maxArgs int, prepare planFunc) *cobra.Command {
	asJSON, wait := addJSONFlag(cmd), addWaitFlag(cmd, defaultRolloutTimeout)
	dryRun := cmd.Flags().Bool("dry-run", false, "only show the plan")
	return withClient(cmd, minArgs, maxArgs, func(ctx context.Context, client *api.Client, args []string) error {
		plan, err := prepare(ctx, client, args)
		if err != nil {
			return err
		}
		defer plan.Close()
		printMessages(cmd, "note:", plan.Notes...)
		if *dryRun {
			return printValue(cmd, *asJSON, plan, printPlan)
		}
		printMessages(cmd, "warning:", listPlacementProblems(plan)...)
		result, err := runWithProgress(cmd, *wait, func(opts deploy.Options) (deploy.Result, error) {
			return plan.Apply(ctx, client, opts)
		})
		if err != nil {
			return err
		}
		return printValue(cmd, *asJSON, result, printApplyResult)
	})
}

func printApplyResult(t *textTable, r deploy.Result) {
	text := fmt.Sprintf("%s is at version %s", r.Cluster, r.Version)
	if len(r.Jobs) > 0 {
		text += ", and runs " + strings.Join(r.Jobs, ", ")
	}
	if len(r.Steps) == 0 {
		text = "No changes. " + text
	}
	t.addRow(text + ".")
}

func printPlan(t *textTable, p *deploy.Plan) {
	if len(p.Steps) == 0 {
		t.addRow(fmt.Sprintf("No changes. %s matches.", p.Cluster))
		return
	}
	t.addRow("Cluster " + p.Cluster)
	for _, c := range p.Changes {
		switch {
		case c.From == "":
			t.addRow("  + "+c.Field, c.To)
		case c.To == "":
			t.addRow("  - "+c.Field, c.From)
		default:
			t.addRow("  ~ "+c.Field, c.From+" => "+c.To)
		}
	}
	if len(p.Changes) == 0 {
		t.addRow("  Its definition stays as it is.")
	}
	t.addRow()
	t.addRow("Steps")
	for i, step := range p.Steps {
		t.addRow(fmt.Sprintf("  %d. %s", i+1, step.Text))
	}
	if p.Placement == nil {
		return
	}
	t.addRow()
	t.addRow("Placement")
	for _, text := range listPlacementProblems(p) {
		t.addRow("  " + text)
	}
	if len(p.Placement.Problems) == 0 {
		t.addRow("  There is room for all new workers, beside those that run now.")
	}
}

func listPlacementProblems(p *deploy.Plan) (texts []string) {
	if p.Placement != nil {
		for _, n := range slices.Sorted(maps.Keys(p.Placement.Problems)) {
			texts = append(texts, fmt.Sprintf("stage %d: %s", n, p.Placement.Problems[n]))
		}
	}
	return texts
}
