//go:build integration

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// listWorkerProcesses returns each worker's allocation, worker number and process id.
func listWorkerProcesses(in *testcluster.Installation, job api.Job) []string {
	var ids []string
	for _, w := range job.Workers {
		ids = append(ids, fmt.Sprintf("%s #%d pid %d", w.AllocID, w.Number, in.WorkerPID(w)))
	}
	return ids
}

func expectSameProcesses(t *testing.T, when string, got, expected []string) {
	t.Helper()
	if !slices.Equal(got, expected) {
		t.Fatalf("%s the workers are\n%q, expected\n%q", when, got, expected)
	}
}

// startWriteLoad creates clusters, one after another, until stop is called, and
// returns the names of those that were acknowledged. No write may fail.
func startWriteLoad(t *testing.T, client *api.Client) (stop func() []string) {
	var names []string
	var writer sync.WaitGroup
	def := testcluster.SourceDefinition(t, "", 1, nil)
	def.JobDefinition.SLAMin = 0
	ctx, cancel := context.WithCancel(t.Context())
	writer.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-pace {
			def.JobDefinition.Name = fmt.Sprintf("Load%05d", len(names))
			// A write that was applied twice would come back as a 409.
			if _, err := client.CreateCluster(context.Background(), def); err != nil {
				t.Errorf("write %s: %v", def.JobDefinition.Name, err)
				return
			}
			names = append(names, def.JobDefinition.Name)
		}
	})
	stop = func() []string {
		cancel()
		writer.Wait()
		return names
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestMasters_FailOverWithoutRestartingWorkers(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
	ctx := t.Context()
	job := c.CreateSource(api.DefaultSourceCluster, 2)
	original := listWorkerProcesses(c.Installation, job)

	t.Log("kill -9 of the leader, under writes and a watch")
	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stopWatching()
	watcher.Go(func() {
		discovery.Watch(watching, func(ctx context.Context, after uint64) ([]api.Endpoint, uint64, error) {
			return c.Client.Workers(ctx, api.DefaultSourceCluster, after)
		}, func(endpoints []api.Endpoint, err error) {
			if err != nil || len(endpoints) < 2 {
				t.Errorf("across the election, discovery gave %v, %v", endpoints, err)
			}
		})
	})
	stopWrites := startWriteLoad(t, c.Client)
	testcluster.WaitUntil(t, "writes to flow", func() error {
		_, err := c.Client.Cluster(ctx, "Load00010")
		return err
	})
	c.Leader().Kill()
	killed := time.Now()
	streams, err := c.Client.SetStreamMap(ctx,
		api.StreamMap{Mappings: map[string]map[string]string{"shop": {api.DefaultKey: api.DefaultSourceCluster}}})
	testcluster.Must(t, err)
	duration := time.Since(killed)
	t.Logf("a write was accepted %v after the kill", duration.Round(time.Millisecond))
	if duration > 3*time.Second {
		t.Error("that is over 3 s")
	}

	t.Log("a scale-up finds its artifact, with the master that launched the job still down")
	job = c.Scale(job, 3)
	running := listWorkerProcesses(c.Installation, job)
	expectSameProcesses(t, "after the election", running[:2], original)
	for _, alloc := range c.Nomad.Allocations("mantid-" + job.Metadata.JobID) {
		if restarts := alloc.TaskStates["worker"].Restarts; restarts != 0 {
			t.Errorf("%s restarted %d times", alloc.Name, restarts)
		}
	}
	acknowledged := stopWrites()
	stopWatching()
	watcher.Wait()

	t.Log("with every master down, Consul answers and a crashed worker serves again")
	c.WaitPassing(api.DefaultSourceCluster, 3)
	c.KillMasters()
	registry, err := consul.New(consul.Config{Addr: c.Consul.Addr, Installation: discovery.DefaultInstallation})
	testcluster.Must(t, err)
	endpoints, _, err := registry.Workers(ctx, api.DefaultSourceCluster, 0)
	if err != nil || len(endpoints) != 3 || endpoints[0].JobID != job.Metadata.JobID {
		t.Fatalf("Consul lists %v, %v; expected the job's 3 workers", endpoints, err)
	}
	if mirrored, _, err := registry.StreamMap(ctx, 0); err != nil || mirrored.Timestamp != streams.Timestamp {
		t.Fatalf("Consul has the stream map %v, %v; expected %v", mirrored, err, streams)
	}
	crashed := job.Workers[2]
	oldPID := c.WorkerPID(crashed)
	testcluster.Must(t, syscall.Kill(oldPID, syscall.SIGKILL))
	testcluster.WaitUntil(t, "the worker to serve from its cached assignment", func() error {
		pids := testcluster.PIDsWithEnv(workerapi.EnvAllocID + "=" + crashed.AllocID)
		return cmp.Or(testcluster.Expect(len(pids) == 1 && pids[0] != oldPID, "its processes are %v", pids),
			checkWorkerHealth(crashed))
	})

	t.Log("restarted masters have every write, and adopt the workers")
	c.RestartMasters()
	for _, m := range c.Masters {
		clusters, err := m.Client.Clusters(ctx)
		testcluster.Must(t, err)
		var names []string
		for _, cluster := range clusters {
			names = append(names, cluster.Name)
		}
		if expected := append(slices.Clone(acknowledged), api.DefaultSourceCluster); !slices.Equal(names, expected) {
			t.Fatalf("%s has the clusters %v, expected %v", m.NodeID, names, expected)
		}
	}
	c.WaitJob(api.DefaultSourceCluster, "the restarted worker registered", func(j api.Job) bool {
		return j.Started(1) == 3 && j.Workers[2].AllocID == crashed.AllocID && j.Workers[2].Number > crashed.Number
	})
	job = c.Scale(job, 4)
	expectSameProcesses(t, "after the restart", listWorkerProcesses(c.Installation, job)[:2], original)

	t.Log("a leader that hangs is replaced, and undoes nothing when it wakes")
	hung := c.Leader()
	other := c.Masters[(slices.Index(c.Masters, hung)+1)%3]
	hung.Signal(syscall.SIGSTOP)
	testcluster.Must(t, other.Client.Scale(ctx, api.ScaleRequest{JobID: job.Metadata.JobID, Stage: 1, Workers: 2}))
	c.WaitPassing(api.DefaultSourceCluster, 2)
	hung.Signal(syscall.SIGCONT)
	if seen, err := hung.Client.Job(ctx, job.Metadata.JobID); err != nil || seen.Stages[0].NumWorkers != 2 {
		t.Fatalf("the woken master reads %+v, %v; expected 2 workers", seen.Stages, err)
	}
	expectSameProcesses(t, "after the hang",
		listWorkerProcesses(c.Installation, c.WaitWorkers(api.DefaultSourceCluster, 2)), original)

	t.Log("a master with a wiped disk replaces its former self")
	wiped := c.Leader()
	before, err := wiped.Client.Status(ctx)
	testcluster.Must(t, err)
	wiped.Kill()
	testcluster.Must(t, os.RemoveAll(wiped.DataDir))
	c.RestartMasters()
	testcluster.WaitUntil(t, "three voters, one of them new", func() error {
		status, err := wiped.Client.Status(ctx)
		i := slices.Index(c.Masters, wiped)
		voters := slices.DeleteFunc(slices.Clone(status.Peers), func(p api.Peer) bool { return !p.Voter })
		return cmp.Or(
			err,
			testcluster.Expect(len(status.Peers) == 3 && len(voters) == 3 && voters[i].RaftID != before.Peers[i].RaftID,
				"%+v", status),
		)
	})
	expectSameProcesses(t, "after the wipe",
		listWorkerProcesses(c.Installation, c.WaitWorkers(api.DefaultSourceCluster, 2)), original)
}
