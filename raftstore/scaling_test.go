package raftstore

import (
	"errors"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func withTime(millis int64, c Command) Command {
	c.At = millis
	return c
}

func newRescale(from, to int) Command {
	return Command{Rescale: &Rescale{JobID: "A-1", Changes: []api.ScalingDecision{{Stage: 1, From: from, To: to}}}}
}

func newLaunchedState(t *testing.T) *State {
	s := NewState()
	mustApply(t, s, newCreateCluster("A"), newSubmit(api.SubmitRequest{Name: "A"}),
		newRegister("A-1", 0, "a", "a", api.PhaseStarted), withTime(4000, newRegister("A-1", 1, "b", "b", api.PhaseStarted)))
	return s
}

func TestCooldown_RunsFromCompletionAndSurvivesASnapshot(t *testing.T) {
	s := newLaunchedState(t)
	for _, step := range []struct {
		cmd      Command
		expected Scaling
	}{
		{Command{SetPolicy: &SetPolicy{"A-1", 1, &api.ScalingPolicy{Max: 5}}}, Scaling{Since: 4000, StartupMillis: 3000}},
		{withTime(10_000, newRescale(2, 3)), Scaling{Changing: true, IsScaleOut: true, Since: 10_000, StartupMillis: 3000}},
		{
			withTime(11_000, newRegister("A-1", 2, "c", "c", api.PhaseActive)),
			Scaling{Changing: true, IsScaleOut: true, Since: 10_000, StartupMillis: 3000},
		},
		{
			withTime(12_000, newRegister("A-1", 2, "c", "c", api.PhaseStarted)),
			Scaling{IsScaleOut: true, Since: 12_000, StartupMillis: 2000},
		},
		{withTime(20_000, newRescale(3, 2)), Scaling{Changing: true, Since: 20_000, StartupMillis: 2000}},
		{withTime(29_000, newRegister("A-1", 2, "c", "c", api.PhaseDrained)), Scaling{Since: 29_000, StartupMillis: 2000}},
	} {
		mustApply(t, s, step.cmd)
		s = mustRestore(t, mustEncode(t, s))
		if s.Jobs["A-1"].Scaling[1] != step.expected {
			t.Fatalf("after %s it is %+v, expected %+v", mustEncode(t, &step.cmd), s.Jobs["A-1"].Scaling[1], step.expected)
		}
	}
}

func TestRescale_ConflictsWithManualChanges(t *testing.T) {
	s := newLaunchedState(t)
	scale := func(n int, ref bool) Command {
		return Command{Scale: &api.ScaleRequest{JobID: "A-1", Stage: 1, Workers: n, Pin: ref}}
	}
	for i, step := range []struct {
		cmd   Command
		err   error
		count int
	}{
		{newRescale(2, 3), ErrConflict, 2},
		{Command{SetPolicy: &SetPolicy{"A-1", 1, &api.ScalingPolicy{Max: 5}}}, nil, 2},
		{scale(4, false), nil, 4},
		{newRescale(2, 3), ErrConflict, 4},
		{newRescale(4, 6), ErrConflict, 4},
		{scale(8, false), nil, 8},
		{scale(9, true), nil, 9},
		{newRescale(9, 5), ErrConflict, 9},
		{Command{Unpin: &Unpin{"A-1", 1}}, nil, 5},
		{newRescale(5, 4), nil, 4},
	} {
		if _, err := s.Apply(s.Index+1, step.cmd); !errors.Is(err, step.err) || s.Jobs["A-1"].Counts[1] != step.count {
			t.Fatalf("step %d gave %v and %v", i, err, s.Jobs["A-1"].Counts)
		}
	}
	next, _ := s.BuildQuickSubmit("A", "x")
	if next.SchedulingInfo.Stages[1].ScalingPolicy.Max != 5 ||
		s.Clusters["A"].Latest().SchedulingInfo.Stages[1].ScalingPolicy != nil {
		t.Error("the job's policy must pass to its successor, and leave the cluster's alone")
	}
}
