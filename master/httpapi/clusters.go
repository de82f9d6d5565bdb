package httpapi

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/master/reconcile"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

type clusterHandlers struct {
	store     *raftstore.Store
	commands  *commandWriter
	admission *admission.Controller
	sealer    *security.Sealer
	scheduler Scheduler
	// binary is the SHA-256 of this master's executable.
	binary    string
	responder *responder
	caches    *leader.Caches
}

func decodeDefinition(r *request) (definition api.ClusterDefinition, err error) {
	name := &definition.JobDefinition.Name
	if err := r.decodeWithPathVar(&definition, "name", "jobDefinition.name", name); err != nil {
		return definition, err
	}
	return definition, r.caller().CheckClusterAccess(*name)
}

func (h *clusterHandlers) createCluster(r *request) (response, error) {
	definition, err := decodeDefinition(r)
	if err != nil {
		return response{}, err
	}
	define, err := h.admission.AdmitCreate(r.Context(), definition)
	if err != nil {
		return response{}, err
	}
	if _, err := h.commands.apply(r, raftstore.Command{CreateCluster: define}); err != nil {
		return response{}, err
	}
	return respondCreated(h.getClusterView(definition.JobDefinition.Name))
}

func (h *clusterHandlers) updateCluster(r *request) (response, error) {
	definition, err := decodeDefinition(r)
	if err != nil {
		return response{}, err
	}
	define, err := h.admission.AdmitUpdate(r.Context(), definition)
	if err != nil {
		return response{}, err
	}
	if _, err := h.commands.apply(r, raftstore.Command{UpdateCluster: define}); err != nil {
		return response{}, err
	}
	return respondOK(h.getClusterView(definition.JobDefinition.Name))
}

// planCluster asks the scheduler about a job that would run beside the cluster's current ones.
func (h *clusterHandlers) planCluster(r *request) (response, error) {
	definition, err := decodeDefinition(r)
	if err == nil {
		err = h.admission.CheckDefinition(r.Context(), &definition)
	}
	if err != nil {
		return response{}, err
	}
	scratch, name := raftstore.NewState(), definition.JobDefinition.Name
	_, createErr := scratch.Apply(1, raftstore.Command{CreateCluster: &raftstore.Define{ClusterDefinition: definition}})
	submit := raftstore.Submit{Request: api.SubmitRequest{Name: name}, SHA256: h.binary, After: 1 << 30}
	jobID, submitErr := scratch.Apply(2, raftstore.Command{Submit: &submit})
	if err := cmp.Or(createErr, submitErr); err != nil {
		return response{}, err
	}
	placement, err := h.scheduler.Plan(r.Context(), reconcile.BuildSpec(scratch.Jobs[jobID], scratch.Clusters[name]))
	if err != nil {
		return response{}, api.Errorf(http.StatusBadGateway, "%v", err)
	}
	return respondOK(placement, nil)
}

func (h *clusterHandlers) getClusterView(name string) (api.Cluster, error) {
	cluster, err := replica.GetCluster(h.store, name)
	if err != nil {
		return api.Cluster{}, err
	}
	return cluster.Cluster, nil
}

func (h *clusterHandlers) getCluster(r *request) (response, error) {
	cluster, err := h.getClusterView(r.pathVar("name"))
	if err != nil {
		return response{}, err
	}
	return respondOK(parseProjection(r).apply(cluster))
}

func (h *clusterHandlers) listClusters(r *request) (response, error) {
	matchesName, err := parseNameFilter(r)
	if err != nil {
		return response{}, err
	}
	var clusters []*raftstore.Cluster
	h.store.View(func(s *raftstore.State) { clusters = slices.Collect(maps.Values(s.Clusters)) })
	clusters = slices.DeleteFunc(clusters, func(c *raftstore.Cluster) bool { return !matchesName(c.Name) })
	slices.SortFunc(clusters, compareClusterNames)
	return respondOK(buildPage(r, clusters, func(c *raftstore.Cluster) api.Cluster { return c.Cluster }))
}

func compareClusterNames(a, b *raftstore.Cluster) int { return strings.Compare(a.Name, b.Name) }

func (h *clusterHandlers) deleteCluster(r *request) (response, error) {
	if r.URL.Query().Get("user") == "" {
		return response{}, newBadRequest("user: the query parameter is required")
	}
	name := r.pathVar("name")
	var err error
	h.store.View(func(s *raftstore.State) {
		if cluster := s.Clusters[name]; cluster != nil {
			err = checkSinksAreFlushed(cluster, &h.caches.Reports, time.Now())
		}
	})
	if err != nil {
		return response{}, err
	}
	return h.commands.applyAndRespond(r, raftstore.Command{DeleteCluster: &name})
}

func (h *clusterHandlers) updateArtifact(r *request) (response, error) {
	var body api.UpdateArtifactRequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	update, err := h.admission.AdmitArtifactUpdate(r.Context(), body, r.caller().Name)
	if err != nil {
		return response{}, err
	}
	return h.commands.applyAndRespond(r, raftstore.Command{UpdateArtifact: update})
}

func (h *clusterHandlers) updateSLA(r *request) (response, error) {
	var body api.SLARequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	if err := h.admission.CheckSLA(body); err != nil {
		return response{}, err
	}
	return h.commands.applyAndRespond(r, raftstore.Command{SetSLA: &body})
}

func (h *clusterHandlers) applyEdit(r *request, edit raftstore.EditCluster) (response, error) {
	return h.commands.applyAndRespond(r, raftstore.Command{EditCluster: &edit})
}

func (h *clusterHandlers) updateSchedulingInfo(r *request) (response, error) {
	var body api.SchedulingInfoRequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	if err := h.admission.CheckSchedulingInfo(r.Context(), body); err != nil {
		return response{}, err
	}
	return h.applyEdit(r, raftstore.EditCluster{Name: body.Name, Stages: &body})
}

func (h *clusterHandlers) updateLabels(r *request) (response, error) {
	var body api.LabelsRequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	return h.applyEdit(r, raftstore.EditCluster{Name: body.Name, Labels: &body.Labels})
}

func (h *clusterHandlers) updateMigration(r *request) (response, error) {
	var body api.MigrationRequest
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	return h.applyEdit(r, raftstore.EditCluster{Name: body.Name, Migration: body.Config})
}

func (h *clusterHandlers) setDisabled(isDisabled bool) handler {
	return func(r *request) (response, error) {
		var body api.ClusterRequest
		if err := r.decodeForCluster(&body, &body.Name); err != nil {
			return response{}, err
		}
		return h.applyEdit(r, raftstore.EditCluster{Name: body.Name, User: r.describeUser(body.User), Disabled: &isDisabled})
	}
}

func (h *clusterHandlers) sealParameters(r *request) (response, error) {
	body := api.SealRequest{Parameters: []api.Pair{}}
	if err := r.decodeForCluster(&body, &body.Name); err != nil {
		return response{}, err
	}
	err := h.sealer.SealParameters(r.Context(), "parameters", body.Name, body.Parameters)
	return respondOK(body.Parameters, err)
}

func (h *clusterHandlers) getHealth(r *request) (response, error) {
	selectedIDs := params.GetList(r.Request, "job-ids")
	health := api.Health{
		RequestID: h.responder.nextRequestID(), ResponseCode: "SUCCESS", Message: "all workers have started", Healthy: true,
	}
	unready, err := replica.Read(h.store, func(s *raftstore.State) (unready []api.UnreadyWorker, _ error) {
		cluster, err := s.Cluster(r.pathVar("name"))
		if err != nil {
			return nil, err
		}
		for _, jobID := range cluster.LiveJobs {
			if len(selectedIDs) == 0 || slices.Contains(selectedIDs, jobID) {
				unready = append(unready, listUnreadyWorkers(s.Jobs[jobID])...)
			}
		}
		return unready, nil
	})
	if len(unready) > 0 {
		health.Healthy, health.Message = false, fmt.Sprintf("%d workers have not started", len(unready))
		if len(unready) == 1 {
			health.Message = "1 worker has not started"
		}
		health.FailureReason = &api.HealthFailure{Type: "unreadyWorkers", Workers: unready}
	}
	return respondOK(health, err)
}

func listUnreadyWorkers(job *raftstore.Job) (unready []api.UnreadyWorker) {
	type slot struct{ stage, index int }
	registered := map[slot]raftstore.Worker{}
	for _, w := range job.Workers {
		registered[slot{w.Stage, w.Index}] = w
	}
	for stage := 1; stage <= len(job.Counts); stage++ {
		for index := range job.Counts[stage] {
			entry := api.UnreadyWorker{JobID: job.ID, Stage: stage, Index: index, Number: views.Unset, State: api.WorkerAccepted}
			w, isRegistered := registered[slot{stage, index}]
			if isRegistered {
				entry.Number, entry.State = w.Number, api.WorkerStartInitiated
			}
			if w.StartedAt == 0 {
				unready = append(unready, entry)
			}
		}
	}
	return unready
}
