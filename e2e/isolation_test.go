//go:build integration

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/publish"
)

// A pipe that is never read would block these writes for good, since the worker resumes only after them.
func TestPublish_ReadsALivePipeWhileItsWorkerIsPaused(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	source := dev.WaitWorkers(api.DefaultSourceCluster, 1)
	query := &statusReader{t: t, Stream: testplane.Open(t, "http://"+dev.Addr+"/api/v1/query",
		"criterion", "select * where padding is not null", "status", "true")}
	cmd := exec.CommandContext(testplane.Context(t), testcluster.Binary(t),
		"publish", "--app", "shop", "--max-cpu", "0", "--max-mib", "0")
	cmd.Env = append(os.Environ(), dev.Env...)
	pipe, err := cmd.StdinPipe()
	testcluster.Must(t, err)
	testcluster.Must(t, cmd.Start())
	query.readUntil("the publisher", func() bool { return query.status.Reached == 1 })

	pid := dev.WorkerPID(testcluster.StageWorkers(source, 1)[0])
	testcluster.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
	const lineCount = 10_000 // 40 MB, which is past every buffer on the way
	line := fmt.Sprintf(`{"padding":%q}`+"\n", strings.Repeat("x", 4000))
	_, err = io.WriteString(pipe, strings.Repeat(line, lineCount))
	testcluster.Must(t, syscall.Kill(pid, syscall.SIGCONT))
	testcluster.Must(t, err)
	testcluster.Must(t, pipe.Close())
	query.readUntil("every line to be counted", func() bool {
		return query.status.Delivered+query.status.Lost() == lineCount || query.status.Gaps["publisher_gone"] > 0
	})
	if err := cmd.Wait(); err == nil {
		t.Error("mantid publish succeeded, although it dropped events")
	}
}

func TestWindows_StayPartialWhileAPublisherIsUnreachable(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	input := t.TempDir() + "/events.jsonl"
	testcluster.Must(t, os.WriteFile(input, []byte(strings.Repeat("{}\n", 100_000)), 0o600))
	startReplay := func() *testcluster.Process { // both have the host's name as their instance
		return testcluster.Start(t, "publish", dev.Env, testcluster.Binary(t),
			"publish", "--app", "shop", "--rate", "100", input)
	}
	openQuery := func() *statusReader {
		return &statusReader{t: t, Stream: testplane.Open(t, "http://"+dev.Addr+"/api/v1/query",
			"criterion", "select count(*) window 500ms", "status", "true")}
	}
	paused := startReplay()
	startReplay()
	query := openQuery()
	query.readUntil("a complete row", func() bool { return query.status.Reached == 2 && query.rows > 0 && !query.partial })
	paused.Signal(syscall.SIGSTOP)
	query.readUntil("the timeout", func() bool { return query.status.Gaps["publisher_gone"] > 0 })
	for _, q := range []*statusReader{query, openQuery()} {
		firstRow := q.rows
		q.readUntil("ten more windows", func() bool {
			if q.rows > firstRow && !q.partial {
				t.Fatalf("a window is complete with one of two publishers: %+v", q.status)
			}
			return q.rows == firstRow+10
		})
		if q.status.Known != 2 || q.status.Gaps["publisher_gone"] == 0 {
			t.Errorf("the status is %+v", q.status)
		}
	}
	paused.Signal(syscall.SIGCONT)
	query.readUntil("complete rows again", func() bool { return query.status.Reached == 2 && !query.partial })
}

// strictWebhook refuses a body that is not UTF-8, and the first batch that has fewer rows than a full one.
type strictWebhook struct {
	mu          sync.Mutex
	hasRefused  bool
	rowCounts   map[wire.Span]int
	markedCount map[wire.Span]int
	changed     broadcast.Signal
}

func (h *strictWebhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer h.changed.Notify()
	body, _ := io.ReadAll(r.Body)
	var rows []json.RawMessage
	h.mu.Lock()
	defer h.mu.Unlock()
	if !utf8.Valid(body) || json.Unmarshal(body, &rows) != nil {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	if len(h.rowCounts) > 0 && !h.hasRefused {
		h.hasRefused = true
		w.WriteHeader(http.StatusForbidden)
		return
	}
	for _, row := range rows {
		if metadata := wire.ReadRowMetadata(row); metadata.Marker {
			h.markedCount[metadata.Window]++
		} else {
			h.rowCounts[metadata.Window]++
		}
	}
}

func TestWebhook_GetsAMarkerAfterRefusingPartOfAWindow(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	webhook := &strictWebhook{rowCounts: map[wire.Span]int{}, markedCount: map[wire.Span]int{}}
	p := startPublisher(t, publish.Config{Discovery: dev.Client, Backpressure: true})
	stream := p.Stream(publish.DefaultStream)
	// The window is so long that the test lies in one, and the job's stop ends it.
	job := dev.RunJob("builtin:mql", "--name", "Cities", "-p", "webhook=http://"+testplane.Serve(t, webhook),
		"-p", "query=select city, count(*) window 8760h group by city")
	testcluster.Must(t, stream.WaitActive(testplane.Context(t)))
	for n := range 1500 {
		stream.Publish(fmt.Appendf(nil, "{\"city\":\"M\xfcnchen %d\"}", n))
	}
	testcluster.Must(t, p.Close(testplane.Context(t)))
	if r := dev.Run("", "job", "stop", job.Metadata.JobID); r.Code != 0 {
		t.Fatalf("job stop: %+v", r)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.WaitTimeout)
	defer cancel()
	if webhook.changed.Wait(ctx, func() bool {
		webhook.mu.Lock()
		defer webhook.mu.Unlock()
		for window, rowCount := range webhook.rowCounts {
			return webhook.hasRefused && rowCount < 1500 && webhook.markedCount[window] > 0
		}
		return false
	}) != nil {
		t.Errorf("the webhook has the rows %v and the markers %v", webhook.rowCounts, webhook.markedCount)
	}
}
