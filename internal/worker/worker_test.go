package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/workerapi"
)

func receive[T any](t *testing.T, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(testcluster.WaitTimeout):
		t.Fatalf("no %T came", value)
	}
	return value
}

// scriptedMaster accepts every registration, and answers each blocking query
// with the next status that the test sends.
type scriptedMaster struct {
	*httptest.Server
	registrations chan workerapi.Registration
	statuses      chan int
	desiredCount  atomic.Int32
	responseCount atomic.Uint64
}

func startMaster(t *testing.T) *scriptedMaster {
	m := &scriptedMaster{registrations: make(chan workerapi.Registration, 16), statuses: make(chan int)}
	m.desiredCount.Store(3)
	m.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a := workerapi.Assignment{
			Epoch: 7, Cluster: "Shop", JobID: "Shop-1", Stage: 1, Index: 2,
			StageWorkers: int(m.desiredCount.Load()), Artifact: api.PublishSourceArtifact,
		}
		if strings.HasSuffix(r.URL.Path, "/report") {
			return
		}
		if r.Method == http.MethodPost {
			var reg workerapi.Registration
			_ = json.NewDecoder(r.Body).Decode(&reg)
			m.registrations <- reg
		} else {
			select {
			case status := <-m.statuses:
				a.Epoch, a.StageWorkers = 7+m.responseCount.Add(1), int(m.desiredCount.Load())
				w.Header().Set(api.IndexHeader, "8")
				w.WriteHeader(status)
			case <-r.Context().Done():
			}
		}
		_ = json.NewEncoder(w).Encode(a)
	}))
	t.Cleanup(m.Close)
	return m
}

// respondUntil answers blocking queries until ch has a value, since one response
// may go to a query that the worker has just canceled.
func respondUntil[T any](t *testing.T, m *scriptedMaster, ch <-chan T) T {
	t.Helper()
	for timeout := time.After(testcluster.WaitTimeout); ; {
		select {
		case m.statuses <- http.StatusOK:
		case value := <-ch:
			return value
		case <-timeout:
			t.Fatal("the worker did not act on its assignment")
		}
	}
}

// echoService serves its cluster's name, and drains until the test lets it finish.
type echoService struct {
	prometheus.Collector
	cluster  string
	draining chan context.Context
	finish   chan struct{}
}

func (e echoService) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	_, canHijack := w.(http.Hijacker)
	fmt.Fprint(w, e.cluster, " ", canHijack)
}

func (e echoService) Drain(ctx context.Context) error {
	e.draining <- ctx
	<-e.finish
	return nil
}

func (echoService) Assign(workerapi.Assignment) {}
func (echoService) HandleReplacement() bool     { return false }
func (echoService) Report() api.Report          { return api.Report{} }

type process struct {
	echoService
	t      *testing.T
	env    Env
	signal context.CancelFunc
	stdin  *io.PipeWriter
	exited chan error
}

func newTestEnv(t *testing.T) Env {
	dir := t.TempDir()
	return Env{
		JobID: "Shop-1", Stage: 1, Index: 2, AllocID: "a", Listen: testcluster.FreeAddr(t),
		StateDir: dir, HasParentPipe: true,
		Masters: []string{testcluster.FreeAddr(t)}, ResolveMasters: func(context.Context) ([]string, error) {
			listed, err := os.ReadFile(filepath.Join(dir, "masters"))
			return []string{string(listed)}, cmp.Or(err, testcluster.Expect(len(listed) > 0, "none is listed"))
		},
	}
}

func (e Env) listMaster(t *testing.T, m *scriptedMaster) {
	testcluster.Must(t, os.WriteFile(filepath.Join(e.StateDir, "masters"), []byte(m.Listener.Addr().String()), 0o600))
}

func startProcess(t *testing.T, env Env, startErr error) *process {
	stdin, parent := io.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	p := &process{t: t, env: env, signal: cancel, stdin: parent, exited: make(chan error, 1)}
	p.echoService = echoService{
		Collector: prometheus.NewGauge(prometheus.GaugeOpts{Name: "echo_gauge"}),
		draining:  make(chan context.Context, 1), finish: make(chan struct{}),
	}
	t.Cleanup(func() { parent.Close() })
	start := func(assignment workerapi.Assignment, host Host) (Service, error) {
		if startErr == nil {
			go func() { _ = host.AdvancePhase(ctx, api.PhaseStarted) }()
		}
		service := p.echoService
		service.cluster = assignment.Cluster
		return service, startErr
	}
	go func() {
		p.exited <- Run(ctx, Config{Env: env, Stdin: stdin, Log: slog.New(slog.DiscardHandler), Start: start})
	}()
	return p
}

func (p *process) expectResponse(path string, status int, expected string) {
	p.t.Helper()
	testcluster.WaitUntil(p.t, path+" to say "+expected, func() error {
		client := auth.Config{}.Client()
		defer client.CloseIdleConnections()
		resp, err := client.Get("http://" + p.env.Listen + path)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		isExpected := resp.StatusCode == status && strings.Contains(string(body), expected)
		return testcluster.Expect(isExpected, "%s %s %v", resp.Status, body, err)
	})
}

func (p *process) stop() {
	p.signal()
	close(p.finish)
	testcluster.Must(p.t, receive(p.t, p.exited))
}

func TestWorker_RegistersAndFollowsItsAssignment(t *testing.T) {
	env, master := newTestEnv(t), startMaster(t)
	p := startProcess(t, env, nil)
	p.expectResponse("/healthz", http.StatusServiceUnavailable, "waiting for its first assignment")

	env.listMaster(t, master)
	first, second := receive(t, master.registrations), receive(t, master.registrations)
	expected := workerapi.Registration{
		JobID: "Shop-1", Stage: 1, Index: 2, AllocID: "a", BootID: first.BootID, Addr: env.Listen,
	}
	if !reflect.DeepEqual(first, expected) || second.Phase != api.PhaseStarted || second.BootID != first.BootID {
		t.Fatalf("it registered as %+v and then %+v", first, second)
	}
	p.expectResponse("/healthz", http.StatusOK, "OK")
	p.expectResponse("/any/path", http.StatusOK, "Shop true")
	p.expectResponse("/metrics", http.StatusOK, "echo_gauge")
	master.statuses <- http.StatusOK
	p.expectResponse("/metrics", http.StatusOK, "mantid_worker_assignment_epoch 8")

	t.Log("after a 404, it registers again, with whichever master is listed by then")
	moved := startMaster(t)
	env.listMaster(t, moved)
	master.statuses <- http.StatusNotFound
	again := receive(t, moved.registrations)
	if !again.IsRepeat || again.BootID != first.BootID || again.Phase != api.PhaseStarted {
		t.Errorf("it came back as %+v", again)
	}
	p.stop()

	t.Log("restarted with no master, it serves from its cache, and reports when one returns")
	testcluster.Must(t, os.Remove(filepath.Join(env.StateDir, "masters")))
	p = startProcess(t, env, nil)
	p.expectResponse("/", http.StatusOK, "Shop true")
	env.listMaster(t, master)
	if restarted := receive(t, master.registrations); restarted.IsRepeat || restarted.BootID == first.BootID {
		t.Errorf("the new process registered as %+v", restarted)
	}
	p.stop()
}

func TestWorker_DrainsBeforeItClosesItsPort(t *testing.T) {
	for name, tc := range map[string]struct {
		end             func(*process)
		hasShortTimeout bool
	}{
		"signal":         {func(p *process) { p.signal() }, false},
		"parent asks":    {func(p *process) { _, _ = io.WriteString(p.stdin, "\n") }, false},
		"parent is gone": {func(p *process) { p.stdin.Close() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			testcluster.Must(t, env.storeAssignment(workerapi.Assignment{
				Cluster: "Shop", JobID: env.JobID, Stage: env.Stage, Epoch: 1, StageWorkers: 1,
				Artifact: api.PublishSourceArtifact,
			}))
			p := startProcess(t, env, nil)
			p.expectResponse("/healthz", http.StatusOK, "OK")
			tc.end(p)
			drainCtx := receive(t, p.draining)
			select {
			case <-drainCtx.Done():
			case <-time.After(4 * orphanDrainTimeout):
			}
			if (drainCtx.Err() != nil) != tc.hasShortTimeout {
				t.Errorf("the drain's context has the error %v", drainCtx.Err())
			}
			p.expectResponse("/healthz", http.StatusServiceUnavailable, "draining")
			p.expectResponse("/", http.StatusOK, "Shop")
			p.stop()
		})
	}
}

func TestWorker_FailsItsJobIfTheServiceCannotStart(t *testing.T) {
	env, master := newTestEnv(t), startMaster(t)
	env.listMaster(t, master)
	p := startProcess(t, env, errors.New("broken"))
	if _, second := receive(t, master.registrations), receive(t, master.registrations); second.Failure != "broken" {
		t.Errorf("it registered as %+v", second)
	}
	p.stop()
}

func TestWorker_DrainsWhenSurplusAndRestartsWhenDesiredAgain(t *testing.T) {
	env, master := newTestEnv(t), startMaster(t)
	env.listMaster(t, master)
	p := startProcess(t, env, nil)
	for receive(t, master.registrations).Phase != api.PhaseStarted {
		continue
	}
	master.desiredCount.Store(2)
	respondUntil(t, master, p.draining)
	close(p.finish)
	if reg := receive(t, master.registrations); reg.Phase != api.PhaseDrained {
		t.Errorf("it registered as %+v", reg)
	}
	master.desiredCount.Store(3)
	err := respondUntil(t, master, p.exited)
	if err == nil || !strings.Contains(err.Error(), "below the desired count again") {
		t.Errorf("Run returned %v", err)
	}
}

func TestLoadAssignment_IgnoresAnotherJob(t *testing.T) {
	env := newTestEnv(t)
	testcluster.Must(t, env.storeAssignment(workerapi.Assignment{JobID: "Other-1", Stage: env.Stage}))
	if a, ok := env.loadAssignment(); ok {
		t.Errorf("it would serve %+v", a)
	}
}
