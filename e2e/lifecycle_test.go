//go:build integration

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/prometheus/procfs"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
)

// defineSmallCluster has one stage of small workers, and no SLA.
func defineSmallCluster(t *testing.T, name, artifact string, workers int, edit func(*api.Stage)) api.ClusterDefinition {
	def := testcluster.SourceDefinition(t, name, workers, func(s *api.Stage) {
		if s.Machine = (api.Machine{CPUCores: 0.05, MemoryMB: 64}); edit != nil {
			edit(s)
		}
	})
	def.JobDefinition.Artifact, def.JobDefinition.SLAMin, def.JobDefinition.SLAMax = artifact, 0, 0
	return def
}

func createCluster(t *testing.T, in *testcluster.Installation, def api.ClusterDefinition) {
	t.Helper()
	_, err := in.Client.CreateCluster(t.Context(), def)
	testcluster.Must(t, err)
}

func submitJob(t *testing.T, in *testcluster.Installation, req api.SubmitRequest) api.Job {
	t.Helper()
	job, err := in.Client.Submit(t.Context(), req)
	testcluster.Must(t, err)
	return job
}

// waitForJobEnd waits for a job to end in a state, with all of some phrases in its messages.
func waitForJobEnd(
	t *testing.T,
	in *testcluster.Installation,
	id string,
	state api.JobState,
	phrases ...string,
) (job api.Job) {
	t.Helper()
	testcluster.WaitUntil(t, id+" to end", func() (err error) {
		job, err = in.Client.Job(t.Context(), id)
		return cmp.Or(err, testcluster.Expect(!job.Metadata.State.Live(), "its messages are %q", job.Messages))
	})
	text := strings.Join(job.Messages, "\n")
	if job.Metadata.State != state ||
		slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(text, p) }) {
		t.Errorf("%s is %s with %q, expected %s with %q", id, job.Metadata.State, text, state, phrases)
	}
	return job
}

func uploadFile(t *testing.T, in *testcluster.Installation, path string) api.ArtifactRef {
	t.Helper()
	content := string(testcluster.Read(t, path))
	pin, err := in.Client.Upload(t.Context(), strings.NewReader(content), int64(len(content)))
	testcluster.Must(t, err)
	return pin
}

func TestLifecycle_HandlesFailuresAndRetention(t *testing.T) {
	t.Parallel()
	for _, onNomad := range []bool{false, true} {
		t.Run(fmt.Sprint("Nomad ", onNomad), func(t *testing.T) {
			var in *testcluster.Installation
			var cluster *testcluster.Cluster
			flags := []string{"--heartbeat-timeout", "3s", "--retention", "8s"}
			if onNomad {
				cluster = testcluster.StartCluster(t, testcluster.Options{ServerArgs: flags})
				in = cluster.Installation
			} else {
				in = testcluster.StartDev(t, flags...).Installation
			}
			def := defineSmallCluster(t, "Job", api.SyntheticArtifact, 2, nil)
			def.JobDefinition.SLAMax = 1
			createCluster(t, in, def)
			submitJob(t, in, api.SubmitRequest{Name: "Job"})
			old := in.WaitWorkers("Job", 2)

			t.Log("a version that cannot start leaves the old one running, and says why")
			crasher := uploadFile(t, in, testcluster.Build(t, "./internal/testing/testcluster/crasher"))
			update := api.UpdateArtifactRequest{Name: "Job", URL: crasher.Location(), Version: "broken"}
			testcluster.Must(t, in.Client.UpdateArtifact(t.Context(), update))

			t.Log("meanwhile, a worker that is alive but silent is replaced")
			pid := in.WorkerPID(old.Workers[1])
			testcluster.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
			testcluster.WaitUntil(t, "the worker to be given up", func() error {
				archived, err := in.Client.ArchivedWorkers(t.Context(), "Job-1")
				return testcluster.Expect(len(archived) == 1 && archived[0].Reason == api.EndLost && archived[0].Index == 1,
					"%+v, %v", archived, err)
			})
			_ = syscall.Kill(pid, syscall.SIGCONT) // to spare the wait for its kill

			waitForJobEnd(t, in, "Job-2", api.JobFailed, "3", "log: the configuration is missing")
			// The worker may crash once more before the leader has acted on the tenth time.
			if failed, err := in.Client.Job(t.Context(), "Job-2"); err != nil ||
				!regexp.MustCompile(`crashed 1[01] times in a row`).MatchString(strings.Join(failed.Messages, "\n")) {
				t.Errorf("it failed with %q, %v", failed.Messages, err)
			}
			var log strings.Builder
			if err := in.Client.Logs(t.Context(), api.LogRequest{JobID: "Job-2", Stage: 1, Stdout: true}, &log); err != nil ||
				!strings.HasSuffix(log.String(), "starting\n") {
				t.Errorf("its output is %q, %v", log.String(), err)
			}
			if now := in.WaitStage(old, 1, 2); now.Workers[0].Number != old.Workers[0].Number ||
				now.Workers[1].ResubmitOf != old.Workers[1].Number {
				t.Errorf("the old job's workers are now %+v", now.Workers)
			}

			t.Log("the failed update's version was withdrawn, so its name is free")
			uploadFile(t, in, testcluster.Build(t, "./internal/testing/testcluster/crasher")) // retention may have removed it
			update.SkipSubmit = true
			testcluster.Must(t, in.Client.UpdateArtifact(t.Context(), update))

			t.Log("a jar is stored, and its job fails")
			jar := uploadFile(t, in, testcluster.Zip(t, testcluster.Entry{Name: "io/mantisrx/Job.class"}))
			id := submitJob(t, in,
				api.SubmitRequest{Name: "Job", Artifact: jar.Location(), SchedulingInfo: &def.JobDefinition.SchedulingInfo}).Metadata.JobID
			waitForJobEnd(t, in, id, api.JobFailed, "jobs are Go binaries")

			t.Log("ended jobs go, and then what only they used")
			unused := uploadFile(t, in, testcluster.Probe(t))
			testcluster.WaitUntil(t, "retention", func() error {
				jobs, err := in.Client.Jobs(t.Context(), api.JobFilter{Cluster: "Job", IncludeEnded: true})
				resp, httpErr := http.Get(masterURL(in) + "/api/v1/artifacts")
				testcluster.Must(t, cmp.Or(err, httpErr))
				defer resp.Body.Close()
				held, _ := io.ReadAll(resp.Body)
				if !strings.Contains(string(held), crasher.SHA256) {
					t.Fatal("the artifact of the cluster's version was removed")
				}
				if onNomad {
					if stubs, _, _ := cluster.Nomad.API.Jobs().List(nil); len(stubs) != 1 {
						return fmt.Errorf("Nomad has %d jobs", len(stubs)) //nolint:staticcheck // a name
					}
				}
				return testcluster.Expect(len(jobs) == 1 && !strings.Contains(string(held), unused.SHA256),
					"%d jobs, and the artifacts %s", len(jobs), held)
			})
		})
	}
}

func TestLifecycle_AppliesSchedulesLimitsAndTransience(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	for _, name := range []string{"Cron", "Limit", "Ruled", "Brief"} {
		def := defineSmallCluster(t, name, api.SyntheticArtifact, 1, nil)
		if def.JobDefinition.Parameters = []api.Pair{{Name: "rate", Value: "20"}}; name == "Cron" {
			def.JobDefinition.CronSpec = "0/2 * * * * ?"
		}
		createCluster(t, in, def)
	}
	submitJob(t, in, api.SubmitRequest{Name: "Limit", SLA: api.JobSLA{RuntimeLimitSecs: 2}})
	ruled := submitJob(t, in, api.SubmitRequest{Name: "Ruled"})

	//nolint:bodyclose // the socket owns it
	socket, _, err := websocket.Dial(t.Context(), masterURL(in)+"/api/v1/jobsubmitandconnect", nil)
	testcluster.Must(t, err)
	defer socket.CloseNow() //nolint:errcheck // it is closed below
	testcluster.Must(
		t,
		socket.Write(t.Context(), websocket.MessageText,
			[]byte(`{"name": "Brief", "subscriptionTimeoutSecs": 2, "jobSla": {"durationType": "Transient"}}`)),
	)
	for range 100 { // which takes longer than the timeout
		if _, frame, err := socket.Read(testplane.Context(t)); err != nil || !strings.HasPrefix(string(frame), `{"key":"k`) {
			t.Fatalf("the transient job gave %q, %v", frame, err)
		}
	}
	testcluster.Must(t, socket.Close(websocket.StatusNormalClosure, ""))

	size := func(n int) api.ScalerConfig {
		return api.ScalerConfig{Stages: map[int]api.RuleStage{1: {DesireSize: &n}}}
	}
	for _, rule := range []api.ScalerRule{
		{Cluster: "Ruled", Config: size(2), Trigger: api.Trigger{Type: api.TriggerPerpetual}},
		{Cluster: "Ruled", Config: size(3), Trigger: api.Trigger{Type: api.TriggerSchedule, Cron: "0/4 * * * * ?", Duration: "PT2S"}},
	} {
		_, err := in.Client.AddScalerRule(t.Context(), rule)
		testcluster.Must(t, err)
	}
	in.WaitStage(ruled, 1, 3)
	in.WaitStage(ruled, 1, 2)

	waitForJobEnd(t, in, "Brief-1", api.JobCompleted, "nobody has read its output for 2 s")
	waitForJobEnd(t, in, "Cron-2", api.JobCompleted, "retired by newer jobs")
	if job := waitForJobEnd(t, in, "Limit-1", api.JobCompleted,
		"runtime limit of 2 s"); job.TerminatedAt-job.Metadata.StartedAt < 2000 {
		t.Errorf("the job ran for %d ms", job.TerminatedAt-job.Metadata.StartedAt)
	}
}

func TestStreamByName_FollowsAQuickUpdate(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	job := in.RunJob("builtin:synthetic", "--name", "Feed", "-p", "rate=100")
	in.Scale(job, 3)
	stream := testplane.Open(t, masterURL(in)+"/jobconnectbyname/Feed")
	stream.ReadUntil(func(payloads []string) bool { return len(payloads) > 0 })
	testcluster.Must(t,
		in.Client.UpdateArtifact(t.Context(), api.UpdateArtifactRequest{Name: "Feed", URL: api.SyntheticArtifact}))
	for line := ""; !strings.Contains(line, "now reading Feed-2"); {
		var ok bool
		if line, ok = stream.Line(); !ok {
			t.Fatal("the stream ended")
		}
	}
	ended := waitForJobEnd(t, in, "Feed-1", api.JobCompleted, "retired")
	if next := in.WaitWorkers("Feed", 3); next.Metadata.StartedAt > ended.TerminatedAt {
		t.Errorf("the old job ended at %d, before the new one's launch at %d", ended.TerminatedAt, next.Metadata.StartedAt)
	}
	now := time.Now().UnixMilli()
	stream.ReadUntil(func(payloads []string) bool {
		_, ts, _ := strings.Cut(append([]string{""}, payloads...)[len(payloads)], `"ts":`)
		return ts > fmt.Sprint(now)
	})
}

func TestNomad_EnforcesConstraints(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	c.AddNode(t, "-dc", "east", "-meta", "rack=r1")
	c.AddNode(t, "-dc", "east", "-node-pool", "big")
	in := c.Installation
	// spread returns the number of workers on each node that has any.
	spread := func(job api.Job) (counts []int) {
		byNode := map[string]int{}
		for _, alloc := range c.Nomad.Allocations("mantid-" + job.Metadata.JobID) {
			byNode[alloc.NodeID]++
		}
		for _, n := range byNode {
			counts = append(counts, n)
		}
		slices.Sort(counts)
		return counts
	}
	run := func(name string, workers int, edit func(*api.Stage), place func(*api.SchedulingInfo), started int, why string) api.Job {
		t.Helper()
		def := defineSmallCluster(t, name, api.PublishSourceArtifact, workers, edit)
		if place != nil {
			place(&def.JobDefinition.SchedulingInfo)
		}
		plan, err := in.Client.Plan(t.Context(), def)
		if problem := plan.Problems[1]; err != nil || !strings.Contains(problem, why) || why == "" && problem != "" {
			t.Errorf("the plan for %s is %v, %v; expected %q", name, plan, err, why)
		}
		createCluster(t, in, def)
		submitJob(t, in, api.SubmitRequest{Name: name})
		return in.WaitJob(name, fmt.Sprint(started, " workers and ", why), func(job api.Job) bool {
			return job.Started(1) == started && (why == "" || hasMessage(job, why)) &&
				len(c.Nomad.Allocations("mantid-"+job.Metadata.JobID)) == started
		})
	}
	hard := func(name string) func(*api.Stage) { return func(s *api.Stage) { s.HardConstraints = []string{name} } }

	run("Rack", 1, func(s *api.Stage) { s.Constraints = []api.Constraint{{Attribute: "${meta.rack}", Value: "r1"}} }, nil,
		1, "")
	alone := run("Alone", 2, hard(api.ExclusiveHost), nil, 1, "bandwidth exceeded")
	run("Beside", 1, nil, func(s *api.SchedulingInfo) { s.Datacenters = []string{"dc*"} }, 0, "bandwidth exceeded")
	testcluster.Must(t, in.Client.Kill(t.Context(), alone.Metadata.JobID, "test", "done"))
	in.WaitWorkers("Beside", 1)

	run("Unique", 3, hard(api.UniqueHost), nil, 2, "distinct_hosts")
	run("Pool", 2, hard(api.UniqueHost), func(s *api.SchedulingInfo) { s.NodePool = "big" }, 1, "distinct_hosts")
	misspelt := defineSmallCluster(t, "Misspelt", api.PublishSourceArtifact, 1, nil)
	misspelt.JobDefinition.SchedulingInfo.NodePool = "bgi"
	if plan, err := in.Client.Plan(t.Context(), misspelt); err != nil ||
		!strings.Contains(plan.Problems[1], `no node pool "bgi"`) {
		t.Errorf("the plan for a pool that does not exist is %v, %v", plan, err)
	}
	createCluster(t, in, misspelt)
	submitJob(t, in, api.SubmitRequest{Name: "Misspelt"})
	refused := in.WaitJob("Misspelt", "Nomad's refusal", func(job api.Job) bool { return hasMessage(job, "bgi") })
	testcluster.Must(t, in.Client.Kill(t.Context(), refused.Metadata.JobID, "test", "done"))
	testcluster.WaitUntil(t, "the refused job's credential to go", func() error {
		variable, _, err := c.Nomad.API.Variables().Peek("nomad/jobs/mantid-"+refused.Metadata.JobID, nil)
		return testcluster.Expect(err == nil && variable == nil, "there is %v, %v", variable, err)
	})
	run("Family", 1, hard("M5Cluster"), nil, 0, "instance-type")
	zones := run("Zones", 2, hard(api.ZoneBalance), nil, 2, "")
	testcluster.Must(t, in.Client.Scale(t.Context(), api.ScaleRequest{JobID: "Zones-1", Stage: 1, Workers: 4}))
	grown := in.WaitWorkers("Zones", 4)
	testcluster.WaitUntil(t, "balanced zones", func() error {
		return testcluster.Expect(fmt.Sprint(spread(grown)) == "[2 2]", "they have %v", spread(grown))
	})
	expectSameProcesses(t, "after growing,", listWorkerProcesses(in, grown)[:2], listWorkerProcesses(in, zones))
}

func TestMaster_HoldsFewConnections(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	createCluster(
		t,
		c.Installation,
		defineSmallCluster(t, "Job", api.PublishSourceArtifact, 1,
			func(s *api.Stage) { s.HardConstraints = []string{"M3Cluster"} }),
	)
	master, err := procfs.NewProc(c.Masters[0].PID())
	testcluster.Must(t, err)
	system, err := procfs.NewDefaultFS()
	testcluster.Must(t, err)
	maximum := 0
	for range 100 {
		submitJob(t, c.Installation, api.SubmitRequest{Name: "Job"})
	}
	testcluster.WaitUntil(t, "all jobs to be in Nomad", func() error {
		files, _ := master.FileDescriptorTargets()
		sockets, _ := system.NetTCP() //nolint:staticcheck // its successor is a netlink library, too much for one test
		open := 0
		for _, s := range sockets {
			port := fmt.Sprint(":", s.RemPort)
			if (strings.HasSuffix(c.Nomad.Addr, port) || strings.HasSuffix(c.Consul.Addr, port)) &&
				slices.Contains(files, fmt.Sprintf("socket:[%d]", s.Inode)) {
				open++
			}
		}
		maximum = max(maximum, open)
		jobs, err := c.Client.Jobs(t.Context(), api.JobFilter{})
		return cmp.Or(
			err,
			testcluster.Expect(!slices.ContainsFunc(jobs, func(j api.Job) bool { return !hasMessage(j, "cannot place") }),
				"some are not"),
		)
	})
	if t.Logf("at most %d connections for 100 jobs", maximum); maximum == 0 || maximum > 6 {
		t.Errorf("the master held %d connections to Nomad and Consul", maximum)
	}
}
