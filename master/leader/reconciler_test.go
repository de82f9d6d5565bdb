package leader_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
)

// failingScheduler has no jobs. It fails every launch, and the first stop.
type failingScheduler struct {
	testmaster.UnreachableScheduler
	launches, stops atomic.Int32
}

func (*failingScheduler) Observe(context.Context) (map[string]scheduler.ObservedJob, error) {
	return map[string]scheduler.ObservedJob{}, nil
}

func (*failingScheduler) ObserveJob(context.Context, string) (scheduler.ObservedJob, bool, error) {
	return scheduler.ObservedJob{}, false, nil
}

func (s *failingScheduler) Launch(context.Context, scheduler.JobSpec, uint64) error {
	s.launches.Add(1)
	return errors.New("the credential was stored, and the job was not")
}

func (s *failingScheduler) Stop(context.Context, string) error {
	if s.stops.Add(1) == 1 {
		return errors.New("not now")
	}
	return nil
}

// Only a stop removes the credential that a failed launch may have left.
func TestReconciler_RetriesStopOfJobThatNeverLaunched(t *testing.T) {
	t.Parallel()
	scheduler := new(failingScheduler)
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1, Scheduler: scheduler})
	_, err := m.CreateCluster(t.Context(), testcluster.SourceDefinition(t, "Shop", 1, nil))
	testcluster.Must(t, err)
	testcluster.WaitUntil(t, "a launch", func() error {
		return testcluster.Expect(scheduler.launches.Load() > 0, "there was none")
	})
	m.Expect(204, "", http.MethodPost, "/api/v1/jobClusters/Shop/actions/disableCluster", `{"user":"test"}`)
	testcluster.WaitUntil(t, "a second stop", func() error {
		return testcluster.Expect(scheduler.stops.Load() > 1, "there were %d", scheduler.stops.Load())
	})
}
