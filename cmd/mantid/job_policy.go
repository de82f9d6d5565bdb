package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

// policyFlags define a scaling policy: that of a file or a base policy, with some fields overridden.
type policyFlags struct {
	cmd      *cobra.Command
	file     string
	fromFile *api.ScalingPolicy
	min, max int
	cooldown time.Duration
}

func addPolicyFlags(cmd *cobra.Command) *policyFlags {
	f, flags := &policyFlags{cmd: cmd}, cmd.Flags()
	flags.StringVarP(&f.file, "policy", "f", "", "a scaling policy in JSON; - for standard input")
	flags.IntVar(&f.min, "min", 1, "the fewest workers")
	flags.IntVar(&f.max, "max", 0, "the most workers")
	flags.DurationVar(&f.cooldown, "cooldown", 0, "the pause after a change; Auto grows without waiting for it")
	return f
}

func (f *policyFlags) applyTo(base *api.ScalingPolicy) (*api.ScalingPolicy, error) {
	if f.file != "" && f.fromFile == nil {
		f.fromFile = new(api.ScalingPolicy)
		if err := readJSON(f.cmd, f.file, f.fromFile); err != nil {
			return nil, err
		}
	}
	p, overrides := *cmp.Or(f.fromFile, base, &api.ScalingPolicy{Min: 1}), f.cmd.Flags().Changed
	if f.fromFile == nil {
		p.Enabled = nil
	}
	if overrides("min") {
		p.Min = f.min
	}
	if overrides("max") {
		p.Max = f.max
	}
	if overrides("cooldown") {
		p.CoolDownSecs = ceilSeconds(f.cooldown)
	}
	switch omitted := p.Max == 0 && !overrides("max"); {
	case omitted && f.fromFile != nil:
		p.Max = max(p.Min, 1)
	case omitted:
		return nil, errors.New("the stage has no policy yet; give one with --max or -f")
	case p.Max < max(p.Min, 1):
		return nil, fmt.Errorf("the policy has a min of %d and a max of %d; give a --max that is at least as large",
			max(p.Min, 1), p.Max)
	}
	return &p, p.Validate()
}

func newJobAutoscaleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "autoscale JOB",
		Short: "Set, change or remove the scaling policy of a running job's stages",
		Example: `  mantid job autoscale Errors-1 --min 1 --max 20
  mantid job autoscale Errors-1 --stage 2 -f policy.json --recommend-only
  mantid job autoscale Errors-1 --off`,
	}
	policy, flags := addPolicyFlags(cmd), cmd.Flags()
	number := flags.Int("stage", 0, "the stage (default: all that are scalable)")
	recommend := flags.Bool("recommend-only", false,
		"record decisions for 'mantid job explain', and change nothing; =false turns it off")
	off := flags.Bool("off", false, "remove the policy, and leave the count as it is")
	return withOutput(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) (api.Job, error) {
		job, err := deploy.FindJob(ctx, client, args[0])
		if err != nil {
			return job, err
		}
		stages, err := selectStages(job, *number)
		policies := make([]*api.ScalingPolicy, len(stages))
		for i := 0; i < len(stages) && err == nil && !*off; i++ {
			policies[i], err = policy.applyTo(stages[i].ScalingPolicy)
			if err == nil && flags.Changed("recommend-only") {
				policies[i].RecommendOnly = *recommend
			}
		}
		for i := 0; i < len(stages) && err == nil; i++ {
			job, err = client.SetScalingPolicy(ctx, job.Metadata.JobID, stages[i].Stage, policies[i])
		}
		return job, err
	}, func(t *textTable, job api.Job) {
		printScaling(t, job)
		printMessages(cmd, "note:", job.Messages...)
	})
}
