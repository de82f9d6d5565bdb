package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// measureLaunch compares a submit with registering the very same Nomad job directly.
// The direct one is done once its processes exist; Mantid's must also have
// registered and begun to serve. Both end by timestamps, not by polling.
func (b *bench) measureLaunch() {
	b.onNomad(func(t testing.TB) {
		const rounds = 5
		c := testcluster.StartCluster(t, testcluster.Options{Masters: 3})
		b.printTable("Submit to all workers started, on Nomad with three masters (medians of alternating rounds)",
			"Workers", "Mantid", "Straight with Nomad", "Ratio", "Target")
		for _, workers := range []int{1, 4, 16} {
			def := testcluster.SourceDefinition(t, fmt.Sprint("Launch", workers), workers, nil)
			def.JobDefinition.SLAMin = 0
			must(c.Client.CreateCluster(context.Background(), def))
			var ours, theirs, ratios []float64
			for range rounds {
				jobID, through := timeSubmit(t, c, def.JobDefinition.Name, workers)
				straight := timeRegistration(t, c, jobID, workers)
				ours, theirs, ratios = append(ours, millis(through)), append(theirs, millis(straight)), append(ratios,
					float64(through)/float64(straight))
			}
			b.printRow("%d | %.0f ms | %.0f ms | %.2f | at most 1.25", workers, quantile(ours, 0.5), quantile(theirs, 0.5),
				quantile(ratios, 0.5))
		}
	})
}

// waitUntilSlowly is [testcluster.WaitUntil] at a pace that leaves the machine to what is measured.
func waitUntilSlowly(t testing.TB, what string, condition func() error) {
	pace := time.Tick(250 * time.Millisecond)
	testcluster.WaitUntil(t, what, func() error {
		<-pace
		return condition()
	})
}

func waitUntilStopped(t testing.TB, c *testcluster.Cluster, nomadID string) {
	waitUntilSlowly(t, nomadID+" to stop",
		func() error { return testcluster.Expect(len(c.Nomad.Allocations(nomadID)) == 0, "it runs") })
}

// timeSubmit times one job, and stops it.
func timeSubmit(
	t testing.TB,
	c *testcluster.Cluster,
	cluster string,
	workers int,
) (jobID string, duration time.Duration) {
	ctx, startTime := context.Background(), time.Now()
	job := must(c.Client.Submit(ctx, api.SubmitRequest{Name: cluster}))
	jobID = job.Metadata.JobID
	waitUntilSlowly(t, jobID+" to launch", func() (err error) {
		job, err = c.Client.Job(ctx, jobID)
		return cmp.Or(err,
			testcluster.Expect(job.Metadata.State == api.JobLaunched && job.Started(1) == workers, "it says %q", job.Messages))
	})
	check(c.Client.Kill(ctx, jobID, "bench", "measured"))
	waitUntilStopped(t, c, "mantid-"+jobID)
	return jobID, time.UnixMilli(job.Metadata.StartedAt).Sub(startTime)
}

// timeRegistration times a copy of a stopped job under an id that the masters ignore, and stops it.
func timeRegistration(t testing.TB, c *testcluster.Cluster, jobID string, workers int) time.Duration {
	nomad, id := c.Nomad.API, "straight-"+jobID
	job, _, err := nomad.Jobs().Info("mantid-"+jobID, nil)
	check(err)
	job.ID, job.Name, job.Meta, job.Stop = &id, &id, nil, new(false)
	// Its addresses are written out, so it does without the variable that Mantid's reads.
	task := job.TaskGroups[0].Tasks[0]
	artifact := task.Artifacts[0]
	_, path, _ := strings.Cut(*artifact.GetterSource, "}")
	task.Secrets, artifact.GetterSource = nil, new("http://"+c.Leader().Addr+path)
	task.Env[workerapi.EnvMasters], task.Env[workerapi.EnvCredential] = c.Leader().Addr, ""
	startTime := time.Now()
	_, _, err = nomad.Jobs().Register(job, nil)
	check(err)
	var duration time.Duration
	waitUntilSlowly(t, id+" to run", func() error {
		allocs := c.Nomad.Allocations(id)
		for _, alloc := range allocs {
			require(alloc.TaskStates[task.Name].Restarts == 0, "a worker of %s has failed, so the comparison is void", id)
			duration = max(duration, alloc.TaskStates[task.Name].StartedAt.Sub(startTime))
		}
		return testcluster.Expect(len(allocs) == workers, "%d run", len(allocs))
	})
	_, _, err = nomad.Jobs().Deregister(id, false, nil)
	check(err)
	waitUntilStopped(t, c, id)
	return duration
}
