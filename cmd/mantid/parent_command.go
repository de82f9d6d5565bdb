package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

// parentCommand is `mantid job` or `mantid cluster`, for a subcommand that both have.
type parentCommand struct {
	name string
	// argument is the placeholder for a job in the usage, and example is its value in examples.
	argument, example string
	// findJob returns the job that an argument refers to.
	findJob func(context.Context, *api.Client, string) (api.Job, error)
}

var (
	jobParent     = parentCommand{"job", "JOB", "Errors-1", deploy.FindJob}
	clusterParent = parentCommand{"cluster", "CLUSTER", "Errors", findServingJob}
)

func findServingJob(ctx context.Context, client *api.Client, cluster string) (api.Job, error) {
	job, err := deploy.FindServingJob(ctx, client, cluster)
	if job == nil {
		return api.Job{}, cmp.Or(err, newNoLiveJobError(cluster))
	}
	return *job, nil
}

func newNoLiveJobError(cluster string) error {
	return fmt.Errorf("there is no cluster %q with a live job; see `mantid job list`", cluster)
}

// formatExamples prefixes each line with the parent command, and replaces %s with its example argument.
func (f parentCommand) formatExamples(lines ...string) string {
	prefix := "  mantid " + f.name + " "
	return prefix + strings.ReplaceAll(strings.Join(lines, "\n"+prefix), "%s", f.example)
}
