// Package testmaster runs real masters over real Raft in the test's process, with a fake scheduler. The tests act as
// the workers. The tests in e2e add Nomad and processes.
package testmaster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/console"
	"github.com/mantid-io/mantid/raftstore"
)

// UnreachableScheduler fails every read. Tests embed it, and override the methods that they need.
type UnreachableScheduler struct{ master.Scheduler }

// Observe implements [master.Scheduler].
func (UnreachableScheduler) Observe(context.Context) (map[string]scheduler.ObservedJob, error) {
	return nil, errors.New("scheduler unreachable")
}

// Capacity implements [master.Scheduler].
func (UnreachableScheduler) Capacity(context.Context) (api.Capacity, error) {
	return api.Capacity{}, errors.New("scheduler unreachable")
}

// Watch implements [master.Scheduler].
func (UnreachableScheduler) Watch(context.Context, func(string)) {}

// Adopt implements [master.Scheduler].
func (UnreachableScheduler) Adopt(context.Context, string) error { return nil }

// ObserveJob implements [master.Scheduler].
func (UnreachableScheduler) ObserveJob(context.Context, string) (scheduler.ObservedJob, bool, error) {
	return scheduler.ObservedJob{}, false, errors.New("scheduler unreachable")
}

// CheckBuiltin requires a query of builtin:mql, and returns as notes the parameters of any job.
func CheckBuiltin(artifact string, parameters []api.Pair, stages int) (notes []string, err error) {
	if artifact == api.MQLArtifact && (len(parameters) == 0 || parameters[0].Name != "query") {
		return nil, errors.New("the query is missing")
	}
	for _, p := range parameters {
		notes = append(notes, fmt.Sprintf("%s is %s in %d stages", p.Name, p.Value, stages))
	}
	return notes, nil
}

// Master is a running master, with a client of its API.
type Master struct {
	*api.Client
	t         *testing.T
	Addr      string
	Store     *raftstore.Store
	Artifacts *artifacts.Store
	Stop      func()
}

// Start runs a master whose binary is a file that holds its node id.
func Start(t *testing.T, nodeID string, cfg master.Config) *Master {
	t.Helper()
	m, dir := &Master{t: t, Addr: testcluster.FreeAddr(t)}, t.TempDir()
	m.Client = testcluster.Connect(t, []string{m.Addr}).Client
	l, err := cfg.Auth.Listen(m.Addr)
	testcluster.Must(t, err)
	cfg.Scheduler, cfg.Log = cmp.Or[master.Scheduler](cfg.Scheduler, UnreachableScheduler{}),
		slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	testcluster.Must(t, os.WriteFile(filepath.Join(dir, "binary"), []byte(nodeID), 0o600))
	cfg.Artifacts, err = artifacts.Open(artifacts.Config{Dir: filepath.Join(dir, "artifacts"),
		Binary: filepath.Join(dir, "binary")})
	testcluster.Must(t, err)
	m.Store, err = raftstore.Open(raftstore.Config{NodeID: nodeID, HTTPAddr: m.Addr, RaftAddr: testcluster.FreeAddr(t),
		Auth: cfg.Auth, Log: cfg.Log})
	testcluster.Must(t, err)
	cfg.Store, cfg.CheckBuiltin, m.Artifacts = m.Store, CheckBuiltin, cfg.Artifacts
	cfg.Console = console.New(console.Links{})
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- master.Serve(ctx, l, cfg) }()
	m.Stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-served, m.Store.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(m.Stop)
	return m
}

// StartThree returns three masters that all name the first in Join, the leader first.
func StartThree(t *testing.T) []*Master {
	t.Helper()
	first := Start(t, "m1", master.Config{BootstrapExpect: 3})
	join := master.Config{BootstrapExpect: 3, Join: []string{first.Addr}}
	all := []*Master{first, Start(t, "m2", join), Start(t, "m3", join)}
	testcluster.WaitUntil(t, "a leader", func() error {
		all = append(all[1:], all[0])
		return all[0].Store.Confirm(t.Context())
	})
	return all
}

// Send makes a request with a JSON body and header pairs, and returns the response, whose body the test closes.
func (m *Master) Send(method, path, body string, header ...string) *http.Response {
	m.t.Helper()
	req, err := http.NewRequestWithContext(m.t.Context(), method, "http://"+m.Addr+path, strings.NewReader(body))
	testcluster.Must(m.t, err)
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := auth.Config{}.Client().Do(req)
	testcluster.Must(m.t, err)
	return resp
}

// Expect checks a request's status, and that its reply contains expected and matches the OpenAPI file.
func (m *Master) Expect(status int, expected, method, path, body string, header ...string) {
	m.t.Helper()
	resp := m.Send(method, path, body, header...)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != status || !strings.Contains(string(reply), expected) {
		m.t.Errorf("%s %s gave %s %.600s (%v), expected %d with %s", method, path, resp.Status, reply, err, status, expected)
	}
	if err := ValidateResponse(resp, reply); err != nil {
		m.t.Errorf("%s %s gave %s %.600s, which api/openapi.json does not allow: %.1000v", method, path, resp.Status, reply,
			err)
	}
}

// Launch creates a cluster, and a job with one worker that claims to be at addr.
func (m *Master) Launch(cluster, addr string) api.Job {
	m.t.Helper()
	def := testcluster.SourceDefinition(m.t, cluster, 1, nil)
	def.JobDefinition.SLAMin = 0
	_, err := m.CreateCluster(m.t.Context(), def)
	testcluster.Must(m.t, err)
	job, err := m.Submit(m.t.Context(), api.SubmitRequest{Name: cluster})
	testcluster.Must(m.t, err)
	_, err = workerapi.NewClient(m.Client).Register(m.t.Context(), workerapi.Registration{JobID: job.Metadata.JobID,
		Stage: 1, AllocID: "a", BootID: "b", Addr: addr, Phase: api.PhaseStarted})
	testcluster.Must(m.t, err)
	return job
}

// WaitForLatestFormat waits until the leader has raised the format version.
func (m *Master) WaitForLatestFormat() {
	m.t.Helper()
	testcluster.WaitUntil(m.t, "the latest format", func() error {
		return testcluster.Expect(m.Store.Format() == raftstore.LatestFormat, "the format is %d", m.Store.Format())
	})
}
