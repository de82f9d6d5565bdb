package artifacts_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testmaster"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
)

// stubScheduler lists the jobs that a test gives it, and is unreachable while there is no list.
type stubScheduler struct {
	testmaster.UnreachableScheduler
	jobs atomic.Pointer[map[string]scheduler.ObservedJob]
}

func (s *stubScheduler) Observe(context.Context) (map[string]scheduler.ObservedJob, error) {
	if jobs := s.jobs.Load(); jobs != nil {
		return *jobs, nil
	}
	return nil, errors.New("scheduler unreachable")
}

func (s *stubScheduler) Stop(_ context.Context, id string) error {
	s.jobs.Store(&map[string]scheduler.ObservedJob{id: {UID: "earlier", Stopped: true}})
	return nil
}

func TestPruner_KeepsArtifactsWhileUnknownJobMayNeedThem(t *testing.T) {
	t.Parallel()
	const program = "the bytes of a program"
	sum, fake := fmt.Sprintf("%x", sha256.Sum256([]byte(program))), new(stubScheduler)
	m := testmaster.Start(t, "m1", master.Config{BootstrapExpect: 1, Scheduler: fake})
	testcluster.Must(t, m.Artifacts.Add(sum, strings.NewReader(program)))
	pruner := artifacts.Pruner{Raft: m.Store, Local: m.Artifacts, Observe: fake.Observe, Retention: time.Hour}
	prune := func(when string, expectsError, expectsKept bool) {
		t.Helper()
		if err := pruner.Prune(t.Context(), time.Now().Add(2*time.Hour)); (err != nil) != expectsError ||
			m.Artifacts.Has(sum) != expectsKept {
			t.Fatalf("%s: the error is %v, and the artifact is kept: %v", when, err, m.Artifacts.Has(sum))
		}
	}
	prune("with the scheduler unreachable", true, true)
	fake.jobs.Store(&map[string]scheduler.ObservedJob{"Shop-7": {UID: "earlier"}})
	m.Expect(200, "Shop-7", "GET", "/api/v1/unknownJobs", "")
	prune("with an unknown job", false, true)
	m.Expect(202, "", "DELETE", "/api/v1/unknownJobs/Shop-7", "")
	prune("once that has stopped", false, false)
}
