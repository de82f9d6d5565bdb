//go:build integration

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// startPipedLoad feeds the `publish` command of a binary.
func startPipedLoad(t *testing.T, in *testcluster.Installation, binary string) *load {
	path := filepath.Join(t.TempDir(), "events")
	testcluster.Must(t, syscall.Mkfifo(path, 0o600))
	testcluster.Start(t, "publisher", in.Env, "sh", "-c", `exec "$0" publish --app load --max-cpu 1 <"$1"`, binary, path)
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	testcluster.Must(t, err)
	t.Cleanup(func() { pipe.Close() })
	return startLoad(t, func(i int, event []byte) {
		if _, err := pipe.Write(append(event, '\n')); err != nil {
			t.Errorf("write event %d: %v", i, err)
		}
	})
}

// waitForEqualStates fails the test if masters at one index differ.
func waitForEqualStates(t *testing.T, c *testcluster.Cluster) {
	t.Helper()
	waitForVoters(t, c, "m1", "m2", "m3")
	testcluster.WaitUntil(t, "the masters to be at one index", func() error {
		peers, err := c.Client.Peers(t.Context())
		if err != nil ||
			slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.StateIndex != peers[0].StateIndex }) {
			return cmp.Or(err, testcluster.Expect(false, "they are %+v", peers))
		}
		if slices.ContainsFunc(peers, func(p api.PeerHealth) bool { return p.StateHash != peers[0].StateHash }) {
			t.Fatalf("the masters have diverged: %+v", peers)
		}
		return nil
	})
}

func TestUpgrade_FromTheLastReleaseLosesNothing(t *testing.T) {
	const webhook = "http://127.0.0.1:1/hooks/S3CR3T"
	oldBinary := testcluster.LastReleaseBinary(t)
	c := testcluster.StartCluster(t, testcluster.Options{
		Masters: 3, Binary: oldBinary, ServerArgs: []string{"--snapshot-entries", "64"},
	})
	source := c.CreateSource(api.DefaultSourceCluster, 1)
	runProgram(t, c.Env, oldBinary, "job", "run", "builtin:mql", "--name", "Old", "-p", countQuery)
	oldJob := c.WaitWorkers("Old", 2) // one in each stage
	hook := testcluster.SourceDefinition(t, "Hook", 1, nil)
	hook.JobDefinition.SLAMin, hook.JobDefinition.Parameters = 0, []api.Pair{{Name: "webhook", Value: webhook}}
	createCluster(t, c.Installation, hook)
	snapshot := filepath.Join(t.TempDir(), "old.snap")
	runProgram(t, c.Env, oldBinary, "operator", "snapshot", "save", snapshot)
	processes := slices.Concat(listWorkerProcesses(c.Installation, source), listWorkerProcesses(c.Installation, oldJob))

	t.Log("each master is replaced, under events and writes")
	events := startPipedLoad(t, c.Installation, oldBinary)
	rows := collectRows(t, "Old", fmt.Sprintf("http://%s:%d/", oldJob.Workers[1].Host, oldJob.Workers[1].Ports[0]))
	rows.waitForCompleteWindow()
	stopWrites := startWriteLoad(t, c.Client)
	expected := events.count(func() {
		for _, m := range c.Masters {
			m.Stop()
			m.Replace(testcluster.Binary(t))
			waitForEqualStates(t, c)
			rows.waitForCompleteWindow()
		}
	})
	acknowledged := stopWrites()
	rows.expectCounts(expected)
	expectClusterNames(
		t,
		c.Client,
		slices.Concat([]string{"Hook"}, acknowledged, []string{"Old", api.DefaultSourceCluster})...)
	expectSameProcesses(t, "after the upgrade", slices.Concat(
		listWorkerProcesses(c.Installation, c.WaitWorkers(api.DefaultSourceCluster, 1)),
		listWorkerProcesses(c.Installation, c.WaitWorkers("Old", 2))), processes)
	testcluster.WaitUntil(t, "the webhook to be sealed, which needs the new format", func() error {
		cluster, err := c.Client.Cluster(t.Context(), "Hook")
		return cmp.Or(err, testcluster.Expect(len(cluster.Parameters) == 1 && cluster.Parameters[0].Secret, "it is not"))
	})

	t.Log("an old job still grows, and a new one reads the old Source Job and publisher")
	c.Scale(oldJob, 2)
	collectJobRows(t, c.Installation, runMQL(c.Installation, "New", countQuery)).waitForCompleteWindow()

	t.Log("a follower with a flipped bit recovers from its peers")
	leader := c.Leader()
	follower := c.Masters[slices.IndexFunc(c.Masters, func(m *testcluster.Master) bool { return m != leader })]
	follower.Kill()
	path := filepath.Join(follower.DataDir, "raft.db")
	damaged := bytes.ReplaceAll(testcluster.Read(t, path), []byte("MantidRaftID"), []byte("MantidRaftIE"))
	testcluster.Must(t, os.WriteFile(path, damaged, 0o600))
	follower.Restart()
	waitForEqualStates(t, c)
	if !strings.Contains(follower.Output(), "recovers its state from the others") {
		t.Errorf("the follower logged:\n%s", follower.Output())
	}

	t.Log("the old release's snapshot is restored")
	mustRun(t, c.Installation, "", "operator", "snapshot", "restore", "--replace", snapshot)
	expectClusterNames(t, c.Client, "Hook", "Old", api.DefaultSourceCluster)
	waitForEqualStates(t, c)
}
