package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
)

// MaxLogs is the maximum number of workers whose logs are read at once.
const MaxLogs = 32

// LogOptions choose whose logs are read, and how.
type LogOptions struct {
	// Stage, unless 0, and Index, unless negative, filter the workers. Worker, unless 0, is the number of a single
	// worker, which may have ended.
	Stage, Index, Worker int
	Stdout, Follow       bool
	// Bytes is the number of bytes to read from the end of each log.
	Bytes int
}

// CopyLogs writes the logs of a job, or of a cluster's serving or last job, to out, with control characters
// escaped. Unless one worker was asked for, each line starts with its stage and index. With Follow it
// goes on, through replacements and new workers, until ctx or the job ends.
func CopyLogs(
	ctx context.Context, client *api.Client, name string, opts LogOptions, out io.Writer, note func(string),
) error {
	job, err := findLoggedJob(ctx, client, name)
	if err != nil {
		return err
	}
	l := &logReader{LogOptions: opts, client: client, out: &sharedOutput{w: out}, note: note}
	l.Follow = l.Follow && job.Metadata.State.Live()
	if l.Worker != 0 {
		if err := l.findWorker(ctx, job); err != nil {
			return err
		}
	}
	slots := l.listSlots(job)
	if len(slots) == 0 {
		return fmt.Errorf("job %[1]s has no worker at that stage and index; see `mantid job status %[1]s`",
			job.Metadata.JobID)
	} else if len(slots) > MaxLogs {
		note(fmt.Sprintf("these are the logs of the first %d of %d workers; choose others with --stage, --index or --worker",
			MaxLogs, len(slots)))
	}
	if l.Follow {
		return l.follow(ctx, job)
	}
	var failures []error
	for _, s := range slots[:min(len(slots), MaxLogs)] {
		if err := l.read(ctx, job, s, l.Bytes); err != nil {
			failures = append(failures, err)
		}
	}
	if err := l.out.getError(); err != nil || len(failures) == min(len(slots), MaxLogs) {
		return cmp.Or(err, errors.Join(failures[:min(len(failures), 1)]...))
	}
	for _, err := range failures {
		note(err.Error())
	}
	return nil
}

// findLoggedJob is resolveJob with a cluster's last job as the fallback, since a log matters most after a failure.
func findLoggedJob(ctx context.Context, client *api.Client, name string) (api.Job, error) {
	var last string
	if c, err := findCluster(ctx, client, name); err != nil {
		return api.Job{}, err
	} else if c != nil && c.LastJobCount > 0 {
		last = api.JobID(name, c.LastJobCount)
	}
	return resolveJob(ctx, client, name, last)
}

type slot struct{ stage, index int }

type logReader struct {
	LogOptions
	client  *api.Client
	allocID string // of the one Worker
	out     *sharedOutput
	note    func(string)
}

func (l *logReader) findWorker(ctx context.Context, job api.Job) error {
	archived, err := l.client.ArchivedWorkers(ctx, job.Metadata.JobID)
	for _, w := range slices.Concat(job.Workers, archived) {
		if w.Number == l.Worker {
			l.Stage, l.Index, l.allocID = w.Stage, w.Index, w.AllocID
			return nil
		}
	}
	return cmp.Or(err,
		fmt.Errorf("job %[1]s has no worker %[2]d; see `mantid job status --all %[1]s`", job.Metadata.JobID, l.Worker))
}

// listSlots returns the selected slots. It uses the stages' counts and not the workers, since a process that crashes
// may never have registered.
func (l *logReader) listSlots(job api.Job) (slots []slot) {
	for _, stage := range job.Stages {
		switch {
		case l.Stage != 0 && l.Stage != stage.Stage:
		case l.Index < 0:
			for index := range stage.NumWorkers {
				slots = append(slots, slot{stage.Stage, index})
			}
		case l.Index < stage.NumWorkers || l.Worker != 0:
			slots = append(slots, slot{stage.Stage, l.Index})
		}
	}
	return slots
}

func (l *logReader) read(ctx context.Context, job api.Job, s slot, bytes int) error {
	lines := &lineWriter{out: l.out}
	if l.Stage == 0 || l.Index < 0 {
		lines.prefix = fmt.Sprintf("[%d/%d] ", s.stage, s.index)
	}
	err := l.client.Logs(ctx, api.LogRequest{
		JobID: job.Metadata.JobID, Stage: s.stage, Index: s.index, AllocID: l.allocID, Stdout: l.Stdout, Bytes: bytes,
		Follow: l.Follow,
	}, lines)
	return cmp.Or(err, lines.flush())
}

// logFollower is the goroutine that follows one slot's log.
type logFollower struct {
	allocID string
	result  chan error
}

func (l *logReader) follow(ctx context.Context, job api.Job) error {
	const interval = time.Second
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attached := map[slot]*logFollower{}
	attach := func(s slot, allocID string, bytes int) {
		a, job := &logFollower{allocID, make(chan error, 1)}, job
		attached[s] = a
		readers.Go(func() { a.result <- l.read(ctx, job, s, bytes) })
	}
	for {
		for _, s := range l.listSlots(job) {
			a, allocID := attached[s], cmp.Or(l.allocID, findAllocation(job, s))
			if a == nil {
				if len(attached) < MaxLogs {
					attach(s, allocID, l.Bytes)
				}
				continue
			}
			a.allocID = cmp.Or(a.allocID, allocID)
			select {
			case err := <-a.result:
				switch status := api.StatusOf(err); {
				case l.Worker != 0 && (err == nil || status != 0):
					return err
				case status == http.StatusNotFound, allocID != "" && allocID != a.allocID: // it has yet to start, or was replaced
					attach(s, allocID, l.Bytes)
				case err == nil:
					a.result <- nil // until it is replaced
				case status != 0 && status != http.StatusServiceUnavailable:
					return err
				default:
					l.note(fmt.Sprintf("the log of %d/%d broke off (%v), and lines may be missing", s.stage, s.index, err))
					attach(s, allocID, 1)
				}
			default:
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval): // which also lets the last lines of an ended job through
		}
		if err := l.out.getError(); err != nil || ctx.Err() != nil {
			return err
		} else if !job.Metadata.State.Live() {
			l.note(fmt.Sprintf("job %s has ended", job.Metadata.JobID))
			return nil
		}
		next, err := l.client.Job(ctx, job.Metadata.JobID)
		if err == nil {
			job = next
		} else if ctx.Err() == nil {
			return err
		}
	}
}

func findAllocation(job api.Job, s slot) string {
	for _, w := range job.Workers {
		if (slot{w.Stage, w.Index}) == s {
			return w.AllocID
		}
	}
	return ""
}
