// Package deploy implements the commands that need several API calls: it plans and applies job files, runs artifacts,
// and follows a job's output and logs.
package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

const pollInterval = 100 * time.Millisecond

// Options say who makes a change, and how it is followed.
type Options struct {
	User string
	// Wait is how long the job may take to launch.
	Wait time.Duration
	// Progress is called with the number of bytes uploaded so far, from any goroutine.
	Progress func(sent, size int64)
	// Note is called with each message for the user.
	Note func(string)
}

// awaitJob polls a job until isReady is true, the job ends, or opts.Wait elapses. It passes each of the job's messages
// to opts.Note once.
func awaitJob(ctx context.Context, client *api.Client, id string, opts Options, isReady func(api.Job) bool) error {
	var reported []string
	for deadline := time.Now().Add(opts.Wait); ; {
		job, err := client.Job(ctx, id)
		if err != nil {
			return fmt.Errorf("job %s was submitted, but its state is unknown: %w", id, err)
		}
		if !job.Metadata.State.Live() {
			return fmt.Errorf("job %s is %s: %s", id, job.Metadata.State, strings.Join(job.Messages, "; "))
		}
		for _, message := range slices.Concat(job.Messages, listProblems(job)) {
			if !slices.Contains(reported, message) {
				reported = append(reported, message)
				opts.Note(message)
			}
		}
		if isReady(job) {
			return nil
		}
		if time.Now().After(deadline) {
			why, goal := "not all its workers have started", "launched"
			if isLaunched(job) {
				goal = "been scaled"
			}
			if len(reported) > 0 {
				why = reported[len(reported)-1]
			}
			return fmt.Errorf(
				"job %[1]s has not %[4]s after %[2]v: %[3]s. It keeps trying; see `mantid job status %[1]s`, or end it with "+
					"`mantid job stop %[1]s`", id, opts.Wait, why, goal)
		}
		select {
		case <-ctx.Done(): // the next call fails
		case <-time.After(pollInterval):
		}
	}
}

func listProblems(job api.Job) []string {
	var list []string
	for _, w := range job.Workers {
		if w.Report != nil && w.Report.Problem != "" {
			list = append(list, fmt.Sprintf("stage %d: %s", w.Stage, w.Report.Problem))
		}
	}
	return list
}
