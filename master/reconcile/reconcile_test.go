package reconcile

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/raftstore"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// TestPlan_MatchesTranscripts runs each file in testdata. A line is a comment, a step of
// [fixture.step], or, indented, an action that the "plan" above it gave.
func TestPlan_MatchesTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there is no transcript")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			expected, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			w := fixture{
				t: t, stage: 1, Desired: raftstore.NewState(), Observed: map[string]scheduler.ObservedJob{},
				Adopted: map[string]bool{}, Now: time.Unix(1e9, 0).UTC(), crashLoops: CrashLoops{},
			}
			for line := range strings.Lines(string(expected)) {
				if strings.HasPrefix(line, " ") {
					continue
				}
				w.out.WriteString(line)
				if words := strings.Fields(line); len(words) > 0 && words[0] != "#" {
					w.step(words)
				}
			}
			if got := w.out.String(); *update {
				w.must(os.WriteFile(path, []byte(got), 0o600))
			} else if got != string(expected) {
				t.Errorf("the transcript is now:\n%s", got)
			}
		})
	}
}

// fixture is the real state, and a scheduler that does as it is told.
type fixture struct {
	Desired         *raftstore.State
	Observed        map[string]scheduler.ObservedJob
	Adopted         map[string]bool
	Now             time.Time
	health          JobHealth
	crashLoops      CrashLoops
	isSinkThrottled bool
	next            time.Time
	t               *testing.T
	stage           int
	out             strings.Builder
}

func (w *fixture) must(err error) {
	if err != nil {
		w.t.Fatalf("%v, after:\n%s", err, &w.out)
	}
}

func (w *fixture) apply(cmd raftstore.Command) {
	cmd.At = w.Now.UnixMilli()
	_, err := w.Desired.Apply(w.Desired.Index+1, cmd)
	w.must(err)
}

func (w *fixture) step(words []string) {
	number := func(i int) int {
		n, err := strconv.Atoi(words[i])
		w.must(err)
		return n
	}
	switch words[0] {
	case "cluster": // NAME WORKERS SLA-MIN SLA-MAX
		stages := map[int]api.Stage{}
		for n := range w.stage {
			stages[n+1] = api.Stage{NumberOfInstances: number(2), Scalable: true}
		}
		w.apply(raftstore.Command{CreateCluster: &raftstore.Define{JobDefinition: api.JobDefinition{
			Name: words[1], Artifact: api.PublishSourceArtifact, SLAMin: number(3), SLAMax: number(4),
			SchedulingInfo: api.SchedulingInfo{Stages: stages},
		}}})
	case "submit": // CLUSTER
		w.apply(raftstore.Command{Submit: &raftstore.Submit{Request: api.SubmitRequest{Name: words[1]}, UID: "ours"}})
	case "stage": // NUMBER: the stage of the steps that follow, and the number that a cluster has
		w.stage = number(1)
	case "scale": // JOB WORKERS
		w.apply(raftstore.Command{Scale: &api.ScaleRequest{JobID: words[1], Stage: w.stage, Workers: number(2)}})
	case "resubmit": // JOB WORKER-NUMBER
		w.apply(raftstore.Command{Resubmit: &api.ResubmitRequest{JobID: words[1], Number: number(2)}})
	case "drained": // JOB ALLOCATION
		for _, worker := range w.Desired.Jobs[words[1]].Workers {
			if worker.AllocID == words[2] {
				worker.Phase = api.PhaseDrained
				w.apply(raftstore.Command{Register: &worker.Registration})
			}
		}
	case "kill": // JOB
		w.apply(raftstore.Command{EndJob: &raftstore.EndJob{JobID: words[1], State: api.JobCompleted}})
	case "fail": // JOB
		w.apply(raftstore.Command{EndJob: &raftstore.EndJob{JobID: words[1], State: api.JobFailed}})
	case "version": // CLUSTER VERSION
		w.apply(raftstore.Command{
			UpdateArtifact: &raftstore.UpdateArtifact{Name: words[1], Artifact: api.PublishSourceArtifact, Version: words[2]},
		})
	case "define": // CLUSTER WORKERS SLA-MIN RATE [POLICY-MAX]: a PUT that keeps the cron
		stage := api.Stage{NumberOfInstances: number(2), Scalable: true}
		if len(words) > 5 {
			stage.ScalingPolicy = &api.ScalingPolicy{Min: 1, Max: number(5), Enabled: new(true)}
		}
		d := api.JobDefinition{
			Name: words[1], Artifact: api.PublishSourceArtifact, SLAMin: number(3), SLAMax: number(3),
			Version:        "rate" + words[4],
			Parameters:     []api.Pair{{Name: "rate", Value: words[4]}},
			SchedulingInfo: api.SchedulingInfo{Stages: map[int]api.Stage{1: stage}},
		}
		if sla := w.Desired.Clusters[d.Name].SLA; sla.CronSpec != nil {
			d.CronSpec, d.CronPolicy = *sla.CronSpec, *sla.CronPolicy
		}
		w.apply(raftstore.Command{UpdateCluster: &raftstore.Define{JobDefinition: d}})
	case "submit-with": // CLUSTER RATE [transient]
		req := api.SubmitRequest{Name: words[1], Parameters: []api.Pair{{Name: "rate", Value: words[2]}}}
		if len(words) > 3 {
			req.SLA.DurationType = api.Transient
		}
		w.apply(raftstore.Command{Submit: &raftstore.Submit{Request: req, SHA256: "sum", UID: "ours"}})
	case "quick-update": // CLUSTER VERSION
		req, err := w.Desired.BuildQuickSubmit(words[1], api.MQLArtifact)
		w.must(err)
		w.apply(raftstore.Command{UpdateArtifact: &raftstore.UpdateArtifact{
			Name: words[1], Artifact: api.MQLArtifact, Version: words[2], Provisional: true,
			Submit: &raftstore.Submit{Request: req, SHA256: "sum", UID: "ours"},
		}})
	case "rollback": // CLUSTER VERSION
		c := w.Desired.Clusters[words[1]]
		definition := c.Definition(c.Versions[c.VersionIndex(words[2])])
		definition.JobDefinition.Rollback = true
		w.apply(raftstore.Command{UpdateCluster: &raftstore.Define{ClusterDefinition: definition}})
	case "sla": // CLUSTER MIN MAX
		w.apply(raftstore.Command{SetSLA: &api.SLARequest{Name: words[1], Min: number(2), Max: number(3)}})
	case "pin": // JOB WORKERS: with a policy of 2 to 9
		policy := &api.ScalingPolicy{Min: 2, Max: 9}
		w.apply(raftstore.Command{SetPolicy: &raftstore.SetPolicy{JobID: words[1], Stage: w.stage, Policy: policy}})
		w.apply(raftstore.Command{Scale: &api.ScaleRequest{JobID: words[1], Stage: w.stage, Workers: number(2), Pin: true}})
	case "start": // JOB: all the workers of its only stage register
		for index := range w.Desired.Jobs[words[1]].Counts[1] {
			id := fmt.Sprint(words[1], "/", index)
			w.apply(raftstore.Command{Register: &workerapi.Registration{
				JobID: words[1], Stage: 1, Index: index, AllocID: id, BootID: id, Phase: api.PhaseStarted,
			}})
		}
	case "plan-cluster": // CLUSTER
		for _, action := range PlanCluster(w.Desired, w.Desired.Clusters[words[1]], 24*time.Hour, &Clock{Now: w.Now}) {
			fmt.Fprintf(&w.out, "  %s\n", w.execute(action))
		}
	case "raise-format":
		w.apply(raftstore.Command{RaiseFormat: raftstore.LatestFormat})
	case "settings": // JOB
		j := w.Desired.Jobs[words[1]]
		fmt.Fprintf(&w.out, "  %s, version %s, rate %s, %d %s, %s\n", j.Request.SLA.DurationType, j.Request.Version,
			api.Value(j.Request.Parameters, "rate"), j.Counts[1], j.Mode(1), j.Stage(1).ScalingPolicy.Describe())
	case "show": // JOB
		j := w.Desired.Jobs[words[1]]
		fmt.Fprintf(&w.out, "  version %s, rate %s, counts %v, %s, limit %d s\n",
			j.Request.Version, api.Value(j.Request.Parameters, "rate"), j.Counts, j.Request.SLA.DurationType,
			j.Request.SLA.RuntimeLimitSecs)
	case "worker": // JOB ALLOCATION INDEX: it runs and registers
		w.Observed[words[1]].Allocations[words[2]] = scheduler.AllocationRunning
		w.apply(raftstore.Command{Register: &workerapi.Registration{
			JobID: words[1], Stage: w.stage, AllocID: words[2], Index: number(3), BootID: fmt.Sprint(w.Desired.Index),
			Phase: api.PhaseStarted,
		}})
	case "allocation": // JOB ALLOCATION STATE
		w.Observed[words[1]].Allocations[words[2]] = scheduler.AllocationState(words[3])
	case "foreign-job": // JOB: the scheduler runs it for an earlier state
		w.Observed[words[1]] = scheduler.ObservedJob{UID: "theirs", Revision: 1}
	case "operator-stops": // JOB
		w.updateObserved(words[1], func(j *scheduler.ObservedJob) { j.Stopped = true })
	case "operator-purges": // JOB
		delete(w.Observed, words[1])
	case "election":
		clear(w.Adopted)
	case "wait": // SECONDS
		w.Now = w.Now.Add(time.Duration(number(1)) * time.Second)
	case "cron": // CLUSTER POLICY SPEC...
		w.apply(raftstore.Command{
			SetSLA: &api.SLARequest{
				Name: words[1], CronPolicy: api.CronPolicy(words[2]), CronSpec: strings.Join(words[3:], " "),
			},
		})
	case "disable", "enable": // CLUSTER
		w.apply(raftstore.Command{EditCluster: &raftstore.EditCluster{Name: words[1], Disabled: new(words[0] == "disable")}})
	case "delete": // CLUSTER
		w.apply(raftstore.Command{DeleteCluster: &words[1]})
	case "rule": // CLUSTER SIZE [DURATION CRON...]
		rule := api.ScalerRule{
			Cluster: words[1], Trigger: api.Trigger{Type: api.TriggerPerpetual},
			Config: api.ScalerConfig{Stages: map[int]api.RuleStage{1: {DesireSize: new(number(2))}}},
		}
		if len(words) > 3 {
			rule.Trigger = api.Trigger{Type: api.TriggerSchedule, Duration: words[3], Cron: strings.Join(words[4:], " ")}
		}
		w.apply(raftstore.Command{AddRule: &rule})
	case "delete-rule": // CLUSTER ID
		w.apply(raftstore.Command{DeleteRule: &raftstore.DeleteRule{Cluster: words[1], RuleID: words[2]}})
	case "transient": // CLUSTER TIMEOUT LEAST MOST, in seconds
		w.apply(raftstore.Command{Submit: &raftstore.Submit{UID: "ours", Request: api.SubmitRequest{
			Name: words[1], SubscriptionTimeoutSecs: int64(number(2)),
			SLA: api.JobSLA{DurationType: api.Transient, MinRuntimeSecs: int64(number(3)), RuntimeLimitSecs: int64(number(4))},
		}}})
	case "unread": // SECONDS
		w.health = JobHealth{UnreadSeconds: int64(number(1))}
	case "throttled", "delivered": // the state of the sinks of ended jobs
		w.isSinkThrottled = words[0] == "throttled"
	case "unresponsive": // WORKER-NUMBER
		w.health = JobHealth{Unresponsive: []int{number(1)}}
	case "crashes": // COUNT SECONDS-THAT-EACH-RAN
		for range number(1) {
			w.Now = w.Now.Add(time.Duration(number(2)) * time.Second)
			crash := scheduler.Crash{
				Stage: 1, At: w.Now, Uptime: time.Duration(number(2)) * time.Second, Reason: "exit status 2",
			}
			w.crashLoops.Record([]scheduler.Crash{crash, crash})
		}
	case "next-deadline": // when the last plan asked to be made again
		fmt.Fprintf(&w.out, "  in %v\n", w.next.Sub(w.Now))
	case "plan":
		w.runPlan()
	default:
		w.t.Fatalf("unknown step %q", words[0])
	}
}

func (w *fixture) runPlan() {
	clock := Clock{Now: w.Now}
	do := func(actions []Action) {
		for _, action := range actions {
			fmt.Fprintf(&w.out, "  %s\n", w.execute(action))
		}
	}
	ids := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(w.Desired.Jobs)),
		maps.Keys(w.Desired.Removed))))
	for _, name := range slices.Sorted(maps.Keys(w.Desired.Clusters)) {
		do(PlanCluster(w.Desired, w.Desired.Clusters[name], 24*time.Hour, &clock))
	}
	for _, id := range ids {
		in := Job{
			ID: id, Desired: w.Desired.Jobs[id], RemovedUID: w.Desired.Removed[id], Adopted: w.Adopted[id], Health: w.health,
			CrashLoop: w.crashLoops.Record(nil), IsSinkThrottled: w.isSinkThrottled,
		}
		in.Observed, in.Exists = w.Observed[id]
		if in.Desired != nil {
			in.Cluster = w.Desired.Clusters[in.Desired.Cluster]
		}
		do(in.Plan(&clock))
	}
	w.next = clock.Next
}

func (w *fixture) updateObserved(id string, change func(*scheduler.ObservedJob)) {
	job := w.Observed[id]
	change(&job)
	job.Revision++
	w.Observed[id] = job
}

func (w *fixture) execute(action Action) string {
	switch a := action.(type) {
	case Launch:
		w.Adopted[a.Spec.ID] = true
		w.updateObserved(a.Spec.ID, func(j *scheduler.ObservedJob) {
			j.UID, j.Stopped, j.Counts, j.Allocations = a.Spec.UID, false, map[int]int{}, map[string]scheduler.AllocationState{}
			for n, stage := range a.Spec.Stages {
				j.Counts[n] = stage.Count
			}
		})
		return fmt.Sprintf("launch %s with %d at revision %d", a.Spec.ID, a.Spec.Stages[1].Count, a.Revision)
	case Adopt:
		w.Adopted[a.JobID] = true
		return "adopt " + a.JobID
	case Scale:
		w.updateObserved(a.JobID, func(j *scheduler.ObservedJob) { j.Counts[a.Stage] = a.Count })
		return fmt.Sprintf("scale stage %d of %s to %d at revision %d", a.Stage, a.JobID, a.Count, a.Revision)
	case Replace:
		w.Observed[a.JobID].Allocations[a.AllocID] = scheduler.AllocationStopping
		return fmt.Sprintf("replace %s of %s", a.AllocID, a.JobID)
	case Stop:
		w.updateObserved(a.JobID, func(j *scheduler.ObservedJob) { j.Stopped = true })
		return "stop " + a.JobID
	case Purge:
		delete(w.Observed, a.JobID)
		return "purge " + a.JobID
	case Fail:
		clear(w.crashLoops)
		return w.execute(newEndJob(a.JobID, api.JobFailed, a.Reason))
	case Submit:
		w.apply(raftstore.Command{
			Submit: &raftstore.Submit{
				Request:        a.Request,
				SHA256:         "sum",
				UID:            "ours",
				Refill:         a.FiredAt == 0,
				TemplateNumber: a.TemplateNumber,
				FiredAt:        a.FiredAt,
			},
		})
		if c := w.Desired.Clusters[a.Request.Name]; a.FiredAt != 0 {
			return fmt.Sprintf("fire for %s, which then has %v",
				time.UnixMilli(a.FiredAt).UTC().Format(time.TimeOnly), c.LiveJobs)
		} else if v := a.Request.Version; v != "" && v != c.LatestVersion {
			return "refill " + c.Name + " with an older version"
		}
		return "refill " + a.Request.Name
	case Write:
		switch w.apply(raftstore.Command(a)); {
		case a.EndJob != nil:
			return fmt.Sprintf("end %s as %s: %s", a.EndJob.JobID, a.EndJob.State, a.EndJob.Reason)
		case a.RemoveWorkers != nil:
			return fmt.Sprintf("archive workers %v of %s",
				slices.Concat(a.RemoveWorkers.Numbers, a.RemoveWorkers.Unresponsive), a.RemoveWorkers.JobID)
		case a.ApplyRule != nil:
			return fmt.Sprintf("put %s under rule %q, with %v",
				a.ApplyRule.JobID, a.ApplyRule.RuleID, w.Desired.Jobs[a.ApplyRule.JobID].Counts)
		case a.RemoveJobs != nil:
			return fmt.Sprint("remove ", a.RemoveJobs.JobIDs)
		case a.Purged != nil:
			return "confirm the purge of " + *a.Purged
		}
	}
	return fmt.Sprintf("unknown action %T", action)
}
