package raftstore

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func newSingleNodeStore(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(Config{NodeID: "m1", Dir: dir, Log: slog.New(slog.DiscardHandler)})
	testcluster.Must(t, err)
	if len(s.Peers()) == 0 {
		testcluster.Must(t, s.Bootstrap(t.Context(), []api.Peer{s.Self()}))
	}
	testcluster.WaitUntil(t, "leadership", func() error { return s.Confirm(t.Context()) })
	return s
}

// newTwoWorkerState has the job Shop-1 launched, with workers 1 and 2 in the allocations a0 and a1.
func newTwoWorkerState(t *testing.T) *State {
	s := NewState()
	mustApply(t, s, newCreateCluster("Shop"), newSubmit(api.SubmitRequest{Name: "Shop"}),
		newRegister("Shop-1", 0, "a0", "first", api.PhaseStarted), newRegister("Shop-1", 1, "a1", "second", api.PhaseStarted))
	return s
}

func observeRunning(allocIDs ...string) scheduler.ObservedJob {
	seen := scheduler.ObservedJob{
		UID: "u", Counts: map[int]int{1: len(allocIDs)}, Allocations: map[string]scheduler.AllocationState{},
	}
	for _, id := range allocIDs {
		seen.Allocations[id] = scheduler.AllocationRunning
	}
	return seen
}

func TestRestore_IndexesExceedAllEarlierOnes(t *testing.T) {
	saved, now := newTwoWorkerState(t), time.Now()
	saved.StreamMap.Timestamp = 5
	var highest uint64
	// The second installation knows nothing of the first, whose restore it must outrank too.
	for _, at := range []time.Time{now, now.Add(time.Second)} {
		dir := t.TempDir()
		s := newSingleNodeStore(t, dir)
		renewed := s.LeaderChanged()
		testcluster.Must(t, s.Restore(t.Context(), saved, "k", false, at))
		<-renewed
		_, err := s.Apply(t.Context(), newCreateCluster("Later"))
		testcluster.Must(t, err)
		testcluster.Must(t, s.Restore(t.Context(), saved, "k", false, at)) // a repeat does nothing
		if err := s.Restore(t.Context(), saved, "other", false, at); !errors.Is(err, ErrConflict) {
			t.Errorf("a restore over clusters gave %v", err)
		}
		testcluster.Must(t, s.Close())

		s = newSingleNodeStore(t, dir)
		s.View(func(state *State) {
			lowest := min(state.Jobs["Shop-1"].Epoch, state.Clusters["Shop"].EndpointsIndex, state.StreamMapIndex)
			if lowest <= max(highest, saved.Index) || state.Index <= lowest || state.Index >= 1<<53 {
				t.Errorf("indexes run from %d to %d, after %d", lowest, state.Index, highest)
			}
			highest = state.Index
			if state.Clusters["Later"] == nil || state.StreamMap.Timestamp != at.UnixMilli() {
				t.Errorf("the state is %+v", state)
			}
		})
		t.Log("a clock that went back does not take the indexes with it")
		testcluster.Must(t, s.Restore(t.Context(), saved, "", true, at.Add(-time.Hour)))
		s.View(func(state *State) {
			if state.Jobs["Shop-1"].Epoch <= highest || state.Clusters["Later"] != nil {
				t.Errorf("after %d, the state is %+v", highest, state)
			}
		})
		testcluster.Must(t, s.Close())
	}
}

func TestResume_FollowsTheScheduler(t *testing.T) {
	type jobs = map[string]scheduler.ObservedJob
	foreignJob := observeRunning("x")
	foreignJob.UID = "other"
	for _, c := range []struct {
		observed jobs
		relaunch bool
		expected string
	}{
		{jobs{"Shop-1": observeRunning("a0", "a1")}, false, "Shop-1 resumed; Launched, 2 desired, 2 listed, last 1"},
		{jobs{"Shop-1": observeRunning("a0", "a1", "a2")}, false, "Shop-1 resumed; Launched, 3 desired, 2 listed, last 1"},
		{jobs{"Shop-1": observeRunning("b0")}, false, "Shop-1 resumed; Launched, 1 desired, 0 listed, last 1"},
		{jobs{"Shop-1": {UID: "u", Stopped: true}}, true, "Shop-1 ended; Completed, 2 desired, 0 listed, last 1"},
		{jobs{}, false, "Shop-1 ended; Completed, 2 desired, 0 listed, last 1"},
		{jobs{}, true, "Shop-1 relaunched; Launched, 2 desired, 0 listed, last 1"},
		{jobs{"Shop-1": foreignJob}, true, "Shop-1 ended; Shop-1 unknown; Completed, 2 desired, 0 listed, last 1"},
		{
			jobs{"Shop-4": foreignJob, "Shop-7": {Stopped: true}, "New-9": foreignJob}, false,
			"Shop-1 ended; New-9 unknown; Shop-4 unknown; Completed, 2 desired, 0 listed, last 7",
		},
	} {
		s, got := newTwoWorkerState(t), ""
		report, err := s.Resume(c.observed, c.relaunch, 2000)
		testcluster.Must(t, err)
		for _, job := range report {
			got += fmt.Sprintf("%s %s; ", job.JobID, job.Outcome)
		}
		endpoints, _ := s.Endpoints("Shop")
		got += fmt.Sprintf("%s, %d desired, %d listed, last %d",
			s.Jobs["Shop-1"].State, s.Jobs["Shop-1"].DesiredCount(1), len(endpoints), s.Clusters["Shop"].LastJobCount)
		if s.LastJob(s.Clusters["Shop"]) == nil {
			t.Errorf("with %v, the cluster has no job for its SLA to repeat", c.observed)
		}
		if got != c.expected {
			t.Errorf("with %v:\ngot  %s\nwant %s", c.observed, got, c.expected)
		}
	}
}

func TestReregistration_RebuildsTheWorkers(t *testing.T) {
	// After the snapshot, "second" crashed and came back as worker 3, and worker 4 was added.
	holding := func(index int, boot string, number int) Command {
		cmd := newRegister("Shop-1", index, fmt.Sprint("a", index), boot, api.PhaseStarted)
		cmd.Register.IsRepeat = true
		cmd.Register.Retained = workerapi.RetainedAssignment{Number: number, Failures: 1, Members: 3}
		return cmd
	}
	first, third, fourth := holding(0, "first", 1), holding(1, "third", 3), holding(2, "fourth", 4)
	fresh, late := newRegister("Shop-1", 1, "a1", "fresh", api.PhaseStarting), fourth
	late.At = 1000 + reregistrationTimeoutMillis
	for name, c := range map[string]struct {
		answers  []Command
		expected string
	}{
		"all answer":        {[]Command{fourth, third, first}, "first=1 third=3 fourth=4 failures=1 waiting=false"},
		"one is yet to":     {[]Command{fourth, first, fourth}, "first=1 second=2 fourth=4 failures=1 waiting=true"},
		"one never does":    {[]Command{fourth, first, late}, "first=1 fourth=4 failures=3 waiting=false"},
		"one has restarted": {[]Command{fresh, first, fourth, fresh}, "first=1 fresh=5 fourth=4 failures=2 waiting=false"},
		"a replaced one runs": {
			[]Command{third, holding(1, "second", 2), first, fourth}, "first=1 third=3 fourth=4 failures=1 waiting=false",
		},
	} {
		s := newTwoWorkerState(t)
		_, err := s.Resume(map[string]scheduler.ObservedJob{"Shop-1": observeRunning("a0", "a1", "a2")}, false, 1000)
		testcluster.Must(t, err)
		mustApply(t, s, c.answers...)
		job, got := s.Jobs["Shop-1"], ""
		for _, w := range job.Workers {
			got += fmt.Sprintf("%s=%d ", w.BootID, w.Number)
		}
		got += fmt.Sprintf("failures=%d waiting=%v", job.Failures, job.Reregistration != nil)
		if got != c.expected {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, c.expected)
		}
	}
}

func TestDecodeState_RejectsIncompleteStates(t *testing.T) {
	for _, text := range []string{
		`{"jobs":null}`, `{"jobs":{"A-1":null}}`, `{"jobs":{"A-1":{"id":"A-1","state":"Launched"}}}`,
		`{"clusters":{"A":{"name":"A"}}}`,
	} {
		if _, err := DecodeState([]byte("\x01" + text)); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

func TestSalvage_ReadsSnapshotAndLog(t *testing.T) {
	dir := t.TempDir()
	refused := func(expected string) {
		t.Helper()
		if _, err := Salvage(dir, false); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	refused("a master that has run")
	s := newSingleNodeStore(t, dir)
	_, err := s.Apply(t.Context(), newCreateCluster("InSnapshot"))
	testcluster.Must(t, err)
	testcluster.Must(t, s.raft.Snapshot().Error())
	_, err = s.Apply(t.Context(), newCreateCluster("InLog"))
	testcluster.Must(t, err)
	refused("stop it first")
	testcluster.Must(t, s.Close())
	if state, err := Salvage(dir, false); err != nil || len(state.Clusters) != 2 {
		t.Errorf("got %+v, %v", state, err)
	}
}

func TestUnknownJobs_ExcludeThoseOfADeletedCluster(t *testing.T) {
	s := NewState()
	for i, cmd := range []Command{
		newCreateCluster("A"), {Submit: &Submit{Request: api.SubmitRequest{Name: "A"}, UID: "ours"}},
		{EndJob: &EndJob{JobID: "A-1", State: api.JobCompleted}}, {DeleteCluster: new("A")},
	} {
		if _, err := s.Apply(uint64(i+1), cmd); err != nil {
			t.Fatal(err)
		}
	}
	for uid, expected := range map[string]int{"ours": 0, "another's": 1} {
		if got := s.ListUnknownJobs(map[string]scheduler.ObservedJob{"A-1": {UID: uid}}); len(got) != expected {
			t.Errorf("while the scheduler still runs %s A-1, the unknown jobs are %v", uid, got)
		}
	}
}
