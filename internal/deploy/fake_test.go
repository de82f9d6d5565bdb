package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// fakeMaster serves the cluster C on loopback. A submitted job is at once in nextState.
type fakeMaster struct {
	mux    *http.ServeMux
	client *api.Client

	mu        sync.Mutex
	cluster   *api.Cluster
	jobs      []api.Job
	nextState api.JobState
	// writes names each request that changed the state.
	writes []string
}

func newFakeMaster(t *testing.T) *fakeMaster {
	m := &fakeMaster{mux: http.NewServeMux(), nextState: api.JobLaunched}
	server := httptest.NewServer(m.mux)
	t.Cleanup(server.Close)
	var err error
	m.client, err = api.NewClient(api.ClientConfig{Addrs: []string{server.URL}})
	testcluster.Must(t, err)

	handle(m, "GET /jobClusters/C", func(*http.Request, struct{}) any {
		if m.cluster == nil {
			return nil
		}
		return m.cluster
	})
	handle(m, "POST /jobClusters", m.define)
	handle(m, "PUT /jobClusters/C", m.define)
	handle(m, "GET /jobClusters/C/scalerRules", func(*http.Request, struct{}) any { return []api.ScalerRule{} })
	handle(m, "POST /jobClusters/C/actions/plan", func(*http.Request, struct{}) any { return api.Placement{} })
	handle(m, "POST /jobClusters/C/actions/updateSla", func(_ *http.Request, req api.SLARequest) any {
		m.writes = append(m.writes, fmt.Sprint("sla ", req.Min))
		m.cluster.SLA = api.SLA{Min: req.Min, Max: req.Max}
		return struct{}{}
	})
	handle(m, "GET /jobClusters/C/jobs", func(r *http.Request, _ struct{}) any {
		return api.Page[api.Job]{List: slices.DeleteFunc(slices.Clone(m.jobs), func(job api.Job) bool {
			return r.FormValue("activeOnly") == "true" && !job.Metadata.State.Live()
		})}
	})
	handle(m, "POST /jobs", m.submit)
	handle(m, "/jobs/{id}", func(r *http.Request, _ struct{}) any {
		_, number, ok := api.SplitJobID(r.PathValue("id"))
		if !ok || number > len(m.jobs) {
			return nil
		}
		if r.Method == http.MethodDelete {
			m.writes = append(m.writes, "stop "+r.PathValue("id"))
			m.jobs[number-1].Metadata.State = api.JobCompleted
		}
		return m.jobs[number-1]
	})
	return m
}

// handle serves a route below /api/v1 with m locked. A nil result is a 404.
func handle[T any](m *fakeMaster, route string, serve func(*http.Request, T) any) {
	m.mux.HandleFunc(strings.Replace(route, "/", "/api/v1/", 1), func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		var body T
		_ = json.NewDecoder(r.Body).Decode(&body) // most requests have none
		result := serve(r, body)
		if result == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(result) // the client reports a broken body
	})
}

func (m *fakeMaster) define(_ *http.Request, def api.ClusterDefinition) any {
	old := cmp.Or(m.cluster, &api.Cluster{})
	def.JobDefinition.Version = cmp.Or(def.JobDefinition.Version, fmt.Sprint("v", len(old.Versions)+1))
	c := clusterdef.NewCluster(def)
	c.Versions, c.LastJobCount = append(slices.Clone(old.Versions), c.Latest()), old.LastJobCount
	m.cluster, m.writes = &c, append(m.writes, fmt.Sprintf("define %s with min %d", c.LatestVersion, c.SLA.Min))
	return c
}

func (m *fakeMaster) submit(_ *http.Request, req api.SubmitRequest) any {
	m.cluster.LastJobCount++
	version, id := m.cluster.Latest(), api.JobID("C", m.cluster.LastJobCount)
	job := api.Job{Version: version.Version, Metadata: api.JobMetadata{
		JobID: id, State: m.nextState, Artifact: version.Artifact, Parameters: version.Parameters,
	}}
	if m.nextState == api.JobLaunched {
		job.Metadata.StartedAt = 1
	} else {
		job.Messages = []string{"no capacity"}
	}
	stages := clusterdef.NormalizeStages(*req.SchedulingInfo).Stages
	for n := 1; n <= len(stages); n++ {
		job.Stages = append(job.Stages, api.JobStage{
			JobID: id, Stage: n, NumWorkers: stages[n].NumberOfInstances, Machine: stages[n].Machine,
			Scalable: stages[n].Scalable, ScalingPolicy: stages[n].ScalingPolicy, Mode: api.ModeManual,
		})
	}
	m.jobs, m.writes = append(m.jobs, job), append(m.writes, "submit "+id)
	return job
}

// update calls change with m locked.
func (m *fakeMaster) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// expectWrites checks the writes since its last call.
func (m *fakeMaster) expectWrites(t *testing.T, expected ...string) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.writes, expected) {
		t.Errorf("the writes are %q, expected %q", m.writes, expected)
	}
	m.writes = nil
}

// applyBaseFile plans and applies baseFile with edits. It does not wait for a job that has not launched.
func (m *fakeMaster) applyBaseFile(t *testing.T, edits ...string) (Result, error) {
	t.Helper()
	plan, err := Prepare(t.Context(), m.client, parseBaseFile(t, edits...))
	testcluster.Must(t, err)
	defer plan.Close()
	return plan.Apply(t.Context(), m.client, Options{Wait: -time.Second, Note: func(string) {}})
}

func expectError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got the error %v, expected one with %q", err, expected)
	}
}
