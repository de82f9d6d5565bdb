package builtin_test

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/cmd/mantid/internal/builtin"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// fakeHost stands in for the masters of a job that has one worker.
type fakeHost struct {
	*testplane.Directory
	t          *testing.T
	phase      atomic.Int32
	mu         sync.Mutex
	service    worker.Service
	assignment workerapi.Assignment
}

func (h *fakeHost) AdvancePhase(_ context.Context, phase api.Phase) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.phase.Store(int32(phase))
	h.assignment.Epoch++
	h.assignment.Members = slices.Clone(h.assignment.Members)
	h.assignment.Members[0].Phase = phase
	h.service.Assign(h.assignment)
	return nil
}

func (h *fakeHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	service := h.service
	h.mu.Unlock()
	service.ServeHTTP(w, r)
}

func (*fakeHost) RefreshAssignment(context.Context) {}
func (*fakeHost) Audit(api.AuditEntry)              {}
func (*fakeHost) Credentials() auth.Config          { return auth.Config{} }
func (h *fakeHost) Phase() api.Phase                { return api.Phase(h.phase.Load()) }
func (h *fakeHost) Abort(err error)                 { h.t.Errorf("worker aborted: %v", err) }

// start runs a built-in job of one stage, and returns once its worker has started. addr is where h is served, or "".
func (h *fakeHost) start(cluster, artifact, addr string, parameters ...api.Pair) worker.Service {
	h.mu.Lock()
	h.assignment = workerapi.Assignment{
		Epoch: 1, Cluster: cluster, JobID: cluster + "-1", UID: cluster, Artifact: artifact, Parameters: parameters,
		Stage: 1, Number: 1, NumStages: 1, Members: []workerapi.Member{{Stage: 1, Number: 1, Addr: addr}},
		SubmittedAt: time.Now().UnixMilli(),
	}
	service, err := builtin.Start(h.assignment, h, slog.New(slog.DiscardHandler))
	h.service = service
	h.mu.Unlock()
	testcluster.Must(h.t, err)
	h.t.Cleanup(func() { service.HandleReplacement() })
	testcluster.WaitUntil(h.t, "the job to start", func() error {
		return testcluster.Expect(h.Phase() == api.PhaseStarted, "its phase is %v", h.Phase())
	})
	return service
}
