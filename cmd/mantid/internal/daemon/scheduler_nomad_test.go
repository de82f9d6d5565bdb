//go:build integration

package daemon_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/nomad"
)

// checkNodeRequirements plans a job for masters that differ from the agent's only node.
func checkNodeRequirements(t *testing.T, agent *testcluster.Nomad, spec scheduler.JobSpec) {
	stage := spec.Stages[1]
	for _, c := range []struct {
		platform, consulDatacenter string
		jobDatacenters             []string
		violatedConstraint         string
	}{
		{consulDatacenter: "dc1"},
		{platform: "plan9/" + runtime.GOARCH, violatedConstraint: "${attr.kernel.name} = plan9"},
		{platform: "linux/mips", violatedConstraint: "${attr.cpu.arch} = mips"},
		{consulDatacenter: "dc2", violatedConstraint: "${attr.consul.datacenter} = dc2"},
		{consulDatacenter: "dc2", jobDatacenters: []string{"*"}},
	} {
		s, err := nomad.New(nomad.Config{
			Addr: agent.Addr, Platform: c.platform,
			ConsulDatacenter: func(context.Context) string { return c.consulDatacenter },
		})
		testcluster.Must(t, err)
		defer s.Close()
		fits := c.violatedConstraint == ""
		stage.Hard = nil
		spec.Datacenters, spec.Stages = c.jobDatacenters, map[int]scheduler.StageSpec{1: stage}
		plan, err := s.Plan(t.Context(), spec)
		problem := plan.Problems[1]
		if err != nil || (problem == "") != fits || !strings.Contains(problem, c.violatedConstraint) {
			t.Errorf("%+v: the plan is %v, %v", c, plan, err)
		}
		// Only the nodes that meet the requirements count as zones.
		stage.Hard = []string{api.ZoneBalance}
		spec.Stages[1] = stage
		_, err = s.Plan(t.Context(), spec)
		if (err == nil) != fits || err != nil && !strings.Contains(err.Error(), "no node of the pool") {
			t.Errorf("%+v: with ZoneBalance, the error is %v", c, err)
		}
	}
}

// firstByteWriter calls notify once, when a log's first byte arrives.
type firstByteWriter struct {
	once   sync.Once
	notify func()
}

func (w *firstByteWriter) Write(p []byte) (int, error) {
	if len(p) > 0 {
		w.once.Do(w.notify)
	}
	return len(p), nil
}

// checkLogConnections follows and reads more logs at once than Nomad accepts connections by default.
func checkLogConnections(t *testing.T, s *nomad.Scheduler, spec scheduler.JobSpec) {
	const requestCount, expectedFollowers = 120, 40
	spec.Stages = map[int]scheduler.StageSpec{1: {Count: 1, Machine: spec.Stages[1].Machine}}
	testcluster.Must(t, s.Launch(t.Context(), spec, 0))
	request := api.LogRequest{JobID: spec.ID, Stage: 1, Bytes: 1000}
	testcluster.WaitUntil(t, "the worker to log", func() error {
		var log strings.Builder
		err := s.Logs(t.Context(), request, &log)
		return testcluster.Expect(log.Len() > 0, "its log is empty (%v)", err)
	})

	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), testcluster.WaitTimeout)
	defer cancel()
	follow := request
	follow.Follow = true
	outcomes := make(chan error, 2*requestCount)
	for range requestCount {
		followers.Go(func() { outcomes <- s.Logs(ctx, follow, &firstByteWriter{notify: func() { outcomes <- nil }}) })
	}
	followerCount := 0
	for range requestCount {
		err := <-outcomes
		if err == nil {
			followerCount++
		} else if api.StatusOf(err) != http.StatusTooManyRequests {
			t.Fatalf("following a log: %v", err)
		}
	}
	if followerCount != expectedFollowers {
		t.Errorf("%d logs are followed, expected %d", followerCount, expectedFollowers)
	}

	errs := make([]error, 2*requestCount)
	var requests sync.WaitGroup
	for i := range requestCount {
		requests.Go(func() { errs[i] = s.Logs(ctx, request, io.Discard) })
		requests.Go(func() { _, errs[requestCount+i] = s.Plan(ctx, spec) })
	}
	_, err := s.Observe(ctx)
	requests.Wait()
	testcluster.Must(t, cmp.Or(err, cmp.Or(errs...)))

	cancel()
	followers.Wait()
	ctx, cancel = context.WithTimeout(t.Context(), testcluster.WaitTimeout)
	defer cancel()
	err = s.Logs(ctx, follow, &firstByteWriter{notify: cancel})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("after the other followers ended, following gives %v", err)
	}
	testcluster.Must(t, s.Stop(t.Context(), spec.ID))
}
