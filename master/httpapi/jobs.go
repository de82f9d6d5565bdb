package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/master/streams"
	"github.com/mantid-io/mantid/raftstore"
)

const defaultArchivedWorkers = 100

type jobHandlers struct {
	store     *raftstore.Store
	commands  *commandWriter
	admission *admission.Controller
	sealer    *security.Sealer
	views     *jobViewBuilder
}

func (h *jobHandlers) submitJob(r *request) (response, error) {
	var body api.SubmitRequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	if err := r.caller().CheckClusterAccess(body.Name); err != nil {
		return response{}, err
	}
	if err := h.sealer.SealParameters(r.Context(), "parameters", body.Name, body.Parameters); err != nil {
		return response{}, err
	}
	return h.applySubmit(r, body)
}

func (h *jobHandlers) quickSubmit(r *request) (response, error) {
	var body api.QuickSubmitRequest
	if err := r.decode(&body); err != nil {
		return response{}, err
	}
	if err := r.caller().CheckClusterAccess(body.Name); err != nil {
		return response{}, err
	}
	submitRequest, err := h.admission.ExpandQuickSubmit(body)
	if err != nil {
		return response{}, err
	}
	return h.applySubmit(r, submitRequest)
}

func (h *jobHandlers) applySubmit(r *request, submitRequest api.SubmitRequest) (response, error) {
	submit, err := h.admission.AdmitSubmit(r.Context(), submitRequest, r.caller().Name)
	if err != nil {
		return response{}, err
	}
	jobID, err := h.commands.apply(r, raftstore.Command{Submit: submit})
	if err != nil {
		return response{}, err
	}
	return respondCreated(h.views.getJob(jobID))
}

func (h *jobHandlers) getJob(r *request) (response, error) {
	job, err := h.views.getJob(r.pathVar("id"))
	if err != nil {
		return response{}, err
	}
	if name := r.pathVar("name"); name != "" && name != job.Metadata.Cluster {
		return response{}, api.Errorf(http.StatusNotFound, "job %s is not of the cluster %q", job.Metadata.JobID, name)
	}
	return respondOK(parseProjection(r).apply(job))
}

func (h *jobHandlers) listJobs(r *request) (response, error) {
	filter, filterErr := parseJobFilter(r)
	isCompact, compactErr := params.GetBool(r.Request, "compact", false)
	if err := cmp.Or(filterErr, compactErr); err != nil {
		return response{}, err
	}
	var records []jobRecord
	h.store.View(func(s *raftstore.State) { records = filter.selectJobs(s) })
	if isCompact {
		return respondOK(buildPage(r, records, func(record jobRecord) api.CompactJob {
			return h.views.buildCompactJob(record.job, record.cluster)
		}))
	}
	return respondOK(buildPage(r, records, func(record jobRecord) api.Job {
		return filter.filterWorkers(h.views.buildJob(record.job, record.cluster), record.job)
	}))
}

func (h *jobHandlers) listArchivedWorkers(r *request) (response, error) {
	limit, err := params.GetInt(r.Request, "limit")
	if err != nil {
		return response{}, err
	}
	jobID := r.pathVar("id")
	workers, err := replica.Read(h.store, func(s *raftstore.State) (workers []api.Worker, _ error) {
		if cluster, _, _ := api.SplitJobID(jobID); s.Clusters[cluster] == nil {
			return nil, newBadRequest("id: %.200q is not of the form CLUSTER-NUMBER, for a cluster that exists", jobID)
		}
		if job := s.Jobs[jobID]; job != nil {
			for _, w := range slices.Backward(slices.Concat(job.Archived, job.Workers)) {
				if w.EndedAt != 0 || !job.State.Live() {
					workers = append(workers, views.BuildWorker(job, w))
				}
			}
		}
		return workers[:min(len(workers), cmp.Or(limit, defaultArchivedWorkers))], nil
	})
	if err != nil {
		return response{}, err
	}
	return respondOK(buildPage(r, workers, identity))
}

func (h *jobHandlers) killJob(r *request) (response, error) {
	user, reason := r.URL.Query().Get("user"), r.URL.Query().Get("reason")
	if user == "" || reason == "" {
		return response{}, newBadRequest(
			"user and reason: both query parameters are required, to record who ended the job and why")
	}
	reason = fmt.Sprintf("stopped by %.100s: %.1000s", r.describeUser(user), reason)
	end := raftstore.EndJob{JobID: r.pathVar("id"), State: api.JobCompleted, Reason: reason}
	_, err := h.commands.apply(r, raftstore.Command{EndJob: &end})
	return response{status: http.StatusAccepted}, err
}

func (h *jobHandlers) resubmitWorker(r *request) (response, error) {
	var body api.ResubmitRequest
	if err := r.decodeWithPathVar(&body, "id", "JobId", &body.JobID); err != nil {
		return response{}, err
	}
	return h.commands.applyAndRespond(r, raftstore.Command{Resubmit: &body})
}

// submitAndConnectHandler submits a job as the caller, and then streams the job's output.
type submitAndConnectHandler struct {
	newCallerClient func(*http.Request) *api.Client
	outputs         streams.Outputs
	responder       *responder
}

func (h submitAndConnectHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var submitRequest api.SubmitRequest
	var job api.Job
	body, err := readBody(w, r)
	if err == nil && len(body) > streams.MaxSubmitBytes {
		err = newBodyTooLarge(streams.MaxSubmitBytes)
	}
	// The query string is checked before the submit, or an error in it would leave a job running.
	err = cmp.Or(err, streams.CheckJobRequest(r), (&request{Request: r, body: body}).decode(&submitRequest))
	if err == nil {
		job, err = h.newCallerClient(r).Submit(r.Context(), submitRequest)
	}
	if err != nil {
		h.responder.writeError(w, r, cmp.Or(getStatus(err), http.StatusServiceUnavailable), err)
		return
	}
	h.outputs.ServeJob(w, r, job.Metadata)
}
