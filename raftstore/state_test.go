package raftstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func newCreateCluster(name string) Command {
	return Command{CreateCluster: &Define{JobDefinition: api.JobDefinition{
		Name: name, User: "ops", Artifact: api.PublishSourceArtifact,
		Parameters:     []api.Pair{{Name: "a", Value: "1"}},
		Labels:         []api.Pair{{Name: "team", Value: "x"}, {Name: "tier", Value: "1"}},
		SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: {NumberOfInstances: 2, Scalable: true}}},
	}}}
}

func newSubmit(req api.SubmitRequest) Command {
	return Command{Submit: &Submit{Request: req, UID: "u"}}
}

func newRegister(job string, index int, alloc, boot string, phase api.Phase) Command {
	return Command{
		Register: &workerapi.Registration{
			JobID: job, Stage: 1, Index: index, AllocID: alloc, BootID: boot, Addr: boot + ":1", Phase: phase,
		},
	}
}

func mustApply(t *testing.T, s *State, cmds ...Command) (jobID string) {
	t.Helper()
	for _, cmd := range cmds {
		cmd.At = max(cmd.At, 1000)
		var err error
		if jobID, err = s.Apply(s.Index+1, cmd); err != nil {
			t.Fatal(err)
		}
	}
	return jobID
}

func mustEncode[T Command | State](t *testing.T, v *T) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := encode(&b, 1, v); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func mustRestore(t *testing.T, snapshot []byte) *State {
	t.Helper()
	var f fsm
	if err := f.Restore(io.NopCloser(bytes.NewReader(snapshot))); err != nil {
		t.Fatal(err)
	}
	return f.state
}

func TestSubmit_TakesTheClustersDefaults(t *testing.T) {
	s := NewState()
	own := api.SubmitRequest{
		Name: "A", Parameters: []api.Pair{{Name: "b", Value: "2"}}, Labels: []api.Pair{{Name: "tier", Value: "2"}},
		SLA: api.JobSLA{UserProvidedType: "nightly"},
	}
	mustApply(t, s, newCreateCluster("A"), newSubmit(api.SubmitRequest{Name: "A"}), newSubmit(own))
	for id, expected := range map[string]string{
		"A-1": "ops [{a 1 false}] [{team x false} {tier 1 false} {_mantis.artifact builtin:publish-source false} " +
			"{_mantis.version 1000 false}] 128",
		"A-2": "ops [{b 2 false}] [{team x false} {tier 2 false} {_mantis.artifact builtin:publish-source false} " +
			"{_mantis.version 1000 false}] 128",
	} {
		r := s.Jobs[id].Request
		got := fmt.Sprintf("%v %v %v %v", r.User, r.Parameters, r.Labels, r.SchedulingInfo.Stages[1].Machine.NetworkMbps)
		if got != expected {
			t.Errorf("%s has %s, expected %s", id, got, expected)
		}
	}
	if id := mustApply(t, s, newSubmit(own)); id != "A-2" {
		t.Errorf("a live job's userProvidedType started %s", id)
	}
	if id := mustApply(t, s, Command{Submit: &Submit{Request: api.SubmitRequest{Name: "A"}, Refill: true}}); id != "" {
		t.Errorf("a refill above the SLA's minimum started %s", id)
	}
	if id := mustApply(t, s, Command{Submit: &Submit{Request: api.SubmitRequest{Name: "A"}, After: 8}}); id != "A-9" {
		t.Errorf("the job after number 8 is %s", id)
	}
}

func TestRegister_ReplacesWorkersByAllocationAndIndex(t *testing.T) {
	s := NewState()
	mustApply(t, s, newCreateCluster("A"), newSubmit(api.SubmitRequest{Name: "A"}))
	if _, err := s.Apply(s.Index+1, Command{
		Scale: &api.ScaleRequest{JobID: "A-1", Stage: 1, Workers: 3},
	}); !errors.Is(err, ErrConflict) {
		t.Errorf("growing a job that has not started: %v", err)
	}
	again := func(cmd Command) Command {
		cmd.Register.IsRepeat = true
		return cmd
	}
	failing := newRegister("A-1", 0, "x", "x2", api.PhaseStarted)
	failing.Register.Failure = "no such topic"
	for _, step := range []struct {
		why      string
		cmd      Command
		expected string // the refusal, state, endpoints, last number and failures
	}{
		{"starting, so not listed", newRegister("A-1", 1, "y", "y1", api.PhaseStarting), "<nil> Accepted [] 1 0"},
		{"listed", newRegister("A-1", 1, "y", "y1", api.PhaseListed), "<nil> Accepted [y1:1] 1 0"},
		{"started", again(newRegister("A-1", 1, "y", "y1", api.PhaseStarted)), "<nil> Accepted [y1:1] 1 0"},
		{"a late repeat changes nothing", newRegister("A-1", 1, "y", "y1", api.PhaseStarting), "<nil> Accepted [y1:1] 1 0"},
		{"leaving is not starting", newRegister("A-1", 0, "x", "x0", api.PhaseLeaving), "<nil> Accepted [x0:1 y1:1] 2 0"},
		{"drained, so not listed", newRegister("A-1", 0, "x", "x0", api.PhaseDrained), "<nil> Accepted [y1:1] 2 0"},
		{
			"the last one launches the job", newRegister("A-1", 0, "x", "x1", api.PhaseStarted),
			"<nil> Launched [x1:1 y1:1] 3 0",
		},
		{"a restart", newRegister("A-1", 0, "x", "x2", api.PhaseStarted), "<nil> Launched [x2:1 y1:1] 4 1"},
		{
			"another allocation with the index", newRegister("A-1", 1, "z", "z1", api.PhaseActive),
			"<nil> Launched [x2:1 z1:1] 5 2",
		},
		{
			"the ousted process stays out", again(newRegister("A-1", 1, "y", "y1", api.PhaseStarted)),
			"conflict Launched [x2:1 z1:1] 5 2",
		},
		{
			"a removal spares a successor", Command{RemoveWorkers: &RemoveWorkers{JobID: "A-1", Numbers: []int{3, 5}}},
			"<nil> Launched [x2:1] 5 3",
		},
		{
			"until the index is free", again(newRegister("A-1", 1, "y", "y1", api.PhaseStarted)),
			"<nil> Launched [x2:1 y1:1] 6 3",
		},
		{"a failure ends the job", failing, "<nil> Failed [] 6 3"},
	} {
		step.cmd.At = 1000
		_, err := s.Apply(s.Index+1, step.cmd)
		job := s.Jobs["A-1"]
		endpoints, _ := s.Endpoints("A")
		var addrs []string
		for _, e := range endpoints {
			if e.Last && e.Launched == (job.State == api.JobLaunched) {
				addrs = append(addrs, e.Addr)
			}
		}
		got := fmt.Sprintf("%v %v %v %v %v", errors.Unwrap(err), job.State, addrs, job.LastWorkerNumber, job.Failures)
		if got != step.expected {
			t.Errorf("%s: got %s, expected %s", step.why, got, step.expected)
		}
	}
	if reason := s.Jobs["A-1"].EndReason; reason != "no such topic" {
		t.Errorf("the job ended with %q", reason)
	}
}

func TestIdempotencyRecords_SurviveSnapshotsAndExpire(t *testing.T) {
	s := NewState()
	named := newSubmit(api.SubmitRequest{Name: "A"})
	named.Key = "k"
	mustApply(t, s, newCreateCluster("A"), named)
	s = mustRestore(t, mustEncode(t, s))
	if id := mustApply(t, s, named); id != "A-1" || len(s.Jobs) != 1 {
		t.Errorf("the repeat gave %s, and there are %d jobs", id, len(s.Jobs))
	}
	later := newCreateCluster("B")
	later.Key, later.At = "other", 1001+idempotencyTTLMillis
	mustApply(t, s, later)
	if len(s.IdempotencyRecords) != 1 || len(s.jobIDsByKey) != 1 {
		t.Errorf("the receipts are %v", s.IdempotencyRecords)
	}
}

func newRandomCommand(r *rand.Rand) Command {
	cluster := string(rune('A' + r.IntN(2)))
	job := api.JobID(cluster, 1+r.IntN(4))
	cmd := []Command{
		newCreateCluster(cluster),
		newSubmit(api.SubmitRequest{Name: cluster}),
		{SetSLA: &api.SLARequest{Name: cluster, Max: r.IntN(3)}},
		{Scale: &api.ScaleRequest{JobID: job, Stage: 1 + r.IntN(2), Workers: 1 + r.IntN(3)}},
		{EndJob: &EndJob{JobID: job, State: api.JobCompleted}},
		{RemoveWorkers: &RemoveWorkers{JobID: job, Numbers: []int{r.IntN(5)}}},
		{SetStreamMap: &api.StreamMap{Mappings: map[string]map[string]string{cluster: {"s": cluster}}}},
		{UpdateCluster: newCreateCluster(cluster).CreateCluster},
		{
			UpdateArtifact: &UpdateArtifact{
				Name: cluster, Version: fmt.Sprint(r.IntN(3)),
				Submit: newSubmit(api.SubmitRequest{Name: string(rune('A' + r.IntN(2)))}).Submit,
			},
		},
		newRegister(job, r.IntN(3), fmt.Sprint(r.IntN(4)), fmt.Sprint(r.IntN(9)), api.Phase(r.IntN(6))),
	}[min(r.IntN(18), 9)]
	cmd.At = 1 + r.Int64N(1000)
	if r.IntN(3) == 0 {
		cmd.Key = fmt.Sprint(r.IntN(50))
	}
	return cmd
}

func TestApply_RandomCommandsKeepTheInvariants(t *testing.T) {
	seedCount := uint64(40)
	if testing.Short() {
		seedCount = 8
	}
	for seed := range seedCount {
		r := rand.New(rand.NewPCG(seed, 0))
		s, twin := NewState(), NewState()
		for index := uint64(2); index < 80; index++ {
			cmd, before := newRandomCommand(r), s.Clone()
			frozen := mustEncode(t, before)
			_, err := s.Apply(index, cmd)
			check := func(ok bool, broken string) {
				if !ok {
					t.Fatalf("seed %d, index %d: %s", seed, index, broken)
				}
			}
			check(bytes.Equal(mustEncode(t, before), frozen), "a clone changed")
			before.Index = index
			check(err == nil || IsRejection(err) && bytes.Equal(mustEncode(t, before), mustEncode(t, s)),
				"a refusal changed the state")

			if r.IntN(10) == 0 {
				twin = mustRestore(t, mustEncode(t, twin))
			}
			var logged Command
			check(decode(mustEncode(t, &cmd), &logged) == nil, "the entry cannot be read")
			_, twinErr := twin.Apply(index, logged)
			check(reflect.DeepEqual(err, twinErr) && bytes.Equal(mustEncode(t, twin), mustEncode(t, s)),
				"a replica fed by the log and snapshots differs")

			for name := range s.Clusters {
				current, wasIndex := before.Endpoints(name)
				now, nowIndex := s.Endpoints(name)
				check(slices.Equal(current, now) == (wasIndex == nowIndex), "the endpoints and their index did not change together")
			}
			for id, job := range s.Jobs {
				check(job.State.Live() == slices.Contains(s.Clusters[job.Cluster].LiveJobs, id), "LiveJobs is wrong")
				for i, a := range job.Workers {
					for _, b := range job.Workers[:i] {
						check(a.Index != b.Index && a.Number != b.Number && a.AllocID != b.AllocID, "two workers share an identity")
					}
				}
			}
		}
	}
}

func TestRegister_RejectsAnEvictedWorker(t *testing.T) {
	s, back := NewState(), newRegister("A-1", 0, "a", "a1", api.PhaseStarted)
	mustApply(t, s, newCreateCluster("A"), newSubmit(api.SubmitRequest{Name: "A"}), back,
		Command{RemoveWorkers: &RemoveWorkers{JobID: "A-1", Unresponsive: []int{1}}})
	back.Register.IsRepeat = true
	if _, err := s.Apply(s.Index+1, back); !errors.Is(err, ErrConflict) {
		t.Errorf("its return gave %v", err)
	}
	mustApply(t, s, newRegister("A-1", 0, "b", "b1", api.PhaseStarted))
	if j := s.Jobs["A-1"]; j.Failures != 1 || j.Workers[0].ResubmitOf != 1 {
		t.Errorf("there were %d failures, and the successor is %+v", j.Failures, j.Workers[0])
	}
}

func TestRollback_ReordersVersionsAndKeepsAll(t *testing.T) {
	s := NewState()
	define := func(version string, rollback bool) *Define {
		return &Define{JobDefinition: api.JobDefinition{Name: "Shop", Version: version, Rollback: rollback}}
	}
	mustApply(t, s, Command{CreateCluster: define("1", false)})
	for _, d := range []*Define{
		define("2", false), define("3", false), define("4", false), define("3", true), define("2", true), define("4", true),
	} {
		mustApply(t, s, Command{UpdateCluster: d})
	}
	for _, version := range []string{"4", "5"} {
		if _, err := s.Apply(s.Index+1, Command{UpdateCluster: define(version, true)}); err == nil {
			t.Errorf("it rolled back to %s", version)
		}
	}
	got := ""
	for _, v := range s.Clusters["Shop"].Versions {
		got += v.Version + map[bool]string{true: "x ", false: " "}[v.RolledBack]
	}
	if got != "1 3x 2x 4 " {
		t.Errorf("the versions are %s", got)
	}
}
