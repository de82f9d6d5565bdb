//go:build integration

package e2e

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

func TestMarkers_FlagAnEmptiedPartialWindowDownstream(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	delivered, address := startWebhook(t, func() int { return 0 })
	filtered := collectJobRows(t, in, runMQL(in, "Filtered", countQuery+" having value < 0", "webhook="+address))
	alerts := collectJobRows(t, in, runMQL(in, "Alerts", "target=Filtered", "query=select count(*) as value window 100ms"))
	p := startPublisher(t, publish.Config{Discovery: in.Client})
	testcluster.Must(t, p.Stream(publish.DefaultStream).WaitActive(testplane.Context(t)))
	startLoad(t, func(_ int, event []byte) { p.Publish(event) })
	alerts.waitForCompleteWindow()

	lossTime := time.Now().UnixMilli()
	p.Publish([]byte(`{"text":`))
	isMarker := func(r row) bool { return r.marker && r.Window.Start+1000 > lossTime }
	delivered.waitForRow("a marker", isMarker)
	rows := filtered.waitForRow("a marker", isMarker)
	windowEnd := rows[slices.IndexFunc(rows, isMarker)].Window.Start + 1000
	alerts.waitForRow("a partial row after that window",
		func(r row) bool { return r.Partial && r.Window.Start >= windowEnd })
}

func TestScaleIn_IsNoWorkerFailureWhileTheWebhookFails(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	var status atomic.Int32
	delivered, address := startWebhook(t, func() int { return int(status.Load()) })
	job := in.RunJob("builtin:mql", "--name", "Retiring", "--workers", "1,2", "-p", countQuery, "-p", "webhook="+address)
	served, l := collectJobRows(t, in, job), publishLoad(t, in)
	served.waitForCompleteWindow()
	delivered.waitForCompleteWindow()
	counts := l.count(func() {
		status.Store(http.StatusServiceUnavailable)
		served.waitForCompleteWindow()
		in.ScaleStage(job, 2, 1)
		status.Store(0)
	})
	delivered.waitForCompleteWindow()
	served.waitForCompleteWindow()

	selectResults := func(y *rowCollector) (results map[row]bool, markedStarts []int64) {
		results = map[row]bool{}
		for _, r := range y.waitForRow("any row", func(row) bool { return true }) {
			if r.marker {
				markedStarts = append(markedStarts, r.Window.Start)
			} else {
				results[row{Key: r.Key, Value: r.Value, Window: r.Window}] = true
			}
		}
		return results, markedStarts
	}
	in.WaitJob("Retiring", "each row delivered, or counted and marked", func(job api.Job) bool {
		servedRows, _ := selectResults(served)
		deliveredRows, markedStarts := selectResults(delivered)
		missingCount := int64(0)
		for r := range servedRows {
			if !deliveredRows[r] && !slices.Contains(markedStarts, r.Window.Start) {
				return false
			}
			if !deliveredRows[r] {
				missingCount++
			}
		}
		report := testcluster.StageWorkers(job, 2)[0].Report
		return report != nil && missingCount > 0 && report.Dropped["sink_failed"] == missingCount
	})
	servedRows, _ := selectResults(served)
	servedCount := 0
	for r := range servedRows {
		if r.Key != idleKey {
			servedCount += r.Value
		}
	}
	// A failure would mark the windows since the webhook last accepted a row, beside their unflagged rows.
	rows := served.waitForRow("any row", func(row) bool { return true })
	_, markedStarts := selectResults(served)
	isRetracted := func(r row) bool { return !r.Partial && slices.Contains(markedStarts, r.Window.Start) }
	if servedCount != sumCounts(counts) || slices.ContainsFunc(rows, isRetracted) {
		t.Errorf("the SSE reader counted %d of %d events, with markers at %v", servedCount, sumCounts(counts), markedStarts)
	}
}
