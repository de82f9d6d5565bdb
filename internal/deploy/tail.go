package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/backoff"
)

// Tail passes to out the output of a job, or of whichever job serves a cluster, until ctx ends or there is no such live
// job. It reconnects when a master fails. It reports losses and changes of job as notices. out.Flush and out.Notice
// must be set.
func Tail(ctx context.Context, client *api.Client, name, criterion string, out api.Receiver) error {
	var writeErr, streamErr error
	note := out.Notice
	watched := api.Receiver{
		Row:   func(event []byte) error { writeErr = out.Row(event); return writeErr },
		Flush: func() error { writeErr = out.Flush(); return writeErr }, Notice: note,
	}
	var retry backoff.Backoff
	for lastID := ""; ; {
		job, err := findTailedJob(ctx, client, name, lastID)
		switch id := job.Metadata.JobID; {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the way to stop
		case err != nil:
			return err
		case !job.Metadata.State.Live():
			ended := fmt.Sprintf("job %s has ended: %s", id, strings.Join(job.Messages, "; "))
			if lastID == "" || job.Metadata.State == api.JobFailed {
				return errors.New(ended)
			}
			if streamErr != nil && api.StatusOf(streamErr) == 0 {
				note(fmt.Sprintf("the stream broke (%v), and events may be missing", streamErr))
			}
			note(ended)
			return nil
		case lastID != "":
			note(fmt.Sprintf("the stream broke (%v), and events may be missing; connecting again", cmp.Or(streamErr, io.EOF)))
		}
		lastID = job.Metadata.JobID
		if name == lastID {
			streamErr = client.Tail(ctx, name, criterion, watched)
		} else {
			streamErr = client.TailCluster(ctx, name, criterion, watched)
		}
		status := api.StatusOf(streamErr)
		if writeErr != nil || status != 0 && status != http.StatusNotFound && status != http.StatusServiceUnavailable {
			return streamErr
		}
		retry.Wait(ctx)
	}
}

// findTailedJob is [resolve], except that a cluster which has been read and has no live job stands for the job that
// ended last. That may be a successor of lastID, since the master switches jobs within one stream.
func findTailedJob(ctx context.Context, client *api.Client, name, lastID string) (api.Job, error) {
	job, err := resolveJob(ctx, client, name, lastID)
	if lastID == "" || lastID == name || err == nil && job.Metadata.State.Live() {
		return job, err
	}
	jobs, listErr := client.CompactJobs(ctx, api.JobFilter{Cluster: name, IncludeEnded: true})
	if listErr != nil || len(jobs) == 0 {
		return job, cmp.Or(err, listErr)
	}
	slices.Reverse(jobs) // MaxFunc returns the first of equals, and the newest job should win
	lastEnded := slices.MaxFunc(jobs, func(a, b api.CompactJob) int { return cmp.Compare(a.TerminatedAt, b.TerminatedAt) })
	return client.Job(ctx, lastEnded.JobID)
}
