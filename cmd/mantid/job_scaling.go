package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

func newScaleCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scale " + f.argument + " COUNT",
		Short:   "Set a stage's number of workers",
		Example: f.formatExamples("scale %s 4", "scale %s 10 --stage 2 --pin"),
	}
	req := api.ScaleRequest{User: currentUser()}
	cmd.Flags().IntVar(&req.Stage, "stage", 1, "the stage to scale")
	cmd.Flags().BoolVar(&req.Pin, "pin", false, "keep this count whatever the policy says, until 'mantid job unpin'")
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, for 'mantid job explain'")
	return withClient(cmd, 2, 2, func(ctx context.Context, client *api.Client, args []string) error {
		job, err := f.findJob(ctx, client, args[0])
		if err != nil {
			return err
		}
		req.JobID = job.Metadata.JobID
		if req.Workers, err = parseInteger("COUNT", args[1]); err != nil {
			return err
		}
		if err := client.Scale(ctx, req); err != nil {
			return err
		}
		switch mode := job.Stages[req.Stage-1].Mode; {
		case req.Pin:
		case mode == api.ModeAutoscaled:
			cmd.PrintErrln("note: the stage is autoscaled, so this count may not last; --pin keeps it")
		case mode == api.ModePinned:
			cmd.PrintErrln("note: the stage stays pinned, now at this count, until 'mantid job unpin'")
		}
		return nil
	})
}

// selectStages returns the stage with the given number or, for 0, all scalable stages.
func selectStages(job api.Job, number int) ([]api.JobStage, error) {
	stages := slices.DeleteFunc(job.Stages, func(s api.JobStage) bool {
		return number == 0 && !s.Scalable || number != 0 && s.Stage != number
	})
	if len(stages) == 0 && number != 0 {
		return nil, fmt.Errorf("--stage: job %s has no stage %d", job.Metadata.JobID, number)
	} else if len(stages) == 0 {
		return nil, fmt.Errorf(`job %s has no scalable stage; submit it with "scalable": true`, job.Metadata.JobID)
	}
	return stages, nil
}

func newJobUnpinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unpin JOB",
		Short:   "Give pinned counts back to their policies",
		Example: "  mantid job unpin Errors-1 --stage 2",
	}
	number := cmd.Flags().Int("stage", 0, "the stage (default: all)")
	return withClient(cmd, 1, 1, func(ctx context.Context, client *api.Client, args []string) error {
		job, err := deploy.FindJob(ctx, client, args[0])
		if err != nil {
			return err
		}
		stages, err := selectStages(job, *number)
		for _, s := range stages {
			err = errors.Join(err, client.Unpin(ctx, s.JobID, s.Stage))
		}
		return err
	})
}
