//go:build integration

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// checkWorkerHealth returns nil if the worker's /healthz answers 200.
func checkWorkerHealth(w api.Worker) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d/healthz", w.Host, w.Ports[0]),
		nil)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := auth.Config{}.Client().Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return testcluster.Expect(resp.StatusCode == http.StatusOK, "/healthz answers %s", resp.Status)
}

// runCommand runs a mantid command that has to succeed, and returns its output.
func runCommand(t *testing.T, in *testcluster.Installation, args ...string) string {
	t.Helper()
	result := in.Run("", args...)
	if result.Code != 0 {
		t.Fatalf("mantid %v exited with %d: %s", args, result.Code, result.Stderr)
	}
	return result.Stdout
}

func readShippedFile(name string) string { return filepath.Join(testcluster.Root(), "jobspecs", name) }

func hasMessage(job api.Job, parts ...string) bool {
	all := strings.Join(job.Messages, "\n")
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(all, part) })
}

func TestNomad_ScalingKeepsAllocations(t *testing.T) {
	t.Parallel()
	for driver, args := range map[string][]string{"exec": nil, "raw_exec": {"--driver", "raw_exec"}} {
		t.Run(driver, func(t *testing.T) {
			c := testcluster.StartCluster(t, testcluster.Options{ServerArgs: args})
			startTime := time.Now()
			runCommand(t, c.Installation, "cluster", "create", "-f", readShippedFile("publish-source.json"))
			job := c.WaitWorkers(api.DefaultSourceCluster, 2)
			t.Logf("2 workers started %v after the cluster was created", time.Since(startTime).Round(time.Millisecond))
			id, original := job.Metadata.JobID, listWorkerProcesses(c.Installation, job)

			registered, _, err := c.Nomad.API.Jobs().Info("mantid-"+id, nil)
			testcluster.Must(t, err)
			group := registered.TaskGroups[0]
			task := group.Tasks[0]
			//nolint:staticcheck // MBits is deprecated, but nothing else reserves bandwidth
			got := fmt.Sprint(task.Driver, " ", *task.Resources.CPU, *task.Resources.MemoryMB, *group.EphemeralDisk.SizeMB,
				*task.Resources.Networks[0].MBits)
			if expected := driver + " 1000 512 256 128"; got != expected {
				t.Errorf("Nomad has the driver, MHz, memory, disk and bandwidth %q, expected %q", got, expected)
			}

			for _, count := range []int{4, 2} {
				runCommand(t, c.Installation, "job", "scale", id, fmt.Sprint(count))
				job = c.WaitWorkers(api.DefaultSourceCluster, count)
				c.WaitPassing(api.DefaultSourceCluster, count)
				expectSameProcesses(t, fmt.Sprintf("at %d,", count), listWorkerProcesses(c.Installation, job)[:2], original)
			}
			entries, _, err := c.Consul.API.Health().Service("mantid-publishsource", "stage-1", true, nil)
			if err != nil || len(entries) != 2 || entries[0].Service.Meta["cluster"] != "PublishSource" ||
				entries[0].Service.Meta["job_id"] != id {
				t.Errorf("Consul lists %+v, %v", entries, err)
			}
			if driver == "raw_exec" {
				checkScaleInWithIndexGap(t, c, job)
			}

			runCommand(t, c.Installation, "cluster", "sla", api.DefaultSourceCluster, "0", "0")
			runCommand(t, c.Installation, "job", "stop", id)
			testcluster.WaitUntil(t, "the allocations to stop", func() error {
				return testcluster.Expect(len(c.Nomad.Allocations("mantid-"+id)) == 0, "some run")
			})
			c.WaitPassing(api.DefaultSourceCluster, 0)
		})
	}
}

// checkScaleInWithIndexGap scales from 3 to 2 while index 0 cannot be placed, so that Nomad keeps 1 and 2.
func checkScaleInWithIndexGap(t *testing.T, c *testcluster.Cluster, job api.Job) {
	job = c.Scale(job, 3)
	id, nodeID := job.Metadata.JobID, c.Nomad.GetNodeID()
	kept := listWorkerProcesses(c.Installation, job)[1:2]
	_, err := c.Nomad.API.Nodes().ToggleEligibility(nodeID, false, nil)
	testcluster.Must(t, err)
	_, err = c.Nomad.API.Allocations().Stop(&nomadapi.Allocation{ID: job.Workers[0].AllocID}, nil)
	testcluster.Must(t, err)
	c.WaitWorkers(api.DefaultSourceCluster, 2)

	testcluster.Must(t, c.Client.Scale(t.Context(), api.ScaleRequest{JobID: id, Stage: 1, Workers: 2}))
	c.WaitJob(api.DefaultSourceCluster, "only index 1, and a message", func(j api.Job) bool {
		return len(j.Workers) == 1 && hasMessage(j, "cannot place 1 of 2")
	})
	_, err = c.Nomad.API.Nodes().ToggleEligibility(nodeID, true, nil)
	testcluster.Must(t, err)
	job = c.WaitStage(job, 1, 2)
	expectSameProcesses(t, "after the index gap", listWorkerProcesses(c.Installation, job)[1:], kept)
}

func TestNomad_ExplainsPlacementFailures(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{NetworkMbps: 1000})
	create := func(name string, workers int, edit func(*api.Stage)) {
		_, err := c.Client.CreateCluster(t.Context(), testcluster.SourceDefinition(t, name, workers, edit))
		testcluster.Must(t, err)
	}
	wide := func(s *api.Stage) { s.Machine.NetworkMbps = 300 }

	t.Log("three of five 300 Mbit/s workers fit, and the status says why")
	create("Wide", 5, wide)
	job := c.WaitJob("Wide", "3 workers and a reason", func(j api.Job) bool {
		return j.Started(1) == 3 && hasMessage(j, "cannot place 2 of 5", "bandwidth exceeded")
	})
	if text := runCommand(t, c.Installation, "job", "status",
		job.Metadata.JobID); !strings.Contains(text, "bandwidth exceeded") ||
		!strings.Contains(text, "3/5") {
		t.Errorf("the status does not say what is missing and why:\n%s", text)
	}
	policy, err := os.ReadFile(readShippedFile("agent-cluster.policy.hcl"))
	testcluster.Must(t, err)
	resp, err := http.Get(masterURL(c.Installation) + "/metrics")
	testcluster.Must(t, err)
	defer resp.Body.Close()
	exported, _ := io.ReadAll(resp.Body)
	for _, expected := range append(regexp.MustCompile(`mantid_unplaced\w+`).FindAllString(string(policy), -1),
		"mantid_unplaced_workers 2", "mantid_unplaced_cpu_cores 1", "mantid_unplaced_network_bits_per_second 6e+08") {
		if !strings.Contains(string(exported), "\n"+expected) {
			t.Errorf("the master does not export %s", expected)
		}
	}
	if job.Metadata.State != api.JobAccepted {
		t.Errorf("the job is %s with workers missing", job.Metadata.State)
	}

	t.Log("a job that does not fit starts once there is room, whatever its name")
	const name = `a_.*$+:@&=,!~';-Z$$`
	create(name, 1, wide)
	c.WaitJob(name, "a reason", func(j api.Job) bool { return hasMessage(j, "cannot place 1 of 1", "bandwidth exceeded") })
	c.Scale(job, 2)
	waited := c.WaitJob(name, "launched, with no message",
		func(j api.Job) bool { return j.Metadata.State == api.JobLaunched && len(j.Messages) == 0 })
	c.WaitPassing(name, 1)
	entries, _, err := c.Consul.API.Health().Service(discovery.ServiceName(name), "", true, nil)
	if err != nil || entries[0].Service.Meta["cluster"] != name ||
		entries[0].Service.Meta["job_id"] != waited.Metadata.JobID {
		t.Errorf("Consul lists %+v, %v; expected the exact names", entries[0].Service, err)
	}

	t.Log("CPU, memory and disk count too")
	for _, large := range []struct {
		dimension string
		workers   int
		machine   api.Machine
	}{
		{"disk", 1, api.Machine{CPUCores: 0.1, MemoryMB: 128, NetworkMbps: 1, DiskMB: 1 << 30}},
		{"memory", 3, api.Machine{CPUCores: 0.1, MemoryMB: 28000, NetworkMbps: 1}},
		{"cpu", 7, api.Machine{CPUCores: 8, MemoryMB: 128, NetworkMbps: 1}},
	} {
		create(large.dimension, large.workers, func(s *api.Stage) { s.Machine = large.machine })
		c.WaitJob(large.dimension, "a reason", func(j api.Job) bool {
			return hasMessage(j, "cannot place 1 of", fmt.Sprintf("%q is exhausted", large.dimension))
		})
	}
}

func TestNomad_OutageDelaysWritesOnly(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{ServerArgs: []string{"--driver", "raw_exec"}})
	job := c.CreateSource(api.DefaultSourceCluster, 1)
	testcluster.WaitUntil(t, "Nomad to record the worker", func() error {
		return testcluster.Expect(len(c.Nomad.Allocations("mantid-"+job.Metadata.JobID)) == 1, "it does not run")
	})

	t.Log("a worker restarts in place after its Nomad client has lost the secret block's values")
	c.Nomad.RestartClient()
	killed := job.Workers[0]
	testcluster.Must(t, syscall.Kill(c.WorkerPID(killed), syscall.SIGKILL))
	job = c.WaitJob(api.DefaultSourceCluster, "a new worker in the same allocation", func(j api.Job) bool {
		return j.Started(1) == 1 && j.Workers[0].Number > killed.Number && j.Workers[0].AllocID == killed.AllocID
	})
	original := listWorkerProcesses(c.Installation, job)
	testcluster.WaitUntil(t, "Nomad to record the restart", func() error {
		running := c.Nomad.Allocations("mantid-" + job.Metadata.JobID)
		if len(running) == 0 {
			return errors.New("no allocation is running")
		}
		task := running[0].TaskStates["worker"]
		return testcluster.Expect(task.State == "running" && task.Restarts > 0, "the task is %+v", task)
	})

	c.Nomad.Kill()
	testcluster.Must(t, c.Client.Scale(t.Context(), api.ScaleRequest{JobID: job.Metadata.JobID, Stage: 1, Workers: 2}))
	c.WaitJob(api.DefaultSourceCluster, "its worker and a reason", func(j api.Job) bool {
		return j.Started(1) == 1 && hasMessage(j, "cannot be reached", c.Nomad.Addr)
	})
	c.Nomad.Restart()
	job = c.WaitWorkers(api.DefaultSourceCluster, 2)
	expectSameProcesses(t, "after Nomad's restart", listWorkerProcesses(c.Installation, job)[:1], original)

	t.Log("a master that lost its state leaves the old job running, and avoids its id")
	c.KillMasters()
	testcluster.Must(t, os.RemoveAll(c.Masters[0].DataDir))
	c.RestartMasters()
	if fresh := c.CreateSource(api.DefaultSourceCluster, 1); fresh.Metadata.JobID != "PublishSource-2" {
		t.Errorf("the new job is %s", fresh.Metadata.JobID)
	}
	c.WaitPassing(api.DefaultSourceCluster, 3)
	expectSameProcesses(t, "after the state was lost", listWorkerProcesses(c.Installation, job)[:1], original)
}
