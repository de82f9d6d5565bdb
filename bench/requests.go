package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
)

// sendRequest makes an HTTP request, and copies the reply to out.
func sendRequest(method, address, body string, out io.Writer) {
	req := must(http.NewRequestWithContext(context.Background(), method, address, strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/json")
	resp := must(http.DefaultClient.Do(req)) //nolint:bodyclose // closed below
	defer resp.Body.Close()
	require(resp.StatusCode/100 == 2, "%s answered %s", address, resp.Status)
	must(io.Copy(out, resp.Body))
}

// A lookup is one question to the masters, through each interface.
type lookup struct {
	name, path string
	call       func(context.Context, *api.Client) error
	// command is empty where there is none.
	command string
	// reply returns what the reply decodes into.
	reply func() any
}

func newLookup[T, R any](name, path, command string, call func(*api.Client, context.Context) (R, error)) lookup {
	return lookup{
		name,
		path,
		func(ctx context.Context, c *api.Client) error { _, err := call(c, ctx); return err },
		command,
		func() any { return new(T) },
	}
}

func listLookups() []lookup {
	job := fleetJob(7)
	cluster, _, _ := api.SplitJobID(job)
	return []lookup{
		newLookup[api.Overview]("The overview", "/overview", "", (*api.Client).Overview),
		newLookup[api.Job]("A job", "/jobs/"+job, "job status "+job,
			func(c *api.Client, ctx context.Context) (api.Job, error) { return c.Job(ctx, job) }),
		newLookup[api.Cluster]("A cluster", "/jobClusters/"+cluster, "cluster status "+cluster,
			func(c *api.Client, ctx context.Context) (api.Cluster, error) { return c.Cluster(ctx, cluster) }),
		newLookup[api.Page[api.Cluster]]("All clusters", "/jobClusters", "cluster list", (*api.Client).Clusters),
		newLookup[api.Page[api.CompactJob]]("All jobs, in brief", "/jobs?compact=true", "job list",
			func(c *api.Client, ctx context.Context) ([]api.CompactJob, error) {
				return c.CompactJobs(ctx, api.JobFilter{})
			}),
		newLookup[api.Page[api.Job]]("All jobs and workers", "/jobs", "job list --json",
			func(c *api.Client, ctx context.Context) ([]api.Job, error) { return c.Jobs(ctx, api.JobFilter{}) }),
	}
}

// measureRequests times the masters' answers against a bare server that holds them ready, and only encodes them.
func (b *bench) measureRequests() {
	f := newFleet()
	defer f.close()
	mantid := (&installation{dir: f.dir}).build("..", "./cmd/mantid")
	check(os.Setenv("MANTID_ADDR", f.addr))
	run := func(args string) func() {
		return newCommandRunner(append([]string{mantid}, strings.Fields(args)...)...)
	}
	get := func(address string) func() { return func() { sendRequest(http.MethodGet, address, "", io.Discard) } }
	b.printTable("A master's answers in ms, and against their floors", "Answer", "Jobs", "HTTP", "Go", "Command")
	have := 0
	for _, jobs := range []int{fleetJobs / 10, fleetJobs} {
		f.add(have, jobs)
		have = jobs
		for _, l := range listLookups() {
			address, ready := "http://"+f.addr+"/api/v1"+l.path, l.reply()
			var text strings.Builder
			sendRequest(http.MethodGet, address, "", &text)
			reply := []byte(text.String())
			check(json.Unmarshal(reply, ready))
			bare := httptest.NewServer(
				http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { check(json.NewEncoder(w).Encode(ready)) }))
			t := b.measureMedians(get(bare.URL), get(address), func() { check(json.Unmarshal(reply, l.reply())) },
				func() { check(l.call(context.Background(), f.Client)) }, run("version"), run(l.command))
			bare.Close()
			encoded, decoded, started := t[0], t[0]+t[2], t[0]+t[2]+t[4]
			cell := func(exists bool, duration, floor time.Duration) string {
				if !exists {
					return ""
				}
				return fmt.Sprintf("%.2f (%.1f)", millis(duration), float64(duration)/float64(floor))
			}
			b.printRow("%s | %d | %s | %s | %s", l.name, jobs, cell(true, t[1], encoded), cell(true, t[3], decoded),
				cell(l.command != "", t[5], started))
		}
	}
}
