//go:build integration

package soak

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/jobspecs"
	"github.com/mantid-io/mantid/publish"
)

// transientClient is something that comes, proves that it worked, and goes. Every visit
// uses names of its own, so that whatever is kept by name grows.
type transientClient struct {
	name string
	// A round has at least minimum visits, which begin no closer than spacing.
	minimum int
	spacing time.Duration
	visit   func(r *fixture, ctx context.Context, n int) error
}

// The minimum counts are above the allowance for goroutines and files, so that
// even the shortest run notices one that every subscription or publisher leaves.
var visitors = []transientClient{
	{"filters", 60, 60 * time.Millisecond, (*fixture).runFilter},
	{"tails", 30, 120 * time.Millisecond, (*fixture).tailJob},
	{"summaries", 2, time.Second, (*fixture).runSummary},
	{"publishers", 35, 100 * time.Millisecond, (*fixture).runPublisher},
	{"killed clients", 1, 3 * time.Second, (*fixture).runAndKillClients},
	{"jobs", 1, 10 * time.Second, (*fixture).runJob},
	{"Source Job workers", 1, 30 * time.Second, (*fixture).addAndRemoveSourceWorker},
}

var errAnswered = errors.New("a row came")

// readFirstRow hangs up on a stream at its first row.
func readFirstRow(read func(row func([]byte) error) error) error {
	if err := read(func([]byte) error { return errAnswered }); !errors.Is(err, errAnswered) {
		return cmp.Or(err, errors.New("the stream ended without a row"))
	}
	return nil
}

func (r *fixture) runQuery(ctx context.Context, query string) error {
	return readFirstRow(func(row func([]byte) error) error {
		return r.Client.Query(ctx, url.Values{"criterion": {query}}, api.Receiver{Row: row})
	})
}

func (r *fixture) runFilter(ctx context.Context, n int) error {
	return r.runQuery(ctx, fmt.Sprintf(`select n, field%d where status >= 200 and user != "x%[1]d"`, n))
}

func (r *fixture) runSummary(ctx context.Context, n int) error {
	return r.runQuery(ctx,
		fmt.Sprintf("select user, count(*) as c%d, p99(ms), count(distinct n) window 250ms group by user", n))
}

func (r *fixture) tailJob(ctx context.Context, n int) error {
	return readFirstRow(func(row func([]byte) error) error {
		return r.Client.Tail(ctx, r.source.Metadata.JobID, fmt.Sprintf("select n where n != -%d", n), api.Receiver{Row: row})
	})
}

// runPublisher leaves in good order.
func (r *fixture) runPublisher(ctx context.Context, n int) error {
	p, err := r.newPublisher(fmt.Sprint("app", n))
	if err != nil {
		return err
	}
	p.Stream(fmt.Sprint("stream", n))
	err = p.WaitReady(ctx)
	p.Stream(publish.DefaultStream).Publish([]byte(`{"n":1,"status":200,"user":"visitor"}`))
	return errors.Join(err, p.Close(ctx))
}

// runAndKillClients are a query and a publisher that say no goodbye.
func (r *fixture) runAndKillClients(ctx context.Context, n int) error {
	ctx, kill := context.WithCancel(ctx)
	defer kill()
	app := fmt.Sprint("doomed", n)
	query, publisher := r.command(ctx, "query", "--app", app, "select n"), r.command(ctx, "publish", "--app", app,
		"--wait", "1m", "--rate", "20")
	publisher.Stdin = strings.NewReader(strings.Repeat("{\"n\":1}\n", 2000))
	rows, err := query.StdoutPipe()
	if err == nil {
		err = errors.Join(query.Start(), publisher.Start())
	}
	if err == nil {
		_, err = bufio.NewReader(rows).ReadString('\n')
	}
	kill()
	_, _ = query.Wait(), publisher.Wait() // both say that they were killed
	return err
}

// runJob runs a query of two stages, in a cluster of its own.
func (r *fixture) runJob(ctx context.Context, n int) error {
	var def api.ClusterDefinition
	if _, err := api.Decode(jobspecs.PublishSource, &def); err != nil {
		return err
	}
	name, stage := fmt.Sprint("Visitor", n), def.JobDefinition.SchedulingInfo.Stages[1]
	stage.NumberOfInstances, stage.Machine.CPUCores = 1, 0.1
	def.JobDefinition.Name, def.JobDefinition.Artifact = name, api.MQLArtifact
	def.JobDefinition.SchedulingInfo.Stages = map[int]api.Stage{1: stage, 2: stage}
	def.JobDefinition.Parameters = []api.Pair{
		{Name: "query", Value: "select status, count(*) window 250ms group by status"},
	}
	if _, err := r.Client.CreateCluster(ctx, def); err != nil {
		return err
	}
	id := api.JobID(name, 1)
	if err := r.waitForJob(ctx, id, func(job api.Job) bool { return job.Metadata.State == api.JobLaunched }); err != nil {
		return err
	}
	if err := readFirstRow(
		func(row func([]byte) error) error { return r.Client.Tail(ctx, id, "", api.Receiver{Row: row}) }); err != nil {
		return err
	}
	if err := r.Client.SetEnabled(ctx, api.ClusterRequest{Name: name, User: "soak"}, false); err != nil {
		return err
	}
	return waitUntil(ctx, func() error { return r.Client.DeleteCluster(ctx, name, "soak") })
}

// addAndRemoveSourceWorker adds a worker to the Source Job, and takes it away.
func (r *fixture) addAndRemoveSourceWorker(ctx context.Context, _ int) error {
	id := r.source.Metadata.JobID
	for _, count := range []int{sourceWorkers + 1, sourceWorkers} {
		if err := r.Client.Scale(ctx, api.ScaleRequest{JobID: id, Stage: 1, Workers: count}); err != nil {
			return err
		}
		if err := r.waitForJob(ctx, id,
			func(job api.Job) bool { return len(job.Workers) == count && job.Started(1) == count }); err != nil {
			return err
		}
	}
	return nil
}

func (r *fixture) waitForJob(ctx context.Context, id string, ok func(api.Job) bool) error {
	return waitUntil(ctx, func() error {
		job, err := r.Client.Job(ctx, id)
		return cmp.Or(err, testcluster.Expect(ok(job), "job %s is %+v", id, job))
	})
}

// waitUntil is [testcluster.WaitUntil] for a goroutine that may not end the test.
func waitUntil(ctx context.Context, condition func() error) error {
	for {
		err := condition()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}
