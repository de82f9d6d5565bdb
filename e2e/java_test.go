//go:build integration

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/mql"
)

// javaApp plays Mantis's Java publisher. It reads replies by the library's own names, and not through package api.
type javaApp struct {
	t       *testing.T
	master  string
	jobID   string
	workers []string // HOST:PORT
	offers  []testplane.JavaOffer
	conns   map[string]*testplane.JavaConn
	posts   int
}

func startJavaApp(t *testing.T, master string) *javaApp {
	app := &javaApp{t: t, master: master, conns: map[string]*testplane.JavaConn{}}
	app.discover()
	app.poll()
	return app
}

func (a *javaApp) get(into any, path string, params ...string) {
	a.t.Helper()
	reply := testplane.Open(a.t, "http://"+a.master+path, params...)
	defer reply.Close()
	if err := json.NewDecoder(reply.Body).Decode(into); err != nil || reply.StatusCode != http.StatusOK {
		a.t.Fatalf("%s gave %s: %v", path, reply.Status, err)
	}
}

func (a *javaApp) discover() {
	var streams struct {
		Version  string
		Mappings map[string]map[string]string
	}
	if a.get(&streams, "/api/v1/mantis/publish/streamJobClusterMap", "app", "checkout"); streams.Version != "1" {
		a.t.Fatalf("the stream map is %+v", streams)
	}
	var info struct {
		JobID             string
		WorkerAssignments map[string]struct {
			Stage, NumWorkers *int
			Hosts             map[string]struct {
				Host, State string
				CustomPort  int
			}
		}
	}
	a.get(&info, "/jobClusters/discoveryInfo/"+streams.Mappings["checkout"]["__default__"])
	stage := info.WorkerAssignments["1"]
	if stage.Stage == nil || stage.NumWorkers == nil || stage.Hosts == nil {
		a.t.Fatalf("discovery gave %+v", info)
	}
	a.jobID, a.workers = info.JobID, nil
	for _, w := range stage.Hosts {
		if w.State == "Started" {
			a.workers = append(a.workers, net.JoinHostPort(w.Host, strconv.Itoa(w.CustomPort)))
		}
	}
}

// poll reports whether the workers agree.
func (a *javaApp) poll() (agreed bool) {
	agreed = true
	for i, addr := range a.workers {
		offers := testplane.JavaPoll(a.t, addr, "jobId", a.jobID, "app", "checkout")
		a.offers, agreed = offers, agreed && (i == 0 || slices.Equal(offers, a.offers))
	}
	return agreed
}

func (a *javaApp) waitForSubscriptions(n int) {
	testcluster.WaitUntil(a.t, "the workers to offer the queries", func() error {
		return testcluster.Expect(a.poll() && len(a.offers) == n, "one offers %v", a.offers)
	})
}

// publish posts an event, if it matches, to the next worker.
func (a *javaApp) publish(event string) {
	var queries []*mql.Query
	for _, offer := range a.offers {
		query, err := mql.Parse(offer.Query)
		testcluster.Must(a.t, err)
		queries = append(queries, query)
	}
	matcher := mql.NewIndex(queries).NewMatcher(nil, nil)
	matched, err := matcher.Match([]byte(event), 0)
	if testcluster.Must(a.t, err); len(matched) == 0 {
		return
	}
	var ids []string
	for _, i := range matched {
		ids = append(ids, a.offers[i].ID)
	}
	a.posts++
	addr := a.workers[a.posts%len(a.workers)]
	if a.conns[addr] == nil {
		a.conns[addr] = testplane.DialJava(a.t, addr)
	}
	a.conns[addr].Post(testplane.JavaEvent(string(matcher.Project(matched)), mql.DefaultStream, ids...))
}

func TestJavaPublisher_LosesNothingInAScaleIn(t *testing.T) {
	t.Parallel()
	dev := testcluster.StartDev(t)
	job := dev.Scale(dev.WaitWorkers(api.DefaultSourceCluster, 1), 2)
	app := startJavaApp(t, dev.Addr)
	query := startQuery(t, dev.Installation, "--app", "checkout",
		"Select n, token where status in (500, 503) and path like '/p_y'")
	if strings.Contains(query.Output(), "no publisher") {
		t.Errorf("the query overlooked a publisher that polls: %s", query.Output())
	}
	app.waitForSubscriptions(1)
	var expected []string
	publish := func() {
		n := len(expected)
		app.publish(fmt.Sprintf(`{"n":%d,"status":503,"path":"/pay","token":"secret","other":1}`, n))
		app.publish(`{"n":-1,"status":500,"path":"/pony"}`)
		app.publish(`{"n":-2,"status":200,"path":"/pay"}`)
		expected = append(expected, fmt.Sprintf(`{"n":%d,"token":"***"}`, n))
	}
	publish()

	t.Log("the library goes on posting to a worker that is leaving, until it next looks")
	testcluster.Must(t, dev.Client.Scale(t.Context(), api.ScaleRequest{JobID: job.Metadata.JobID, Stage: 1, Workers: 1}))
	watcher := &javaApp{t: t, master: dev.Addr}
	testcluster.WaitUntil(t, "discovery to drop the worker", func() error {
		watcher.discover()
		return testcluster.Expect(len(watcher.workers) == 1, "it lists %v", watcher.workers)
	})
	pace := time.NewTicker(100 * time.Millisecond)
	defer pace.Stop()
	for refresh := time.Now().Add(5 * time.Second); (<-pace.C).Before(refresh); {
		app.poll()
		publish()
	}
	app.discover()
	dev.WaitStage(job, 1, 1)
	publish()
	if got := stopQuery(t,
		query); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(expected))) ||
		app.posts != 2*len(expected) {
		t.Errorf("%d posts gave the rows %v, expected %v", app.posts, got, expected)
	}
}

func TestJavaPublisher_WorksOnNomad(t *testing.T) {
	t.Parallel()
	c := testcluster.StartCluster(t, testcluster.Options{})
	job := c.CreateSource(api.DefaultSourceCluster, 1)
	registered, _, err := c.Nomad.API.Jobs().Info("mantid-"+job.Metadata.JobID, nil)
	testcluster.Must(t, err)
	w, ports := job.Workers[0], registered.TaskGroups[0].Tasks[0].Resources.Networks[0].DynamicPorts
	if len(ports) != 2 ||
		!slices.Contains(c.WorkerEnv(w), fmt.Sprintf("%s=%s:%d", workerapi.EnvCustomListen, w.Host, w.CustomPort)) {
		t.Fatalf("Nomad gives the ports %v, and the worker is %+v", ports, w)
	}
	app := startJavaApp(t, c.Masters[0].Addr)
	merged := testplane.Open(t, "http://"+c.Masters[0].Addr+"/api/v1/jobconnectbyid/"+job.Metadata.JobID,
		"criterion", "select path where ms > 800", "filter", "pay", "sampleMSec", "50", "mantis.meta.sourceName", "true")
	app.waitForSubscriptions(1)
	app.publish(`{"path":"/cart","ms":912}`)
	app.publish(`{"path":"/pay","ms":912,"user":"u"}`)
	merged.Expect(`{"path":"/pay","ms":912,"mantis.meta.sourceName":"PublishSource"}`)
}
