package httpapi_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/raftstore"
)

func TestForwarder_ReadSeesAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	for i := range 60 {
		name := fmt.Sprint("C", i)
		_, err := masters[i%3].SetStreamMap(t.Context(),
			api.StreamMap{Mappings: map[string]map[string]string{"app": {"s": name}}})
		testcluster.Must(t, err)
		if got, _, err := masters[i/3%3].StreamMap(t.Context(), 0); err != nil || got.Cluster("app", "s") != name {
			t.Fatalf("after writing %s, read %v, %v", name, got, err)
		}
	}
}

func TestForwarder_AppliesRetriedWriteOnceAcrossLeaders(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	masters[0].Launch("Shop", "127.0.0.1:9")
	submit := func(m *testmaster.Master, body, expected string) {
		t.Helper()
		m.Expect(http.StatusCreated, expected, "POST", "/api/v1/jobs", body, api.IdempotencyHeader, "once")
	}
	submit(masters[0], `{"name": "Shop"}`, `"Shop-2"`)
	masters[0].Stop()
	submit(masters[1], `{"name": "Shop"}`, `"Shop-2"`)
	submit(masters[2], `{"name": "Shop"}`, `"Shop-2"`)
	submit(masters[2], `{"name": "Shop", "user": "another request"}`, `"Shop-3"`)
}

func TestDiscovery_SurvivesLossOfLeaderAndQuorum(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	last := masters[2]
	type answer struct {
		endpoints []api.Endpoint
		index     uint64
		err       error
	}
	ask := func(after uint64) <-chan answer {
		answered := make(chan answer, 1)
		go func() {
			// Well short of a blocking query's own limit.
			ctx, cancel := context.WithTimeout(t.Context(), api.MaxWait/2)
			defer cancel()
			endpoints, index, err := last.Workers(ctx, "Shop", after)
			answered <- answer{endpoints, index, err}
		}()
		return answered
	}
	expect := func(answered <-chan answer, n int) uint64 {
		t.Helper()
		got := <-answered
		if got.err != nil || len(got.endpoints) != n || got.index == 0 {
			t.Fatalf("got %+v, expected %d workers", got, n)
		}
		return got.index
	}

	waiting := ask(expect(ask(0), 0))
	masters[0].Launch("Other", "127.0.0.1:8")
	masters[0].Launch("Shop", "127.0.0.1:9")
	waiting = ask(expect(waiting, 1))
	masters[0].Stop()
	_, err := workerapi.NewClient(last.Client).Register(t.Context(), workerapi.Registration{JobID: "Shop-1", Stage: 1,
		Index: 1, AllocID: "c", BootID: "d", Addr: "127.0.0.1:10", Phase: api.PhaseStarted})
	testcluster.Must(t, err)
	expect(waiting, 2)

	testcluster.WaitUntil(t, "the last master to have both workers", func() (err error) {
		last.Store.View(func(s *raftstore.State) {
			err = testcluster.Expect(len(s.Jobs["Shop-1"].Workers) == 2, "it has not")
		})
		return err
	})
	// The second is beyond the stage's count, and must not hide another that is missing.
	last.Expect(http.StatusOK, `mantid_cluster_started_workers{cluster="Shop"} 1`, "GET", "/metrics", "")
	masters[1].Stop()
	expect(ask(0), 2)
	last.Expect(http.StatusServiceUnavailable, "no leader", "POST", "/api/v1/jobs", `{"name": "Shop"}`)
}

func TestBlockingQuery_EndsOnDeposedLeader(t *testing.T) {
	t.Parallel()
	masters := testmaster.StartThree(t)
	leader := masters[0]
	id := leader.Launch("Shop", "127.0.0.1:9").Metadata.JobID
	_, listed, err := leader.Workers(t.Context(), "Shop", 0)
	testcluster.Must(t, err)
	_, epoch, err := workerapi.NewClient(leader.Client).Assignment(t.Context(), id, "b", 0)
	testcluster.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), api.MaxWait*2/3)
	defer cancel()
	discovered := make(chan error, 1)
	go func() {
		endpoints, index, err := leader.Workers(ctx, "Shop", listed)
		discovered <- testcluster.Expect(err == nil && len(endpoints) == 1 &&
			index == listed, "discovery gave %v at index %d, %v", endpoints, index, err)
	}()
	masters[1].Stop()
	go masters[2].Stop()
	startTime := time.Now()
	leader.Expect(http.StatusServiceUnavailable, "no leader", "GET",
		fmt.Sprintf("/api/v1/jobs/%s/workers/b?index=%d", id, epoch), "")
	if duration := time.Since(startTime); duration >= api.MaxWait {
		t.Errorf("a worker was held for %v", duration)
	}
	testcluster.Must(t, <-discovered)
}
