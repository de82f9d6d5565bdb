package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mantid-io/mantid/api"
)

func newSubmitCommand(f parentCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "submit [CLUSTER]",
		Short: "Start a job of a cluster, and print its id",
		Example: f.formatExamples("submit Errors", "submit Errors --quick",
			"submit Errors --transient --runtime-limit 15m -p 'query=select * where status = 503'"),
	}
	flags := cmd.Flags()
	file := flags.StringP("file", "f", "",
		"a JSON submit request that overrides the cluster's settings; - for standard input")
	version := flags.String("version", "",
		"the cluster's version to run, with its stages and parameters (default: the latest)")
	parameters := addParameterFlags(cmd, "a parameter as name=value, over the file's or the cluster's; repeatable")
	transient := flags.Bool("transient", false, "end the job once nobody reads its output")
	subscriptionTimeout := flags.Duration("subscription-timeout", 0,
		"how long a transient job lives with no reader (default 5m)")
	limit := flags.Duration("runtime-limit", 0, "end the job this long after its launch")
	quick := flags.Bool("quick", false,
		"take the settings and current counts of the cluster's newest regular job, with the latest artifact")
	reset := addResetScalingFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("quick", "reset-scaling")
	for _, other := range []string{
		"file", "version", "param", "secret", "transient", "subscription-timeout", "runtime-limit",
	} {
		cmd.MarkFlagsMutuallyExclusive("quick", other)
	}
	_ = cmd.RegisterFlagCompletionFunc("version", completeWith(listVersionNames)) // the flag exists
	return withOutput(cmd, 0, 1, func(ctx context.Context, client *api.Client, args []string) (job api.Job, err error) {
		req, err := buildSubmitRequest(cmd, *file, args)
		if err != nil {
			return job, err
		} else if *quick {
			return client.QuickSubmit(ctx, api.QuickSubmitRequest{Name: req.Name, User: req.User})
		}
		if *version != "" {
			req.Version = *version
		}
		if *transient {
			req.SLA.DurationType = api.Transient
		}
		if *limit != 0 {
			req.SLA.RuntimeLimitSecs = ceilSeconds(*limit)
		}
		if *subscriptionTimeout != 0 {
			req.SubscriptionTimeoutSecs = ceilSeconds(*subscriptionTimeout)
			if req.SLA.DurationType != api.Transient {
				return job, errors.New("--subscription-timeout needs --transient")
			}
		}
		if err := overrideParameters(ctx, client, &req, parameters); err != nil {
			return job, err
		}
		if *reset && req.SchedulingInfo == nil {
			v, err := findVersion(ctx, client, req)
			if err != nil {
				return job, err
			}
			req.Version, req.SchedulingInfo = v.Version, &v.SchedulingInfo
		}
		return client.Submit(ctx, req)
	}, func(t *textTable, job api.Job) {
		t.addRow(job.Metadata.JobID)
		printMessages(cmd, "note:", job.Messages...)
	})
}

func buildSubmitRequest(cmd *cobra.Command, file string, args []string) (api.SubmitRequest, error) {
	req := api.SubmitRequest{User: currentUser()}
	if file != "" {
		if err := readJSON(cmd, file, &req); err != nil {
			return req, err
		}
	}
	switch {
	case len(args) == 0 && req.Name == "":
		return req, errors.New(`name the cluster, as an argument or as "name" in the file`)
	case len(args) == 1 && req.Name != "" && req.Name != args[0]:
		return req, fmt.Errorf("%s names the cluster %q, not %q", file, req.Name, args[0])
	case len(args) == 1:
		req.Name = args[0]
	}
	return req, nil
}

// findVersion returns the version that req names, by default the latest.
func findVersion(ctx context.Context, client *api.Client, req api.SubmitRequest) (api.Version, error) {
	c, err := client.Cluster(ctx, req.Name)
	if err != nil {
		return api.Version{}, err
	}
	i := c.VersionIndex(cmp.Or(req.Version, c.LatestVersion))
	if i < 0 {
		return api.Version{}, fmt.Errorf("cluster %s has no version %q; its latest is %q",
			c.Name, req.Version, c.LatestVersion)
	}
	return c.Versions[i], nil
}

// overrideParameters sends the version's other parameters too, since a submit's list replaces them all.
func overrideParameters(
	ctx context.Context, client *api.Client, req *api.SubmitRequest, read func() ([]api.Pair, error),
) error {
	overrides, err := read()
	if len(overrides) == 0 {
		return err
	}
	if len(req.Parameters) == 0 {
		c, err := client.Cluster(ctx, req.Name)
		if err != nil {
			return err
		}
		req.Parameters = c.Parameters
		if i := c.VersionIndex(req.Version); i >= 0 {
			req.Parameters = c.Versions[i].Parameters
		}
	}
	req.Parameters = overridePairs(req.Parameters, overrides)
	return nil
}
