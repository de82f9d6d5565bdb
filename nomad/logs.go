package nomad

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
)

const (
	// logPollInterval is how often a followed log's allocation is checked. Nomad buffers a log for much less than this.
	logPollInterval = time.Second
	logPollTimeout  = 10 * time.Second
)

var errAllocationEnded = errors.New("the allocation has ended")

// Logs reads through the agent that the masters use, which asks the worker's node. Each call takes a
// connection. Above the limit, a read waits for its turn, and a request to follow is a 429.
func (s *Scheduler) Logs(ctx context.Context, r api.LogRequest, w io.Writer) error {
	return s.logs.read(ctx, s.builder.nomadID(r.JobID), r, w)
}

// logReader copies the logs of allocations, on a bounded number of connections.
type logReader struct {
	agent
	followedLogs, logReads semaphore
}

func newLogReader(a agent) logReader {
	return logReader{a, make(semaphore, maxFollowedLogs), make(semaphore, maxLogReads)}
}

func (l *logReader) read(ctx context.Context, nomadID string, r api.LogRequest, w io.Writer) error {
	if r.Follow {
		if !l.followedLogs.tryAcquire() {
			return api.Errorf(http.StatusTooManyRequests, "this master already follows %d logs, the limit; "+
				"follow fewer with --stage and --index, or use another master", maxFollowedLogs)
		}
		defer l.followedLogs.release()
	} else {
		if err := l.logReads.acquire(ctx); err != nil {
			return l.wrapError(err, "read the log of job %s", r.JobID)
		}
		defer l.logReads.release()
	}
	return l.copyLog(ctx, nomadID, r, w)
}

func (l *logReader) copyLog(ctx context.Context, nomadID string, r api.LogRequest, w io.Writer) error {
	allocs, _, err := l.client.Jobs().Allocations(nomadID, true, newQueryOptions(ctx))
	if err != nil {
		return l.wrapError(err, "list the allocations of job %s", r.JobID)
	}
	var newest *nomadapi.AllocationListStub
	for _, alloc := range allocs {
		task := alloc.TaskStates[taskName]
		matches := alloc.ID == r.AllocID ||
			r.AllocID == "" && parseStage(alloc.TaskGroup) == r.Stage && getIndex(alloc) == r.Index
		if matches && task != nil && !task.StartedAt.IsZero() && (newest == nil || alloc.CreateIndex > newest.CreateIndex) {
			newest = alloc
		}
	}
	if newest == nil {
		return api.Errorf(http.StatusNotFound, "Nomad has no allocation of job %s that has run at index %d of stage %d",
			r.JobID, r.Index, r.Stage)
	}
	if r.Follow {
		err = l.followLog(ctx, newest.ID, r, w)
	} else {
		err = l.streamLog(ctx, newest.ID, r, w)
	}
	return l.wrapError(err, "read the log of allocation %.8s", newest.ID)
}

func (l *logReader) streamLog(ctx context.Context, allocID string, r api.LogRequest, w io.Writer) error {
	query := newQueryOptions(ctx)
	query.Params = map[string]string{
		"task": taskName, "type": "stderr", "plain": "true", "origin": "end",
		"offset": strconv.Itoa(r.Bytes), "follow": strconv.FormatBool(r.Follow),
	}
	if r.Stdout {
		query.Params["type"] = "stdout"
	}
	log, err := l.client.Raw().Response("/v1/client/fs/logs/"+allocID, query)
	if err != nil {
		return err
	}
	defer log.Close()
	_, err = io.Copy(w, log)
	return err
}

// followLog is streamLog for a request with Follow. Nomad leaves such a stream open after its allocation has ended, so
// this cancels it once the allocation has ended and the stream has then been idle for a poll interval.
func (l *logReader) followLog(ctx context.Context, allocID string, r api.LogRequest, w io.Writer) error {
	_, _ = w.Write(nil) // Nomad sends nothing until there is a line, and the reader must not time out
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	writer := &activityWriter{w: w}
	wg.Go(func() {
		for hasEnded := false; ; hasEnded = hasEnded || l.hasAllocationEnded(ctx, allocID) {
			activity := writer.activity.Load()
			select {
			case <-ctx.Done():
				return
			case <-time.After(logPollInterval):
			}
			if hasEnded && writer.isIdleSince(activity) {
				cancel(errAllocationEnded)
				return
			}
		}
	})
	err := l.streamLog(ctx, allocID, r, writer)
	if errors.Is(context.Cause(ctx), errAllocationEnded) {
		return nil
	}
	return err
}

// hasAllocationEnded returns false if Nomad cannot say. It polls, since a blocking query would hold a second
// connection for each followed log.
func (l *logReader) hasAllocationEnded(ctx context.Context, allocID string) bool {
	ctx, cancel := context.WithTimeout(ctx, logPollTimeout)
	defer cancel()
	if l.logReads.acquire(ctx) != nil {
		return false
	}
	defer l.logReads.release()
	alloc, _, err := l.client.Allocations().Info(allocID, newQueryOptions(ctx))
	return isNotFound(err) || err == nil && alloc.ClientTerminalStatus()
}

// activityWriter lets another goroutine see whether writes are still arriving.
type activityWriter struct {
	w io.Writer
	// activity is incremented before and after each write, so it is odd during one.
	activity atomic.Uint64
}

func (a *activityWriter) Write(p []byte) (int, error) {
	a.activity.Add(1)
	defer a.activity.Add(1)
	return a.w.Write(p)
}

// isIdleSince reports whether no write has been in progress since a.activity had the given value.
func (a *activityWriter) isIdleSince(activity uint64) bool {
	return activity%2 == 0 && a.activity.Load() == activity
}
