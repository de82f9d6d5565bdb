package job_test

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/internal/testing/testplane"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

// localJob runs one worker for each stage of a job in this process, and takes the role of the masters. A job of one
// stage opens no socket, and so can run under testing/synctest.
type localJob struct {
	t       *testing.T
	workers []*localWorker

	mu         sync.Mutex
	assignment workerapi.Assignment // the fields that all workers share
}

// localWorker implements [worker.Host].
type localWorker struct {
	*testplane.Directory
	job     *localJob
	stage   int
	phase   atomic.Int32
	service worker.Service
}

func startLocalJob(t *testing.T, stageCount int, declare func(*job.Job)) *localJob {
	l := &localJob{t: t, assignment: workerapi.Assignment{Epoch: 1, Cluster: "C", JobID: "C-1", NumStages: stageCount}}
	l.mu.Lock()
	defer l.mu.Unlock()
	for stage := 1; stage <= stageCount; stage++ {
		w := &localWorker{Directory: testplane.NewDirectory(), job: l, stage: stage}
		member := workerapi.Member{Stage: stage, Number: stage}
		if stageCount > 1 {
			member.Addr = testplane.Serve(t, http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
				l.mu.Lock()
				service := w.service
				l.mu.Unlock()
				service.ServeHTTP(response, request)
			}))
		}
		l.workers, l.assignment.Members = append(l.workers, w), append(l.assignment.Members, member)
	}
	for _, w := range l.workers {
		var err error
		w.service, err = jobbridge.Start(declare, w.getAssignment(), w, slog.New(slog.DiscardHandler))
		testcluster.Must(t, err)
		t.Cleanup(func() { w.service.HandleReplacement() })
	}
	return l
}

// startEpoch edits the assignment, and sends it to every worker.
func (l *localJob) startEpoch(edit func(*workerapi.Assignment)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.assignment.Epoch++
	l.assignment.Members = slices.Clone(l.assignment.Members)
	edit(&l.assignment)
	for _, w := range l.workers {
		w.service.Assign(w.getAssignment())
	}
}

func (l *localJob) reportWorkerFailure() {
	l.startEpoch(func(a *workerapi.Assignment) { a.Failures++ })
}

// drain stops the job. No worker has a replacement, which each reports with an error.
func (l *localJob) drain() {
	for _, w := range l.workers {
		_ = w.service.Drain(l.t.Context())
	}
}

func (l *localJob) getDroppedCount(reason string) (count int64) {
	for _, w := range l.workers {
		count += w.service.Report().Dropped[reason]
	}
	return count
}

func (l *localJob) waitUntil(description string, condition func() bool) {
	l.t.Helper()
	testcluster.WaitUntil(l.t, description, func() error { return testcluster.Expect(condition(), "not yet") })
}

// getAssignment needs the job's lock.
func (w *localWorker) getAssignment() workerapi.Assignment {
	assignment := w.job.assignment
	assignment.Stage, assignment.Number = w.stage, w.stage
	return assignment
}

func (w *localWorker) AdvancePhase(_ context.Context, phase api.Phase) error {
	w.phase.Store(int32(phase))
	w.job.startEpoch(func(a *workerapi.Assignment) { a.Members[w.stage-1].Phase = phase })
	return nil
}

func (w *localWorker) Phase() api.Phase { return api.Phase(w.phase.Load()) }
func (w *localWorker) Abort(err error) {
	w.job.t.Errorf("the worker of stage %d aborted: %v", w.stage, err)
}
func (*localWorker) RefreshAssignment(context.Context) {}
func (*localWorker) Audit(api.AuditEntry)              {}
func (*localWorker) Credentials() auth.Config          { return auth.Config{} }
