//go:build integration

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// expectStatusText waits until a job's status, with its spacing evened out, has every part.
func expectStatusText(t *testing.T, in *testcluster.Installation, job api.Job, parts ...string) {
	t.Helper()
	testcluster.WaitUntil(t, fmt.Sprintf("the status to say %q", parts), func() error {
		text := strings.Join(strings.Fields(runCommand(t, in, "job", "status", job.Metadata.JobID)), " ")
		return testcluster.Expect(
			!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }), "it says %s", text)
	})
}

func TestJobRun_LaunchesUserBinaries(t *testing.T) {
	t.Parallel()
	probe := testcluster.Probe(t)
	archive := testcluster.Zip(t,
		testcluster.Entry{Name: "bin/probe", Mode: 0o600, Content: testcluster.Read(t, probe)},
		testcluster.Entry{Name: "note.txt", Mode: 0o600, Content: []byte("from the\x1b[2J\nzip")})
	files := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(archive))))
	defer files.Close()
	runZip := func(t *testing.T, in *testcluster.Installation, artifact string) {
		job := in.RunJob(artifact, "--workers", "1,1")
		expectStatusText(t, in, job, "Job job-1", "Started 12 5 7 idle 0", "dropped late: 3, panic: 4", "gauges depth: 1.5",
			"problem from the [2J zip")
	}

	t.Run("dev", func(t *testing.T) {
		in := testcluster.StartDev(t).Installation
		runZip(t, in, archive)
		checkUsersJob(t, in, probe)
	})
	t.Run("exec", func(t *testing.T) {
		in := testcluster.StartCluster(t, testcluster.Options{NetworkMbps: 2000}).Installation
		runZip(t, in, files.URL+"/job.zip")
		checkUsersJob(t, in, probe)
		expectFailure(t, in.Run("", "job", "run", probe, "--name", "Wide", "--network", "1024", "--wait", "4s"),
			"bandwidth exceeded")
	})
	t.Run("raw_exec", func(t *testing.T) {
		runZip(t,
			testcluster.StartCluster(t, testcluster.Options{ServerArgs: []string{"--driver", "raw_exec"}}).Installation,
			archive)
	})
}

// checkUsersJob takes a job through a resize, a restart, a crash and upgrades.
func checkUsersJob(t *testing.T, in *testcluster.Installation, probe string) {
	timed := func(what string, step func()) time.Duration {
		startTime := time.Now()
		step()
		t.Logf("%s took %v", what, time.Since(startTime).Round(time.Millisecond))
		return time.Since(startTime)
	}
	var job api.Job
	timed("job run", func() { job = in.RunJob(probe, "--memory", "64") })
	if job.Metadata.State != api.JobLaunched || len(job.Stages) != 2 ||
		!slices.Contains(in.WorkerEnv(job.Workers[1]), workerapi.EnvStage+"=2") {
		t.Fatalf("the job is %+v", job)
	}
	in.ScaleStage(job, 2, 3)
	timed("scale-in", func() { job = in.ScaleStage(job, 2, 2) })

	replaced := func(old api.Worker) {
		job = in.WaitJob("probe", "a successor", func(j api.Job) bool {
			return slices.ContainsFunc(j.Workers, func(w api.Worker) bool {
				return w.Stage == old.Stage && w.Index == old.Index && w.Number > old.Number && w.Phase == api.PhaseStarted
			})
		})
	}
	unrelatedJob := job.Workers[0]
	runCommand(t, in, "job", "restart", job.Metadata.JobID, strconv.Itoa(job.Workers[1].Number))
	timed("restart", func() { replaced(job.Workers[1]) })
	testcluster.Must(t, syscall.Kill(in.WorkerPID(job.Workers[2]), syscall.SIGKILL))
	if duration := timed("replacing a killed worker", func() { replaced(job.Workers[2]) }); duration > 4*time.Second {
		t.Errorf("that leaves no time for rows to flow again within 5 s")
	}
	if job.Workers[0].Number != unrelatedJob.Number {
		t.Errorf("worker %d was disturbed: %+v", unrelatedJob.Number, job.Workers)
	}

	expectFailure(t, in.Run("", "job", "run", probe, "-p", "mode=fail"), "probe-2 is Failed: told to fail")
	expectFailure(t, in.Run("", "job", "run", probe, "-p", "mode=stall", "--wait", "1s"), "probe-3 has not launched")
	if old := in.WaitStage(job, 2, 2); old.Metadata.State != api.JobLaunched {
		t.Fatalf("after upgrades that never launched, the old job is %+v", old)
	}
	in.RunJob(probe, "-p", "mode=linger")
	job = in.WaitJob("probe", "only the upgrade", func(j api.Job) bool { return j.Metadata.JobID == "probe-4" })
	if got := fmt.Sprint(job.Started(1), job.Started(2), job.Stages[1].Machine.MemoryMB); got != "1 2 64" {
		t.Errorf("the upgrade has the counts and memory %s", got)
	}

	t.Log("a worker that has not drained is left running, and holds up no other stage")
	lingering := in.WorkerPID(job.Workers[2])
	runCommand(t, in, "job", "scale", "probe-4", "1", "--stage", "2")
	expectStatusText(t, in, job, "Leaving")
	in.ScaleStage(job, 1, 2)
	if pid := in.WorkerPID(job.Workers[2]); pid != lingering {
		t.Errorf("process %d became %d", lingering, pid)
	}
}

func TestJobRun_RefusesInvalidRequests(t *testing.T) {
	t.Parallel()
	in, probe := testcluster.StartDev(t).Installation, testcluster.Probe(t)
	script := filepath.Join(t.TempDir(), "script")
	testcluster.Must(t, os.WriteFile(script, []byte("#!/bin/sh\n"), 0o600))
	huge := filepath.Join(t.TempDir(), "huge")
	testcluster.Must(t, cmp.Or(os.WriteFile(huge, nil, 0o600), os.Truncate(huge, api.MaxArtifactBytes+1)))
	before := runCommand(t, in, "cluster", "list", "--json")
	for expected, args := range map[string][]string{
		"no mode \"odd\"\n  -p mode=": {probe, "-p", "mode=odd"},
		"name=value":                  {probe, "-p", "mode"},
		"has 2 stages":                {probe, "--workers", "3"},
		"numberOfInstances: is 0":     {probe, "--workers", "1,0"},
		"--name":                      {probe, "--name", "two words"},
		"not a Go program":            {script},
		"over the limit of 512 MiB":   {huge},
		"is not a file":               {t.TempDir()},
		"no such file":                {script + "-absent"},
		"could escape":                {testcluster.Zip(t, testcluster.Entry{Name: "../x"})},
		"is not built in":             {"builtin:sql"},
		"cannot fetch":                {"http://" + testcluster.FreeAddr(t) + "/job.zip"},
		"query":                       {api.MQLArtifact, "-p", "query=selec"},
	} {
		expectFailure(t, in.Run("", append([]string{"job", "run"}, args...)...), expected)
	}
	if got := in.Run("", "job", "run", testcluster.Binary(t)); got.Code != 1 ||
		!strings.Contains(got.Stderr, "must call job.Main") {
		t.Errorf("a Go program that is no job gave %+v", got)
	}
	if after := runCommand(t, in, "cluster", "list", "--json"); after != before {
		t.Errorf("the clusters changed from\n%s to\n%s", before, after)
	}
}

func TestJobTail_FollowsAClusterThroughAnUpgrade(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	expectFailure(t, in.Run("", "job", "tail", "Nope"), "neither a job nor a cluster")
	expectFailure(t, in.Run("", "job", "tail", api.DefaultSourceCluster), "criterion")
	tail := testcluster.Start(t, "tail", in.Env, testcluster.Binary(t), "job", "tail", api.DefaultSourceCluster,
		"select n from stream where n > 0")
	for n := 1; n <= 2; n++ {
		line := fmt.Sprintf(`"n":%d`, n)
		testcluster.WaitUntil(t, line, func() error {
			in.Run("{"+line+"}\n", "publish", "--app", "shop", "--wait", "5s")
			return testcluster.Expect(strings.Contains(tail.Output(), line), "tail printed %s", tail.Output())
		})
		if n == 1 {
			in.RunJob(api.PublishSourceArtifact, "--name", api.DefaultSourceCluster)
			waitUntilJobEnded(t, in, "PublishSource-1")
		}
	}
	runCommand(t, in, "cluster", "sla", api.DefaultSourceCluster, "0", "0")
	runCommand(t, in, "job", "stop", "PublishSource-2", "--reason", "all done")
	if code := tail.Wait(); code != 0 || !strings.Contains(tail.Output(), "all done") {
		t.Errorf("tail exited with %d after %s", code, tail.Output())
	}
}

func TestJobspecs_Launch(t *testing.T) {
	t.Parallel()
	in := testcluster.StartDev(t).Installation
	for _, file := range []string{"mql.json", "synthetic.json"} {
		name := strings.TrimSpace(runCommand(t, in, "cluster", "create", "-f", readShippedFile(file)))
		in.WaitJob(name, "launched", func(j api.Job) bool { return j.Metadata.State == api.JobLaunched })
		if version := runCommand(t, in, "cluster", "update", "-f", readShippedFile(file)); !strings.Contains(
			runCommand(t, in, "cluster", "status", name), version) {
			t.Errorf("%s is not at version %s", name, version)
		}
	}
}
