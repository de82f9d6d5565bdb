package raftstore

import (
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/api"
)

// scalingFixture is the cluster A, whose version v1 has 2 workers and no policy, with the launched job A-1.
type scalingFixture struct {
	*State
	t   *testing.T
	now int64
}

func newScalingFixture(t *testing.T) *scalingFixture {
	f := &scalingFixture{State: NewState(), t: t, now: 1000}
	f.apply(Command{CreateCluster: newDefinition("v1", "a", 2, 0)}, newSubmit(api.SubmitRequest{Name: "A"}))
	f.apply(newRegister("A-1", 0, "a", "a", api.PhaseStarted), newRegister("A-1", 1, "b", "b", api.PhaseStarted))
	return f
}

// newDefinition has a policy unless maxCount is 0.
func newDefinition(version, parameter string, count, maxCount int) *Define {
	stage := api.Stage{NumberOfInstances: count, Scalable: true}
	if maxCount > 0 {
		stage.ScalingPolicy = &api.ScalingPolicy{Max: maxCount}
	}
	return &Define{JobDefinition: api.JobDefinition{
		Name: "A", Version: version, Artifact: api.SyntheticArtifact, Parameters: []api.Pair{{Name: "p", Value: parameter}},
		SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: stage}},
	}}
}

func (f *scalingFixture) apply(commands ...Command) (jobID string) {
	f.t.Helper()
	for _, command := range commands {
		f.now++
		command.At = f.now
		jobID = mustApply(f.t, f.State, command)
	}
	return jobID
}

func (f *scalingFixture) inherit(req api.SubmitRequest) api.SubmitRequest {
	f.t.Helper()
	req.Name = "A"
	req, _, err := f.Clusters["A"].Resolve(req)
	if err != nil {
		f.t.Fatal(err)
	}
	req, _ = f.InheritScaling(f.Clusters["A"], req)
	return req
}

func (f *scalingFixture) submitAndDescribe(req api.SubmitRequest) string {
	f.t.Helper()
	j := f.Jobs[f.apply(newSubmit(req))]
	return fmt.Sprintf("%d %s, %s", j.Counts[1], j.Mode(1), j.Stage(1).ScalingPolicy.Describe())
}

func TestInheritScaling_KeepsWhatTheDefinitionDidNotChange(t *testing.T) {
	const (
		keptPolicy = "5 autoscaled, a policy of 5 to 7 workers"
		defined    = "2 manual, no policy"
	)
	policy := Command{SetPolicy: &SetPolicy{"A-1", 1, &api.ScalingPolicy{Min: 5, Max: 7}}, RecordSetAt: true}
	scale := func(count int, ref bool) Command {
		return Command{Scale: &api.ScaleRequest{JobID: "A-1", Stage: 1, Workers: count, Pin: ref}, RecordSetAt: true}
	}
	update := func(version, parameter string, count, maxCount int) Command {
		return Command{UpdateCluster: newDefinition(version, parameter, count, maxCount)}
	}
	end := func(state api.JobState) Command { return Command{EndJob: &EndJob{JobID: "A-1", State: state}} }
	parameter, reset := update("v2", "b", 2, 0), update("v2", "b", 2, 0)
	reset.UpdateCluster.JobDefinition.ResetScaling = true
	transient := api.SubmitRequest{Name: "A", SLA: api.JobSLA{DurationType: api.Transient}}
	singleJob := Command{SetSLA: &api.SLARequest{Name: "A", Max: 1}}

	for name, c := range map[string]struct {
		commands  []Command
		request   api.SubmitRequest
		automatic bool
		expected  string
	}{
		"policy":       {commands: []Command{policy, parameter}, expected: keptPolicy},
		"manual count": {commands: []Command{scale(4, false), parameter}, expected: "4 manual, no policy"},
		"pin": {
			commands: []Command{policy, scale(9, true), update("v2", "b", 3, 0)},
			expected: "9 pinned, a policy of 5 to 7 workers",
		},
		"changed count": {commands: []Command{scale(4, false), update("v2", "b", 3, 0)}, expected: "3 manual, no policy"},
		"changed policy": {
			commands: []Command{policy, update("v2", "b", 2, 20)}, expected: "5 autoscaled, a policy of 1 to 20 workers",
		},
		"count set after the change": {
			commands: []Command{update("v2", "a", 3, 0), scale(4, false), update("v3", "b", 3, 0)},
			expected: "4 manual, no policy",
		},
		"policy set after the change": {commands: []Command{update("v2", "a", 2, 20), policy}, expected: keptPolicy},
		"the job's version is gone": {
			commands: []Command{policy, parameter, update("v3", "c", 2, 0), update("v4", "d", 2, 0), update("v5", "e", 2, 0)},
			expected: keptPolicy,
		},
		"beside an unlaunched job": {
			commands: []Command{newSubmit(api.SubmitRequest{Name: "A"}), policy}, expected: keptPolicy,
		},
		"beside a transient job": {commands: []Command{policy, newSubmit(transient)}, expected: keptPolicy},
		"transient":              {commands: []Command{policy}, request: transient, expected: defined},
		"transient under slaMax": {commands: []Command{policy, singleJob}, request: transient, expected: defined},
		"after a failure":        {commands: []Command{policy, end(api.JobFailed), parameter}, expected: keptPolicy},
		"after a stop":           {commands: []Command{policy, end(api.JobCompleted)}, expected: defined},
		"cron after an update": {
			commands: []Command{policy, end(api.JobCompleted), parameter}, automatic: true, expected: keptPolicy,
		},
		"cron with a pin": {
			commands: []Command{scale(9, true), end(api.JobCompleted)}, automatic: true, expected: "9 pinned, no policy",
		},
		"quick submit after a stuck upgrade": {
			commands:  []Command{newSubmit(api.SubmitRequest{Name: "A"}), policy, scale(9, true)},
			automatic: true, expected: "9 pinned, a policy of 5 to 7 workers",
		},
		"cron after a reset": {
			commands: []Command{policy, end(api.JobCompleted), reset}, automatic: true, expected: defined,
		},
	} {
		f := newScalingFixture(t)
		f.apply(c.commands...)
		req := f.inherit(c.request)
		if c.automatic {
			req = f.BuildCronSubmit(f.Clusters["A"])
		}
		if actual := f.submitAndDescribe(req); actual != c.expected {
			t.Errorf("%s: the job has %s, expected %s", name, actual, c.expected)
		}
	}
}

func TestInheritScaling_KeepsThePolicyOnARollback(t *testing.T) {
	rollback := newDefinition("v1", "a", 2, 0)
	rollback.JobDefinition.Rollback = true
	for name, commands := range map[string][]Command{"by version": nil, "by rollback": {{UpdateCluster: rollback}}} {
		f := newScalingFixture(t)
		f.apply(Command{UpdateCluster: newDefinition("v2", "b", 6, 7)}, newSubmit(api.SubmitRequest{Name: "A"}))
		f.apply(Command{EndJob: &EndJob{JobID: "A-1", State: api.JobCompleted}})
		f.apply(commands...)
		const expected = "6 autoscaled, a policy of 1 to 7 workers"
		if actual := f.submitAndDescribe(f.inherit(api.SubmitRequest{Version: "v1"})); actual != expected {
			t.Errorf("%s: the job has %s, expected %s", name, actual, expected)
		}
	}
}

func TestRepeat_HasTheCurrentPins(t *testing.T) {
	f := newScalingFixture(t)
	f.apply(Command{Scale: &api.ScaleRequest{JobID: "A-1", Stage: 1, Workers: 9, Pin: true}})
	pinned := f.submitAndDescribe(f.Jobs["A-1"].Repeat())
	f.apply(Command{Unpin: &Unpin{"A-2", 1}})
	unpinned := f.submitAndDescribe(f.Jobs["A-2"].Repeat())
	if pinned != "9 pinned, no policy" || unpinned != "9 manual, no policy" {
		t.Errorf("the repeats have %s, and after an unpin %s", pinned, unpinned)
	}
}
