package httpapi

import (
	"context"
	"log/slog"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/scheduler"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// unknownJobHandlers serves the jobs that the scheduler runs and the state has no record of.
type unknownJobHandlers struct {
	store     *raftstore.Store
	commands  *commandWriter
	scheduler Scheduler
	log       *slog.Logger
}

// observeJobs asks the scheduler on behalf of a request. A failure is a 502.
func observeJobs(ctx context.Context, s Scheduler) (map[string]scheduler.ObservedJob, error) {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	observed, err := s.Observe(ctx)
	if err != nil {
		return nil, api.Errorf(http.StatusBadGateway, "cannot list the scheduler's jobs: %v; see `mantid doctor`", err)
	}
	return observed, nil
}

func (h *unknownJobHandlers) findUnknownJobs(ctx context.Context) ([]api.UnknownJob, error) {
	observed, err := observeJobs(ctx, h.scheduler)
	if err != nil {
		return nil, err
	}
	// A deposed leader would not know its successor's jobs.
	if err := h.store.Confirm(ctx); err != nil {
		return nil, err
	}
	return replica.Read(h.store,
		func(s *raftstore.State) ([]api.UnknownJob, error) { return s.ListUnknownJobs(observed), nil })
}

func (h *unknownJobHandlers) listUnknownJobs(r *request) (response, error) {
	return respondOK(h.findUnknownJobs(r.Context()))
}

func (h *unknownJobHandlers) stopUnknownJob(r *request) (response, error) {
	jobID := r.pathVar("id")
	jobs, err := h.findUnknownJobs(r.Context())
	if err != nil {
		return response{}, err
	}
	if !slices.ContainsFunc(jobs, func(job api.UnknownJob) bool { return job.JobID == jobID }) {
		err = api.Errorf(http.StatusNotFound, "no unknown job has the id %q; "+
			"`mantid operator unknown` lists them, and `mantid job stop` stops a known one", jobID)
		if h.commands.isRetriedRemoval(r, err) {
			err = nil
		}
		return response{status: http.StatusAccepted}, err
	}
	if err := h.commands.recordIntent(r); err != nil {
		return response{}, err
	}
	h.log.Info("stopping an unknown job on request", "job", jobID)
	if err := h.scheduler.Stop(r.Context(), jobID); err != nil {
		return response{}, api.Errorf(http.StatusBadGateway, "%v; see `mantid doctor`", err)
	}
	return response{status: http.StatusAccepted}, nil
}
