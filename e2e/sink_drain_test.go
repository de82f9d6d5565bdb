//go:build integration

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

func waitForMessage(t *testing.T, in *testcluster.Installation, jobID, expected string) {
	t.Helper()
	testcluster.WaitUntil(t, jobID+" to say "+expected, func() error {
		job, err := in.Client.Job(t.Context(), jobID)
		hasMessage := strings.Contains(strings.Join(job.Messages, "\n"), expected)
		return testcluster.Expect(err == nil && hasMessage, "it says %q, with the error %v", job.Messages, err)
	})
}

// startThrottledJob runs a job that has rowCount results for a webhook, which answers with status until that is 0.
func startThrottledJob(
	t *testing.T, in *testcluster.Installation, status *atomic.Int32, rowCount int,
) (api.Job, *rowCollector) {
	status.Store(http.StatusTooManyRequests)
	delivered, address := startWebhook(t, func() int { return int(status.Load()) })
	job := runMQL(in, "Throttled", "query=select text as key", "webhook="+address)
	p := startPublisher(t, publish.Config{Discovery: in.Client})
	testcluster.Must(t, p.Stream(publish.DefaultStream).WaitActive(testplane.Context(t)))
	for i := range rowCount {
		p.Publish(fmt.Appendf(nil, `{"text":"w%d"}`, i))
	}
	in.WaitJob("Throttled", "its results waiting for the sink", func(job api.Job) bool {
		return slices.ContainsFunc(job.Workers, func(w api.Worker) bool {
			return w.Report != nil && w.Report.ThrottledRows == rowCount
		})
	})
	return job, delivered
}

func TestUpgrade_DeliversTheResultsThatWaitForRetryAfter(t *testing.T) {
	const rowCount = 600
	in := testcluster.StartDev(t).Installation
	var status atomic.Int32
	old, delivered := startThrottledJob(t, in, &status, rowCount)
	pid := in.WorkerPID(old.Workers[0])
	runMQL(in, "Throttled", "query=select text as key where text != 'x'")
	waitForMessage(t, in, old.Metadata.JobID, "wait to deliver 600 more results")

	// The webhook asks for a pause of a second each time, so this outlasts the drain of a signalled worker.
	waitForRefusals(t, delivered, 15)
	status.Store(0)
	rows := delivered.waitForRow("the last row", func(r row) bool { return r.Key == fmt.Sprint("w", rowCount-1) })
	if len(rows) != rowCount {
		t.Errorf("the webhook got %d of %d rows", len(rows), rowCount)
	}
	testcluster.WaitUntil(t, "the old worker to exit", func() error {
		return testcluster.Expect(syscall.Kill(pid, 0) != nil, "it still runs")
	})
}

func TestStop_ReportsTheResultsThatTheSinkDidNotGet(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var status atomic.Int32
	job, _ := startThrottledJob(t, in, &status, 600)
	testcluster.Must(t, in.Client.Kill(t.Context(), job.Metadata.JobID, "test", "no longer needed"))
	waitForMessage(t, in, job.Metadata.JobID, "wait to deliver 600 more results")
	status.Store(http.StatusUnauthorized)
	waitForMessage(t, in, job.Metadata.JobID, "its sink did not get 600 results")
}

func TestSignal_ReportsTheResultsThatTheOnlyWorkerDropped(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var status atomic.Int32
	job, _ := startThrottledJob(t, in, &status, 81)
	testcluster.Must(t, syscall.Kill(getSinkWorkerPID(in, job), syscall.SIGTERM))
	waitForMessage(t, in, job.Metadata.JobID, "did not get 81 results (sink_failed) from workers that have ended")
}

func TestStop_KeepsTheBacklogOfAKilledWorker(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var status atomic.Int32
	job, delivered := startThrottledJob(t, in, &status, 81)
	pid := getSinkWorkerPID(in, job)
	if result := mustRun(t, in, "", "job", "stop", job.Metadata.JobID); !strings.Contains(result.Stderr, "81 results") {
		t.Errorf("job stop printed %q", result.Stderr)
	}
	expectFailure(t, in.Run("", "cluster", "delete", "Throttled"), "waits to deliver 81 results")
	waitForRefusals(t, delivered, 7) // longer than the interval at which the masters store a backlog
	testcluster.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	waitForMessage(t, in, job.Metadata.JobID, "its sink may not have got 81 results")
	mustRun(t, in, "", "cluster", "delete", "Throttled")
}

func TestDev_MarksTheWindowsOfABacklogAfterARestart(t *testing.T) {
	dataDirectory := t.TempDir()
	dev := testcluster.StartDev(t, "--data-dir", dataDirectory)
	var status atomic.Int32
	status.Store(http.StatusTooManyRequests)
	delivered, address := startWebhook(t, func() int { return int(status.Load()) })
	job := runMQL(dev.Installation, "Throttled", countQuery, "webhook="+address)
	p := startPublisher(t, publish.Config{Discovery: dev.Client})
	testcluster.Must(t, p.Stream(publish.DefaultStream).WaitActive(testplane.Context(t)))
	p.Publish([]byte(`{"text":"lost"}`))
	windowStart := time.Now().Truncate(time.Second).UnixMilli()
	// Without a stored backlog, markers cover only the 15 s before the restart.
	waitForRefusals(t, delivered, 18)
	dev.Stop()

	status.Store(0)
	dev = testcluster.StartDev(t, "--data-dir", dataDirectory)
	waitForMessage(t, dev.Installation, job.Metadata.JobID, "its sink may not have got")
	delivered.waitForRow("the marker of the lost row", func(r row) bool {
		return r.marker && r.Window.Start == windowStart
	})
}

// waitForRefusals waits until the webhook has refused requestCount more requests, each with a pause of a second.
func waitForRefusals(t *testing.T, webhook *rowCollector, requestCount int32) {
	t.Helper()
	expectedCount := webhook.refusedCount.Load() + requestCount
	testcluster.WaitUntil(t, "further attempts", func() error {
		return testcluster.Expect(webhook.refusedCount.Load() > expectedCount, "there have been too few")
	})
}

// getSinkWorkerPID returns the process id of the last stage's only worker.
func getSinkWorkerPID(in *testcluster.Installation, job api.Job) int {
	return in.WorkerPID(job.Workers[len(job.Workers)-1])
}
