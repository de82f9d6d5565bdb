//go:build integration

package e2e

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestStreams_EndWithTheirJobOrMaster(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.WaitTimeout)
	defer cancel()
	// open checks a request's status, runs end, and reads the reply to its close.
	open := func(path string, status int, end func()) {
		t.Helper()
		req, err := http.NewRequestWithContext(ctx, http.MethodGet,
			"http://"+dev.Addr+path+"?subscriptionId=s&criterion=select+*+from+stream", nil)
		testcluster.Must(t, err)
		resp, err := auth.Config{}.Client().Do(req)
		testcluster.Must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode == status {
			end()
		}
		if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status {
			t.Fatalf("GET %s: %s %s, %v; expected %d and an orderly end", path, resp.Status, body, err, status)
		}
	}
	open("/jobconnectbyid/PublishSource-9", http.StatusNotFound, func() {})
	open("/api/v1/jobconnectbyid/PublishSource-1", http.StatusOK,
		func() { runCommand(t, dev.Installation, "job", "stop", "PublishSource-1") })
	open("/jobconnectbyid/PublishSource-1", http.StatusNotFound, func() {})
	dev.WaitWorkers("PublishSource", 1)
	open("/api/v1/query", http.StatusOK, func() { dev.Stop() })
}
