package builtin_test

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/builtin"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/publish"
)

func TestSynthetic_FollowsRateSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := &fakeHost{Directory: testplane.NewDirectory(), t: t}
		service := host.start("Load", api.SyntheticArtifact, "",
			api.Pair{Name: "rate", Value: "100"}, api.Pair{Name: "schedule", Value: "10s:1000,20s:0"})
		for _, expectedTotal := range []float64{1000, 11_000, 11_000} {
			synctest.Sleep(10 * time.Second)
			const tolerance = 50 // the worker starts, and the rate changes, between two ticks
			report := service.Report()
			if math.Abs(float64(report.EventsOut)-expectedTotal) > tolerance ||
				math.Abs(report.Arrived-expectedTotal) > tolerance {
				t.Errorf("%v events arrived and %d left, expected %v", report.Arrived, report.EventsOut, expectedTotal)
			}
			if droppedCount := api.Total(report.Dropped); droppedCount > 0 {
				t.Errorf("the drops are %v, expected none", report.Dropped)
			}
		}
	})
}

func TestStart_RejectsUnknownArtifact(t *testing.T) {
	_, err := builtin.Start(workerapi.Assignment{Artifact: "builtin:other"}, nil, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "there is no builtin:other") {
		t.Errorf("the error is %v, expected one that names the artifact", err)
	}
}

func TestPublishSource_ServesLiveQueryAndDrains(t *testing.T) {
	directory := testplane.NewDirectory()
	host := &fakeHost{Directory: directory, t: t}
	addr := testplane.Serve(t, host)
	service := host.start(api.DefaultSourceCluster, api.PublishSourceArtifact, addr)
	directory.List(api.Endpoint{
		Addr: addr, Cluster: api.DefaultSourceCluster, JobID: api.DefaultSourceCluster + "-1", Stage: 1,
	})
	publisher, err := publish.New(publish.Config{App: "shop", Discovery: directory, Backpressure: true})
	testcluster.Must(t, err)
	t.Cleanup(func() { _ = publisher.Close(context.Background()) })
	testcluster.Must(t, publisher.WaitReady(testplane.Context(t)))

	stopQuery := startLiveQuery(t, directory, "select n where n > 1", true)
	publisher.Publish([]byte(`{"n":1}`))
	publisher.Publish([]byte(`{"n":2,"other":3}`))
	testcluster.Must(t, publisher.Close(testplane.Context(t)))
	if rows := stopQuery(); !slices.Equal(rows, []string{`{"n":2}` + "\n"}) {
		t.Errorf("the rows are %q, expected only the matching event's field", rows)
	}
	testcluster.Must(t, service.Drain(testplane.Context(t)))
}
