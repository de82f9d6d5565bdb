package job_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/publish"
)

func TestQuery_AddsComputedColumns(t *testing.T) {
	type request struct {
		URL     string  `json:"url"`
		Path    string  `json:"path"`
		Seconds float64 `json:"seconds"`
	}
	const query = `select url_path(url) as path, ms/1000 as seconds, concat(text, text) as doubled
		where floor(status / 100) == 5`
	sink := &recordingSink{}
	local := startLocalJob(t, 1, func(j *job.Job) { j.From[request](job.Query(j, query)).To(sink) })
	directory := local.workers[0].Directory
	directory.StartWorker(t, broker.Config{})
	publisher, err := publish.New(publish.Config{App: "shop", Discovery: directory})
	testcluster.Must(t, err)
	defer publisher.Close(testplane.Context(t))
	local.waitUntil("the subscription", publisher.Stream(publish.DefaultStream).Active)
	local.waitUntil("a row", func() bool {
		publisher.Publish([]byte(`{"url":"/ok","ms":1,"status":200}`))
		publisher.Publish([]byte(`{"url":"/pay?card=1","ms":1500,"status":503}`))
		return slices.ContainsFunc(sink.getRows(), func(row string) bool { return strings.Contains(row, "url") })
	})
	for _, row := range sink.getRows() {
		if row != `{"url":"/pay?card=1","path":"/pay","seconds":1.5}` {
			t.Errorf("got the row %s", row)
		}
	}
	publisher.Publish([]byte(`{"status":500,"text":"` + strings.Repeat("x", 600_000) + `"}`))
	local.waitUntil("the count of the event with too large a column", func() bool {
		return local.getDroppedCount("invalid_event") == 1
	})
}
