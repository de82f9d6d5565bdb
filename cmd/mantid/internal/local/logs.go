package local

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broadcast"
)

const maxLogBytes = 64 << 10

// processLogs holds the last output of the processes at one index of a stage.
type processLogs struct{ stdout, stderr logBuffer }

type logBuffer struct {
	changed    broadcast.Signal
	mu         sync.Mutex
	data       []byte
	totalBytes int
}

func (t *logBuffer) Write(p []byte) (int, error) {
	defer t.changed.Notify()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data, t.totalBytes = append(t.data, p...), t.totalBytes+len(p)
	t.data = t.data[max(len(t.data)-maxLogBytes, 0):]
	return len(p), nil
}

// readFrom returns the bytes from offset on, at most the last limit of them, and the end offset.
func (t *logBuffer) readFrom(offset, limit int) ([]byte, int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.data[len(t.data)-min(t.totalBytes-offset, limit, len(t.data)):]), t.totalBytes
}

// Logs writes the log that the request's stage and index select.
func (s *Scheduler) Logs(ctx context.Context, r api.LogRequest, w io.Writer) error {
	var found *processLogs
	s.mu.Lock()
	if j := s.jobs[r.JobID]; j != nil {
		found = j.logs[[2]int{r.Stage, r.Index}]
	}
	s.mu.Unlock()
	if found == nil {
		return api.Errorf(http.StatusNotFound, "no worker of job %s has run at index %d of stage %d",
			r.JobID, r.Index, r.Stage)
	}
	t := &found.stderr
	if r.Stdout {
		t = &found.stdout
	}
	text, offset := t.readFrom(0, r.Bytes)
	for {
		if _, err := w.Write(text); err != nil || !r.Follow {
			return err
		}
		if err := t.changed.Wait(ctx, func() bool {
			text, offset = t.readFrom(offset, maxLogBytes)
			return len(text) > 0
		}); err != nil {
			return err
		}
	}
}
