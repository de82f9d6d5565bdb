package live_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/live"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/publish"
)

func TestRun_EmitsMarkerForClosedCountWindowsWhenPublisherConnectsLate(t *testing.T) {
	testplane.RunWithFakeClock(t, func(t *testing.T) {
		d, failing := testplane.NewDirectory(), testplane.NewDirectory()
		failing.List(d.StartWorker(t, broker.Config{}).Endpoint)
		failing.Fail(errors.New("discovery is unavailable"))
		connected := startPublisher(t, d)
		waitForResult := startQuery(t, live.Config{Discovery: d}, "select count(*) as n window |2|")
		late, err := publish.New(publish.Config{App: "late", Discovery: failing, Log: slog.New(slog.DiscardHandler)})
		testcluster.Must(t, err)
		publishEvents := func(p *publish.Publisher, eventCount int) {
			for range eventCount {
				p.Publish([]byte(`{}`))
			}
			time.Sleep(10 * time.Second)
		}
		publishEvents(late, 1)
		publishEvents(connected, 5)
		failing.Fail(nil)
		publishEvents(late, 0)
		publishEvents(late, 3)
		testcluster.Must(t, late.Close(testplane.Context(t)))
		const expected = `{"n":2} {"n":2} {"@partial":true} {"n":2,"@partial":true} {"n":2}`
		if rows := strings.Join(waitForResult(true).rows, " "); rows != expected {
			t.Errorf("got %s, expected %s", rows, expected)
		}
	})
}
