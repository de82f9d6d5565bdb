//go:build integration

package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestStatus_SaysThatResultsMayBeMissingOnlyAfterAKill(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	_, address := startWebhook(t, nil)
	stopped := runMQL(in, "Stopped", countQuery, "webhook="+address)
	killed := runMQL(in, "Killed", countQuery, "webhook="+address)
	mustRun(t, in, "", "job", "stop", stopped.Metadata.JobID)
	stopTime := time.Now()
	testcluster.Must(t, syscall.Kill(getSinkWorkerPID(in, killed), syscall.SIGKILL))
	waitForMessage(t, in, killed.Metadata.JobID, "unknown number of results, because 1 worker ended")
	// A worker counts as draining for 15 s after its last report.
	var job api.Job
	testcluster.WaitUntil(t, "the stopped job's reports to expire", func() (err error) {
		isExpired := time.Since(stopTime) > 18*time.Second
		job, err = in.Client.Job(t.Context(), stopped.Metadata.JobID)
		if messages := strings.Join(job.Messages, "\n"); strings.Contains(messages, "its sink") {
			t.Fatalf("a job that was stopped says %q", messages)
		}
		return testcluster.Expect(err == nil && isExpired, "the error is %v", err)
	})
}
