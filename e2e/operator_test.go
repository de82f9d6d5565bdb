//go:build integration

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// expectLines checks that each pattern matches within one line of a command's output.
func expectLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("nothing matches %q in:\n%s", pattern, output)
		}
	}
}

func waitForVoters(t *testing.T, c *testcluster.Cluster, expected ...string) {
	t.Helper()
	testcluster.WaitUntil(t, fmt.Sprint("the voters ", expected), func() error {
		peers, err := c.Leader().Client.Peers(t.Context())
		ok := slices.EqualFunc(peers, slices.Sorted(slices.Values(expected)),
			func(p api.PeerHealth, name string) bool { return p.NodeID == name && p.Voter && p.Problem == "" })
		return cmp.Or(err, testcluster.Expect(ok, "they are %+v", peers))
	})
}

func TestOperator_ReplacesMastersWhileServing(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	job := c.CreateSource(api.DefaultSourceCluster, 1)
	original, first := listWorkerProcesses(c.Installation, job), c.Masters[0]
	expectFailure(t, c.Run("", "operator", "peers", "remove", "m1"), "the only voter")

	t.Log("two masters join, and then the leader leaves, under writes")
	second, third := c.AddMaster("m2"), c.AddMaster("m3")
	stopWrites := startWriteLoad(t, c.Client)
	waitForVoters(t, c, "m1", "m2", "m3")
	runCommand(t, c.Installation, "operator", "peers", "remove", "m1")
	if code := first.Wait(); code != 0 {
		t.Errorf("the removed master exited with %d", code)
	}
	waitForVoters(t, c, "m2", "m3")

	t.Log("started again, it joins again")
	first.Restart()
	waitForVoters(t, c, "m1", "m2", "m3")

	t.Log("a master that died is replaced")
	third.Kill()
	c.Leader()
	expectLines(t, runCommand(t, c.Installation, "operator", "peers"), `^m3 .* voter .*refused`, `^m[12] .* leader .* ok$`)
	expectFailure(t, c.Run("", "operator", "peers", "remove", second.NodeID), "no majority")
	expectFailure(t, c.Run("", "operator", "peers", "remove", "m9"), `no master is named "m9"`)
	runCommand(t, c.Installation, "operator", "peers", "remove", "m3")
	c.AddMaster("m4")
	waitForVoters(t, c, "m1", "m2", "m4")

	acknowledged := stopWrites()
	if clusters, err := c.Client.Clusters(t.Context()); err != nil || len(clusters) != len(acknowledged)+1 {
		t.Errorf("there are %d clusters (%v) after %d writes", len(clusters), err, len(acknowledged))
	}
	expectSameProcesses(t, "in the end", listWorkerProcesses(c.Installation, c.Scale(job, 2))[:1], original)
}

// waitForReregistration returns a restored job once all its workers have an assignment again.
func waitForReregistration(t *testing.T, c *testcluster.Cluster, job api.Job) api.Job {
	t.Helper()
	epoch := regexp.MustCompile(`(?m)^mantid_worker_assignment_epoch .*e\+15$`)
	for _, w := range job.Workers {
		testcluster.WaitUntil(t, "an epoch of the new generation", func() error {
			resp, err := http.Get(fmt.Sprintf("http://%s:%d/metrics", w.Host, w.MetricsPort))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			var metrics bytes.Buffer
			_, err = metrics.ReadFrom(resp.Body)
			return cmp.Or(err, testcluster.Expect(epoch.Match(metrics.Bytes()), "worker %d has none", w.Number))
		})
	}
	job, err := c.Client.Job(t.Context(), job.Metadata.JobID)
	testcluster.Must(t, err)
	return job
}

func TestOperator_RestoresAnOldSnapshotUnderRunningJobs(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	ctx, file := t.Context(), filepath.Join(t.TempDir(), "mantid.snap")
	empty := filepath.Join(t.TempDir(), "empty.snap")
	runCommand(t, c.Installation, "operator", "snapshot", "save", empty)
	source := c.CreateSource(api.DefaultSourceCluster, 1)
	rows, sink := startWebhook(t, func() int { return 0 })
	counter := runMQL(c.Installation, "Count", countQuery, "webhook="+sink)
	stopped := c.RunJob(testcluster.Probe(t), "--name", "Probe")
	expectLines(t, runCommand(t, c.Installation, "operator", "snapshot", "save", file), `^Live jobs +3$`, `^Artifacts +2$`)

	t.Log("after the snapshot, a job is stopped, one is submitted, one grows, and a worker crashes")
	testcluster.Must(t, c.Client.Kill(ctx, stopped.Metadata.JobID, "ops", "done"))
	later := c.CreateSource("Later", 1)
	counter = c.ScaleStage(counter, 2, len(testcluster.StageWorkers(counter, 2))+1)
	crashed := testcluster.StageWorkers(counter, 2)[0]
	testcluster.Must(t, syscall.Kill(c.WorkerPID(crashed), syscall.SIGKILL))
	counter = c.WaitJob("Count", "the crashed worker back", func(j api.Job) bool {
		workers := testcluster.StageWorkers(j, 2)
		return j.Started(2) == j.Stages[1].NumWorkers && workers[0].Number > crashed.Number
	})
	before := slices.Concat(listWorkerProcesses(c.Installation, source), listWorkerProcesses(c.Installation, counter),
		listWorkerProcesses(c.Installation, later))
	traffic := publishLoad(t, c.Installation)
	rows.waitForCompleteWindow()
	rows.mu.Lock()
	rows.rows = nil // the crash made some partial
	rows.mu.Unlock()

	sent := traffic.count(func() {
		t.Log("the masters lose everything")
		c.KillMasters()
		testcluster.Must(t, os.RemoveAll(c.Masters[0].DataDir))
		c.RestartMasters()
		expectLines(t, runCommand(t, c.Installation, "status"), `^Count-1 +\d`, `^Later-1 +1$`, `^PublishSource-1 +1$`)

		t.Log("a dry run and a truncated file change nothing")
		outcomes := []string{
			`^Count-1 +resumed +stage 2 keeps its`,
			`^Probe-1 +ended +it was stopped`,
			`^PublishSource-1 +resumed`,
			`^Later-1 +unknown`,
		}
		expectLines(t, runCommand(t, c.Installation, "operator", "snapshot", "restore", "--dry-run", file), outcomes...)
		whole, err := os.ReadFile(file)
		testcluster.Must(t, err)
		cut := whole[:len(whole)-100]
		expectFailure(t, c.Run("", "operator", "snapshot", "restore", writeFile(t, "cut.snap", cut)),
			"cut.snap: the snapshot is truncated")
		if _, err := c.Client.RestoreSnapshot(ctx, bytes.NewReader(cut), int64(len(cut)),
			api.RestoreOptions{}); api.StatusOf(
			err,
		) != http.StatusBadRequest {
			t.Errorf("the master's own check gave %v", err)
		}
		if clusters, err := c.Client.Clusters(ctx); err != nil || len(clusters) > 0 {
			t.Fatalf("the masters have %v, %v", clusters, err)
		}
		// The truncated upload may have left it, and the restore is to bring it.
		testcluster.Must(t, os.RemoveAll(filepath.Join(c.Masters[0].DataDir, "artifacts", stopped.Metadata.ArtifactSHA256)))

		expectLines(t, runCommand(t, c.Installation, "operator", "snapshot", "restore", file), outcomes...)
		source, counter = waitForReregistration(t, c, source), waitForReregistration(t, c, counter)
		expectSameProcesses(
			t,
			"after the restore",
			slices.Concat(listWorkerProcesses(c.Installation, source), listWorkerProcesses(c.Installation, counter),
				listWorkerProcesses(c.Installation, later)),
			before,
		)
		counter = c.ScaleStage(counter, 2, 1)
	})
	rows.expectCounts(sent)
	expectFailure(t, c.Run("", "operator", "snapshot", "restore", empty), "pass --replace")

	testcluster.Must(t, c.Client.Kill(ctx, counter.Metadata.JobID, "ops", "done"))

	t.Log("the stopped job stays stopped, and its artifact is back")
	if allocs := c.Nomad.Allocations("mantid-Probe-1"); len(allocs) > 0 {
		t.Errorf("Probe-1 runs in %d allocations", len(allocs))
	}
	runCommand(t, c.Installation, "job", "submit", "Probe")
	c.WaitJob("Probe", "a second job",
		func(j api.Job) bool { return j.Metadata.JobID == "Probe-2" && j.Metadata.State == api.JobLaunched })

	t.Log("only the operator stops the unknown job")
	expectFailure(t, c.Run("", "operator", "unknown", "stop", "PublishSource-1"), "no unknown job")
	expectLines(t, runCommand(t, c.Installation, "operator", "unknown"), `\A.*\nLater-1 +1\n\z`)
	runCommand(t, c.Installation, "operator", "unknown", "stop", "Later-1")
	c.WaitPassing("Later", 0)
	if status := runCommand(t, c.Installation, "status"); strings.Contains(status, "UNKNOWN") {
		t.Errorf("the status is:\n%s", status)
	}

	t.Log("a state that knows no job stops none")
	expectLines(t, runCommand(t, c.Installation, "operator", "snapshot", "restore", "--replace", empty),
		`^Probe-2 +unknown`, `^PublishSource-1 +unknown`)
	expectLines(t, runCommand(t, c.Installation, "status"), `^PublishSource-1 +1$`)
}

// readRunbook returns the mantid commands in a section of docs/recovery.md, in order.
func readRunbook(t *testing.T, heading string) (commands []string) {
	page, err := os.ReadFile(filepath.Join(testcluster.Root(), "docs", "recovery.md"))
	testcluster.Must(t, err)
	_, section, _ := strings.Cut(string(page), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile(`(?m)^ +mantid (.*)$`).FindAllStringSubmatch(section, -1) {
		commands = append(commands, match[1])
	}
	return commands
}

func TestOperator_FollowsTheRunbookForLostQuorum(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
	job := c.CreateSource(api.DefaultSourceCluster, 1)
	probe := c.RunJob(testcluster.Probe(t), "--name", "Probe")
	original, leader := listWorkerProcesses(c.Installation, job), c.Leader()
	survivor := c.Masters[(slices.Index(c.Masters, leader)+1)%3]
	testcluster.WaitUntil(t, "the survivor to hold everything", func() error {
		peers, err := survivor.Client.Peers(t.Context())
		_, missing := os.Stat(filepath.Join(survivor.DataDir, "artifacts", probe.Metadata.ArtifactSHA256))
		return cmp.Or(
			err,
			missing,
			testcluster.Expect(
				!slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.LastIndex != peers[0].LastIndex }), "%+v",
				peers),
		)
	})
	for _, m := range c.Masters {
		if m != survivor {
			m.Kill()
			testcluster.Must(t, os.RemoveAll(m.DataDir))
		}
	}

	steps := readRunbook(t, "Lost quorum")
	paths := strings.NewReplacer("/var/lib/mantid/m1", survivor.DataDir, "rescue.snap",
		filepath.Join(t.TempDir(), "rescue.snap"))
	next := func() string {
		t.Helper()
		step := steps[0]
		steps = steps[1:]
		return runCommand(t, c.Installation, strings.Fields(paths.Replace(step))...)
	}
	if peers := next(); strings.Count(peers, "refused") != 2 {
		t.Errorf("the peers are:\n%s", peers)
	}
	survivor.Stop()
	expectLines(t, next(), `^Live jobs +2$`, `^Artifacts +2$`)
	c.Bootstrap(3)
	// Through a follower, which passes it on.
	follower := c.Masters[(slices.Index(c.Masters, c.Leader())+1)%3]
	c.Env[0] = "MANTID_ADDR=" + follower.Addr
	expectLines(t, next(), `^Probe-1 +resumed`, `^PublishSource-1 +resumed`)
	expectLines(t, next(), `^Leader +m\d$`)
	if len(steps) > 0 {
		t.Errorf("the runbook goes on with %q", steps)
	}
	expectLines(t,
		runCommand(t, c.Installation, "operator", "snapshot", "save", filepath.Join(t.TempDir(), "again.snap")),
		`^Artifacts +2$`)

	t.Log("the new masters run the jobs, and survive a loss of their own")
	expectSameProcesses(t, "after the recovery", listWorkerProcesses(c.Installation, waitForReregistration(t, c, job)),
		original)
	c.Leader().Kill()
	c.Scale(job, 2)
	c.RunJob(probe.Metadata.Artifact, "--name", "Again", "--workers", "1,1")
}

func TestOperator_ConfiguresAServerFromAFile(t *testing.T) {
	t.Parallel()
	binary, addr := testcluster.Binary(t), testcluster.FreeAddr(t)
	env := []string{"CONSUL_HTTP_ADDR=" + testcluster.FreeAddr(t), "NOMAD_ADDR=http://" + testcluster.FreeAddr(t)}
	settings := fmt.Sprintf("node-id = \"file\"\ndata-dir = %q\nhttp = %q\nraft = %q\n", t.TempDir(), addr,
		testcluster.FreeAddr(t))
	for line, expected := range map[string]string{
		`driver = "docker"`: `m.hcl:5: driver: driver "docker": use exec or raw_exec`, `drivr = "exec"`: `Did you mean "driver"?`, `join = ["ftp://x"]`: "m.hcl:5: join:",
	} {
		expectFailure(t,
			testcluster.Run(t, env, "", binary, "server", "--config", writeFile(t, "m.hcl", []byte(settings+line))), expected)
	}
	testcluster.Start(t, "server", env, binary, "server", "--node-id", "flag", "--config",
		writeFile(t, "m.hcl", []byte(settings)))
	client := testcluster.Connect(t, []string{addr}).Client
	testcluster.WaitUntil(t, "the file's address and the flag's name", func() error {
		status, err := client.Status(t.Context())
		return cmp.Or(err, testcluster.Expect(status.NodeID == "flag", "%+v", status))
	})
}
