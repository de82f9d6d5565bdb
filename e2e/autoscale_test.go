//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/autoscaler/sim"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/publish"
)

func listDecisions(t *testing.T, in *testcluster.Installation, jobID string) []api.ScalingDecision {
	t.Helper()
	all, err := in.Client.ScalingDecisions(t.Context(), jobID)
	testcluster.Must(t, err)
	return all
}

func listScalingChanges(t *testing.T, in *testcluster.Installation, jobID string) []api.ScalingDecision {
	t.Helper()
	return slices.DeleteFunc(listDecisions(t, in, jobID),
		func(d api.ScalingDecision) bool { return d.Outcome != api.OutcomeScaled })
}

// waitForReason waits until `mantid job explain` has a phrase.
func waitForReason(t *testing.T, in *testcluster.Installation, jobID, phrase string) {
	t.Helper()
	testcluster.WaitUntil(t, jobID+" to explain: "+phrase, func() error {
		all := listDecisions(t, in, jobID)
		return testcluster.Expect(
			slices.ContainsFunc(all, func(d api.ScalingDecision) bool { return strings.Contains(d.Reason, phrase) }),
			"it has %+v", all)
	})
	if text := mustRun(t, in, "", "job", "explain", jobID).Stdout; !strings.Contains(text, phrase) {
		t.Errorf("the command prints\n%s", text)
	}
}

func listWorkerCounts(job api.Job) (all []int) {
	for _, s := range job.Stages {
		all = append(all, s.NumWorkers)
	}
	return all
}

// waitForLoadPoints waits until the autoscaler has seen more seconds of a job.
func waitForLoadPoints(t *testing.T, in *testcluster.Installation, jobID string, more int) {
	t.Helper()
	first := -1
	testcluster.WaitUntil(t, "more evaluations of "+jobID, func() error {
		history, err := in.Client.LoadHistory(t.Context(), jobID)
		if first < 0 {
			first = len(history)
		}
		return testcluster.Expect(len(history) >= first+more, "there have been %d (%v)", len(history)-first, err)
	})
}

// The timing of the decisions depends on the machine, so it is only logged. Package sim asserts it on a model.
func TestAutoscaler_FollowsAFivefoldStep(t *testing.T) {
	const up, down = 12_500, 32_000 // milliseconds after the submit
	for _, onNomad := range []bool{false, true} {
		t.Run(fmt.Sprint("Nomad ", onNomad), func(t *testing.T) {
			t.Parallel()
			var in *testcluster.Installation
			var cluster *testcluster.Cluster
			if onNomad {
				cluster = testcluster.StartCluster(t, testcluster.Options{})
				in = cluster.Installation
			} else {
				in = testcluster.StartDev(t).Installation
			}
			// At 100 events a second, the stages need 1.5, 4.3 and 2.4 workers.
			job := in.RunJob("builtin:synthetic", "--name", "Step", "--max", "12", "--cpu", "0.05", "--memory", "64", "-p",
				"waitMs=15,43,24", "-p", "rate=20", "-p", fmt.Sprintf("schedule=%dms:100,%dms:20", up, down))
			id, startTime := job.Metadata.JobID, job.Metadata.SubmittedAt
			in.WaitJob("Step", "grown and shrunk again", func(job api.Job) bool {
				isLarge := func(s api.JobStage) bool { return s.NumWorkers > 2 || job.Started(s.Stage) != s.NumWorkers }
				return time.Now().UnixMilli() > startTime+down && !slices.ContainsFunc(job.Stages, isLarge)
			})
			waitForLoadPoints(t, in, id, 2)
			t.Log("\n" + mustRun(t, in, "", "job", "explain", id).Stdout)

			all, history := listScalingChanges(t, in, id), mustRun(t, in, "", "job", "history", id).Stdout
			var decisionTimes []int64
			maxCounts := map[int]int{}
			for _, d := range all {
				maxCounts[d.Stage] = max(maxCounts[d.Stage], d.To)
				if d.Time > startTime+up && d.To > d.From {
					decisionTimes = slices.Compact(append(decisionTimes, d.Time))
				}
			}
			if len(decisionTimes) == 0 || maxCounts[1] < 2 || maxCounts[2] < 3 || maxCounts[3] < 2 {
				t.Fatalf("the stages grew to %v", maxCounts)
			}

			points, err := in.Client.LoadHistory(t.Context(), id)
			testcluster.Must(t, err)
			svg := filepath.Join(t.TempDir(), "run.svg")
			var predicted sim.Result
			testcluster.Must(
				t,
				json.Unmarshal([]byte(mustRun(t, in, history, "autoscale", "simulate", "--trace", "-", "--capacity",
					"66.7,23.3,41.7", "--workers", "1,1,1", "--max", "12", "--startup",
					fmt.Sprint(all[0].Inputs.StartupSeconds, "s"), "--svg", svg, "--json").Stdout), &predicted),
			)
			used := 3 * float64(predicted.Seconds)
			for _, d := range all {
				used += float64(d.To-d.From) * max(float64(predicted.Seconds)-float64(d.Time-points[0].Time)/1000, 0)
			}
			t.Logf("first decision after %d ms; %d in all; %.0f worker-seconds, and %.0f predicted",
				decisionTimes[0]-startTime-up, len(decisionTimes), used, predicted.WorkerSeconds)
			if chart, _ := os.ReadFile(svg); predicted.WorkerSeconds <= 3*float64(predicted.Seconds) ||
				!strings.Contains(string(chart), "Stage 3") {
				t.Errorf("the simulator predicted %.0f worker-seconds of %.0f, and drew %d bytes", predicted.WorkerSeconds,
					used, len(chart))
			}
			if onNomad {
				status, _, err := cluster.Nomad.API.Jobs().ScaleStatus("mantid-"+id, nil)
				if text, _ := json.Marshal(status); err != nil || !strings.Contains(string(text), "Mantid: "+all[0].Reason) {
					t.Errorf("Nomad's scaling events are %s (%v), and lack %q", text, err, all[0].Reason)
				}
			}
		})
	}
}

func TestAutoscaler_GrowsOnlyTheBottleneckStage(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	in.RunJob("builtin:synthetic", "--name", "Waits", "--max", "9", "-p", "rate=50", "-p", "waitMs=50")
	in.RunJob("builtin:synthetic", "--name", "Blocked", "--max", "9,1", "-p", "rate=200", "-p", "waitMs=10,50")
	in.RunJob("builtin:synthetic", "--name", "Hot", "--max", "30", "-p", "rate=1000", "-p", "waitMs=0,20", "-p",
		"skew=1.75")

	in.WaitJob("Waits", "grown", func(job api.Job) bool { return job.Started(1) >= 3 })
	if s := listScalingChanges(t, in, "Waits-1")[0].Inputs.Signals; s.CPUPct > 15 || s.CPUPct == 0 || s.MemoryPct == 0 ||
		s.Busy < 0.9 {
		t.Errorf("the stage that waits grew on the signals %+v", s)
	}
	waitForReason(t, in, "Blocked-1", "of the time for stage 2, so more workers here would not help")
	waitForReason(t, in, "Hot-1", `key "k0" has`)
	waitForLoadPoints(t, in, "Hot-1", 12)
	if all := listScalingChanges(t, in, "Blocked-1"); len(all) > 0 {
		t.Errorf("the blocked stage changed: %+v", all)
	}
	if job := in.WaitJob("Hot", "any count", func(api.Job) bool { return true }); listWorkerCounts(job)[0] != 1 ||
		listWorkerCounts(job)[1] > 9 {
		t.Errorf("with half the events on one key the counts are %v:\n%s", listWorkerCounts(job),
			mustRun(t, in, "", "job", "explain", "Hot-1").Stdout)
	}
}

// A job that reads publishers is dropped for only once megabytes wait, so it must see that queue before then.
func TestAutoscaler_SeesTheBacklogOfAChainedJob(t *testing.T) {
	in := testcluster.StartDev(t).Installation
	in.RunJob(testcluster.Build(t, "./internal/testing/testcluster/slowjob"), "--name", "Slow", "--max", "12")
	stream := startPublisher(t, publish.Config{Discovery: in.Client}).Stream("s")
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	testcluster.WaitUntil(t, "a change", func() error {
		for range 50 {
			<-ticker.C
			stream.PublishValue(struct{ N int }{1})
		}
		return testcluster.Expect(len(listScalingChanges(t, in, "Slow-1")) > 0, "there is none")
	})
	if d := listScalingChanges(t, in, "Slow-1")[0]; d.To < 3 || d.To > 6 || d.Inputs.Signals.Shed > 0 ||
		d.Inputs.Backlog == 0 {
		t.Errorf("a load for 3.5 workers gave %+v on %+v", d, d.Inputs)
	}
}

func TestAutoscaler_AppliesPoliciesAndPinsToARunningJob(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	job := in.RunJob("builtin:synthetic", "--name", "Job", "-p", "rate=50", "-p", "waitMs=50")
	const rules = `{"min": 1, "max": 4, "strategies": {"RPS": {"scaleDownBelowPct": 15, "scaleUpAbovePct": 18}, "ClutchRps": {"reason": "ClutchRps"}}}`
	if r := mustRun(t, in, rules, "job", "autoscale", "Job-1", "-f", "-",
		"--recommend-only"); !strings.Contains(r.Stdout, "recommending, 1 to 4") ||
		!strings.Contains(r.Stderr, "RPS would oscillate") ||
		!strings.Contains(r.Stderr, "ClutchRps is served by Auto") {
		t.Errorf("setting the policy gave %+v", r)
	}
	testcluster.WaitUntil(t, "a recommendation", func() error {
		all := listDecisions(t, in, "Job-1")
		return testcluster.Expect(len(all) > 0 && all[0].Outcome == api.OutcomeRecommended, "the decisions are %+v", all)
	})
	mustRun(t, in, "", "job", "scale", "Job-1", "2", "--pin", "--reason", "an incident")
	mustRun(t, in, `{"max": 4}`, "job", "autoscale", "Job-1", "-f", "-")
	waitForReason(t, in, "Job-1", "but the count is pinned")
	if all := listScalingChanges(t, in, "Job-1"); len(all) != 1 || !strings.Contains(all[0].Reason, "an incident") {
		t.Errorf("the changes are %+v", all)
	}
	if r := mustRun(t, in, "", "job", "scale", "Job-1", "1"); !strings.Contains(r.Stderr, "stays pinned") {
		t.Errorf("scaling a pinned stage gave %+v", r)
	}
	in.WaitJob("Job", "pinned at 1",
		func(job api.Job) bool { return job.Stages[0].Mode == api.ModePinned && job.Stages[0].NumWorkers == 1 })
	mustRun(t, in, "", "job", "unpin", "Job-1")
	in.WaitJob("Job", "grown", func(job api.Job) bool { return job.Started(1) >= 3 })
	mustRun(t, in, "", "job", "autoscale", "Job-1", "--off")
	in.Scale(job, 5)
	if r := mustRun(t, in, `{"min": 2}`, "job", "autoscale", "Job-1", "-f", "-"); !strings.Contains(r.Stderr,
		"it allows only 2") {
		t.Errorf("a policy with no max gave %+v", r)
	}
	if capped := in.RunJob("builtin:synthetic", "--name", "Capped", "--workers", "5", "--max", "2", "-p",
		"rate=1"); !hasMessage(
		capped,
		"its first count is 2 and not 5",
	) {
		t.Errorf("a count above the max gave %q", capped.Messages)
	}
	for policy, expected := range map[string]string{
		`{"max": 2000}`:                                            "max: is 2000; it must be from 1 to 1500",
		`{"max": 4, "strategies": {"CUP": {}}}`:                    `strategies.CUP.reason: "CUP" is not one of`,
		`{"max": 4, "strategies": {"p": {"reason": "Plugin"}}}`:    "start every master with --plugin-dir",
		`{"max": 4, "strategies": {"../p": {"reason": "Plugin"}}}`: "is not a name",
	} {
		if r := in.Run(policy, "job", "autoscale", "Job-1", "-f", "-"); r.Code == 0 || !strings.Contains(r.Stderr, expected) {
			t.Errorf("%s gave %+v", policy, r)
		}
	}
}

func TestAutoscaler_KeepsCountsWhenAPluginFails(t *testing.T) {
	t.Parallel()
	dir := testcluster.PluginDir(t, "faulty", "sound")
	testcluster.SetFault(t, dir, "faulty", "stall")
	dev := testcluster.StartDev(t, "--plugin-dir", dir)
	in := dev.Installation
	ask := func(jobID, plugin string, workers int) error {
		_, err := in.Client.SetScalingPolicy(
			t.Context(),
			jobID,
			1,
			&api.ScalingPolicy{Max: 4, Strategies: map[string]api.Strategy{
				plugin: {Reason: api.ReasonPlugin, Config: fmt.Appendf(nil, `{"workers": %d}`, workers)},
			}},
		)
		return err
	}
	victim, other := in.RunJob("builtin:synthetic", "--name", "Victim", "-p", "rate=1"), in.RunJob("builtin:synthetic",
		"--name", "Other", "-p", "rate=1")
	testcluster.Must(t, ask("Other-1", "sound", 1000))
	in.WaitStage(other, 1, 4)
	testcluster.SetFault(t, dir, "faulty", "")
	testcluster.WaitUntil(t, "the plugin that stalled to be restarted",
		func() error { return ask("Victim-1", "faulty", 2) })
	in.WaitStage(victim, 1, 2)
	if !strings.Contains(dev.Output(), "it stalled") {
		t.Errorf("the log does not tell of the stall:\n%s", dev.Output())
	}
	for i, c := range []struct{ fault, shown string }{{"crash", "it crashed"}, {"hang", "it did not answer"}, {"billion", "it asked for 1000000000 workers"}} {
		before := len(listScalingChanges(t, in, "Victim-1"))
		testcluster.SetFault(t, dir, "faulty", c.fault)
		in.WaitJob("Victim", "the fault "+c.fault,
			func(job api.Job) bool { return hasMessage(job, "strategy faulty failed", c.shown) })
		testcluster.Must(t, ask("Other-1", "sound", i+1))
		if in.WaitStage(other, 1, i+1); len(listScalingChanges(t, in, "Victim-1")) != before {
			t.Errorf("the fault %s changed the count", c.fault)
		}
		testcluster.SetFault(t, dir, "faulty", "")
		in.WaitJob("Victim", "no fault", func(job api.Job) bool { return len(job.Messages) == 0 })
	}
	waitForReason(t, in, "Victim-1", "The count holds: strategy faulty failed")

	// One plugin serves, and another has yet to reach the code that watches its master.
	running := func() (names []string) {
		for _, pid := range dev.PIDs() {
			if command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); strings.HasPrefix(string(command), dir) {
				names = append(names, filepath.Base(strings.TrimRight(string(command), "\x00")))
			}
		}
		return names
	}
	testcluster.SetFault(t, dir, "late", "stall")
	testcluster.Must(t, os.Symlink(filepath.Join(dir, "sound"), filepath.Join(dir, "late")))
	asked := make(chan error)
	go func() { asked <- ask("Other-1", "late", 1) }()
	testcluster.WaitUntil(t, "the late plugin", func() error {
		return testcluster.Expect(slices.Contains(running(), "late"), "these run: %v", running())
	})
	dev.Kill()
	testcluster.WaitUntil(t, "the plugins to end",
		func() error { return testcluster.Expect(len(running()) == 0, "these run: %v", running()) })
	if <-asked == nil {
		t.Error("a policy was taken that its plugin had not checked")
	}
}

func TestAutoscaler_ResumesAfterNomadAndLeaderOutages(t *testing.T) {
	c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
	in := c.Installation
	in.RunJob("builtin:synthetic", "--name", "Job", "--cpu", "0.05", "-p", "rate=50", "-p", "waitMs=50")
	c.Nomad.Kill()
	in.WaitJob("Job", "word of the outage",
		func(job api.Job) bool { return hasMessage(job, "the scheduler cannot be reached") })
	mustRun(t, in, "", "job", "autoscale", "Job-1", "--max", "6", "--cooldown", "1h")
	waitForReason(t, in, "Job-1", "but the scheduler cannot be reached")
	c.Nomad.Restart()
	in.WaitJob("Job", "grown",
		func(job api.Job) bool { return job.Started(1) >= 3 && job.Started(1) == job.Stages[0].NumWorkers })

	c.Leader().Kill()
	mustRun(t, in,
		`{"max": 6, "coolDownSecs": 3600, "strategies": {"CPU": {"scaleUpAbovePct": 0.001, "rollingCount": {"count": 1, "of": 1000}}}}`,
		"job", "autoscale", "Job-1", "-f", "-")
	waitForReason(t, in, "Job-1", "but the cooldown has 59m")
	if len(listScalingChanges(t, in, "Job-1")) == 0 {
		t.Error("the new leader lacks the changes")
	}
}
