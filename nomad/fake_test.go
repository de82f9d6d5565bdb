package nomad

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

// fakeNomad is an in-memory Nomad API, so it also works under testing/synctest. A route that is not set is a 404.
type fakeNomad struct{ *http.ServeMux }

// newTestScheduler returns a scheduler for linux/amd64 that calls a new fakeNomad.
func newTestScheduler(t *testing.T) (*Scheduler, fakeNomad) {
	t.Helper()
	nomad := fakeNomad{http.NewServeMux()}
	server := httptest.NewTestServer(t, nomad)
	s, err := New(Config{Platform: "linux/amd64"})
	testcluster.Must(t, err)
	s.client, err = nomadapi.NewClient(&nomadapi.Config{Address: "http://nomad.test", HttpClient: server.Client()})
	testcluster.Must(t, err)
	s.logs = newLogReader(s.agent)
	return s, nomad
}

// reply answers a route with the JSON of what getBody returns at that time.
func (n fakeNomad) reply(pattern string, getBody func(*http.Request) any) {
	n.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Nomad-Index", "1")
		w.Header().Set("X-Nomad-LastContact", "0")
		_ = json.NewEncoder(w).Encode(getBody(r)) // the client reports a broken body
	})
}

// replyWith answers a route with a constant.
func (n fakeNomad) replyWith(pattern string, body any) {
	n.reply(pattern, func(*http.Request) any { return body })
}

// newAllocation returns a running allocation of stage 1 of the job Shop-1.
func newAllocation(id, index string, events ...*nomadapi.TaskEvent) *nomadapi.AllocationListStub {
	return &nomadapi.AllocationListStub{
		ID: id, JobID: "mantid-Shop-1", TaskGroup: "stage-1", Name: "mantid-Shop-1.stage-1[" + index + "]",
		DesiredStatus: nomadapi.AllocDesiredStatusRun, ClientStatus: nomadapi.AllocClientStatusRunning,
		TaskStates: map[string]*nomadapi.TaskState{taskName: {State: "running", StartedAt: time.Unix(1, 0), Events: events}},
	}
}
