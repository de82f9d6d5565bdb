package httpapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/master/reconcile"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

// workerKeyHeader carries a worker's public key to the leader, which does not see the certificate of a request that a
// follower forwards.
const workerKeyHeader = "X-Mantid-Worker-Key"

// workerHandlers serves the routes of package workerapi.
type workerHandlers struct {
	store            *raftstore.Store
	writer           *replica.Writer
	caches           *leader.Caches
	sealer           *security.Sealer
	issuer           security.Issuer
	forwarder        *forwarder
	heartbeatTimeout time.Duration
	log              *slog.Logger
}

func (h *workerHandlers) registerWorker(r *request) (response, error) {
	var registration workerapi.Registration
	if err := r.decodeWithPathVar(&registration, "id", "jobId", &registration.JobID); err != nil {
		return response{}, err
	}
	if err := h.recordZombie(r.Context(), registration); err != nil {
		return response{}, err
	}
	registration.IntakeSpans = nil
	jobID := registration.JobID
	observed := h.caches.Observed.Get(jobID)
	var movedAllocIDs []string
	// Every worker registers again after an outage, and one whose job is unknown retries forever. Neither should cost
	// a log entry.
	changesState, err := replica.Read(h.store, func(s *raftstore.State) (bool, error) {
		job, err := s.LiveJob(jobID)
		if err != nil {
			return false, err
		}
		if job.Worker(registration.BootID) == nil && observed.IsAllocationEvicted(registration.AllocID) {
			return false, api.Errorf(http.StatusConflict,
				"the scheduler does not list %s among the live allocations of job %s", registration.AllocID, jobID)
		}
		movedAllocIDs = reconcile.ListStoppedAllocations(job, observed.ObservedJob)
		return job.CheckRegistration(registration)
	})
	if changesState {
		_, err = h.writer.Apply(r.Context(), raftstore.Command{
			Register: &registration, AckedWatermark: h.caches.Reports.GetAckedWatermark(jobID), StoppedAllocIDs: movedAllocIDs,
		})
	}
	if err != nil {
		return response{}, err
	}
	return respondOK(replica.Read(h.store, func(s *raftstore.State) (*workerapi.Assignment, error) {
		return h.buildAssignment(s, jobID, registration.BootID)
	}))
}

// recordZombie records the events that an evicted worker has consumed since its eviction. That must precede the
// rejection of its registration, after which it may exit.
func (h *workerHandlers) recordZombie(ctx context.Context, registration workerapi.Registration) error {
	var zombie *raftstore.ZombieIntake
	h.store.View(func(s *raftstore.State) {
		if job := s.Jobs[registration.JobID]; job != nil && job.State.Live() {
			zombie = job.FindZombieIntake(registration)
		}
	})
	if zombie == nil {
		return nil
	}
	h.log.Info("an evicted worker has consumed events, so their windows are flagged as partial",
		"job", registration.JobID, "allocation", registration.AllocID)
	_, err := h.writer.Apply(ctx, raftstore.Command{RecordZombieIntake: zombie})
	return err
}

func (h *workerHandlers) getAssignment(r *request) (response, error) {
	return serveBlockingQuery(r, h.store, replica.JobSubject(r.pathVar("id")),
		func(s *raftstore.State) (*workerapi.Assignment, uint64, error) {
			assignment, err := h.buildAssignment(s, r.pathVar("id"), r.pathVar("bootId"))
			if err != nil {
				return nil, 0, err
			}
			return assignment, assignment.Epoch, nil
		})
}

// getLiveWorker is a 410 once the job has ended, and a 404 once the worker has been replaced.
func getLiveWorker(s *raftstore.State, jobID, bootID string) (*raftstore.Job, *raftstore.Worker, error) {
	job, err := s.LiveJob(jobID)
	if err != nil {
		return nil, nil, err
	}
	worker := job.Worker(bootID)
	if worker == nil {
		err = newUnknownWorkerError(jobID, bootID)
	}
	return job, worker, err
}

func newUnknownWorkerError(jobID, bootID string) error {
	return api.Errorf(http.StatusNotFound,
		"job %s has no worker with the boot id %q; it was replaced, or must register", jobID, bootID)
}

// buildAssignment returns a pointer, since copies of the value would double the stack of every blocking query.
func (h *workerHandlers) buildAssignment(s *raftstore.State, jobID, bootID string) (*workerapi.Assignment, error) {
	job, worker, err := getLiveWorker(s, jobID, bootID)
	if job != nil && job.Reregistration != nil {
		err = api.Errorf(http.StatusTooEarly,
			"job %s was restored, and waits for %s to register; register again",
			jobID, humanize.Count(len(job.Reregistration.Awaited), "more worker"))
	}
	if err != nil {
		return nil, err
	}
	parameters, err := h.sealer.GetWorkerParameters(s, job)
	if err != nil {
		return nil, err
	}
	members := make([]workerapi.Member, 0, len(job.Workers))
	for i := range job.Workers {
		if w := &job.Workers[i]; w.Phase != api.PhaseDrained {
			members = append(members, workerapi.Member{
				Stage: w.Stage, Index: w.Index, Number: w.Number, Addr: w.Addr, Phase: w.Phase,
			})
		}
	}
	return &workerapi.Assignment{
		Epoch: job.Epoch, Cluster: job.Cluster, JobID: job.ID, UID: job.UID, SubmittedAt: job.SubmittedAt,
		Stage: worker.Stage, Index: worker.Index, Number: worker.Number,
		StageWorkers: job.DesiredCount(worker.Stage), NumStages: len(job.Counts), Members: members,
		Artifact: job.Request.Artifact, Parameters: parameters,
		Failures: job.Failures, LostSince: job.LostSince, ZombieSpan: job.ZombieSpan,
	}, nil
}

// putReport does not confirm leadership for each report. A report that a deposed leader takes is only lost.
func (h *workerHandlers) putReport(r *request) (response, error) {
	if h.store.IsLeader() {
		return h.storeReport(r)
	}
	return h.forwarder.callLeader(r, h.storeReport, 0)
}

func (h *workerHandlers) storeReport(r *request) (response, error) {
	var report api.Report
	if err := json.Unmarshal(r.body, &report); err != nil {
		return response{}, newBadRequest("the body is not a report: %v", err)
	}
	jobID, bootID := r.pathVar("id"), r.pathVar("bootId")
	var drops *raftstore.SinkDrops
	reply, err := replica.Read(h.store, func(s *raftstore.State) (response, error) {
		job, err := s.Job(jobID)
		if err != nil {
			return response{}, err
		}
		worker := job.Worker(bootID)
		if worker == nil {
			return response{}, newUnknownWorkerError(jobID, bootID)
		}
		h.caches.Reports.Put(jobID, worker.Number, workerapi.TruncateReport(report))
		// In a rolling upgrade, each attempt would probe every master.
		hasCounts := report.ThrottledRows > 0 || report.Dropped[string(wire.SinkFailed)] > 0
		if s.Format() >= 2 || !job.State.Live() && hasCounts {
			drops = job.FindSinkDrops(worker, report, time.Now().UnixMilli())
		}
		_, err = s.LiveJob(jobID) // a 410 has the worker drain
		return response{status: http.StatusNoContent, index: h.issuer.GetAccessVersion(s)}, err
	})
	if drops != nil {
		h.recordSinkDrops(r.Context(), drops)
	}
	return reply, err
}

// recordSinkDrops outlasts ctx, since the worker may be about to exit.
func (h *workerHandlers) recordSinkDrops(ctx context.Context, drops *raftstore.SinkDrops) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loop.CallTimeout)
	defer cancel()
	_, err := h.writer.Apply(ctx, raftstore.Command{RecordSinkDrops: drops})
	if err != nil {
		h.log.Warn("cannot record that the sink of a job lacks results",
			"job", drops.JobID, "dropped", drops.RowCount, "backlog", drops.Backlog.RowCount, "error", err)
	}
}

// withWorkerKey sets workerKeyHeader from the client certificate. Only a master may set that header itself.
func withWorkerKey(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
			if certificate := r.TLS.PeerCertificates[0]; !slices.Contains(certificate.DNSNames, auth.MasterName) {
				r.Header.Set(workerKeyHeader, base64.StdEncoding.EncodeToString(certificate.RawSubjectPublicKeyInfo))
			}
		}
		next(w, r)
	}
}

func (h *workerHandlers) getAccess(r *request) (response, error) {
	publicKeyDER, _ := base64.StdEncoding.DecodeString(r.Header.Get(workerKeyHeader)) // a partial key does not parse
	return respondOK(h.issuer.GetWorkerAccess(r.pathVar("id"), publicKeyDER))
}

// checkJobIsLive tells a worker whether a job that reads from it has ended, and so has lost its rights.
func (h *workerHandlers) checkJobIsLive(r *request) (response, error) {
	jobID, uid := r.URL.Query().Get("jobId"), r.URL.Query().Get("uid")
	observed := h.caches.Observed.Get(jobID)
	var hasEnded bool
	h.store.View(func(s *raftstore.State) {
		if job := s.Jobs[jobID]; job != nil && job.UID == uid {
			// A job that has just ended may still be draining.
			hasEnded = !job.State.Live() && time.Since(time.UnixMilli(job.EndedAt)) > h.heartbeatTimeout
		} else {
			// An unknown job keeps its rights while the scheduler may run it.
			hasEnded = observed.IsCurrent && (observed.UID != uid || observed.Stopped)
		}
	})
	if hasEnded {
		return response{},
			api.Errorf(http.StatusGone, "job %.200s has ended, so its certificate is no longer accepted", jobID)
	}
	return response{status: http.StatusNoContent}, nil
}
