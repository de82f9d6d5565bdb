package httpapi

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/admission"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/raftstore"
)

type scalingHandlers struct {
	store     *raftstore.Store
	commands  *commandWriter
	admission *admission.Controller
	caches    *leader.Caches
	views     *jobViewBuilder
}

func parseStageNumber(r *request) (int, error) {
	stage, err := strconv.Atoi(r.pathVar("stage"))
	if err != nil {
		return 0, newBadRequest("the stage %.40q in the path is not a number", r.pathVar("stage"))
	}
	return stage, nil
}

func (h *scalingHandlers) scaleStage(r *request) (response, error) {
	var body api.ScaleRequest
	if err := r.decodeWithPathVar(&body, "id", "JobId", &body.JobID); err != nil {
		return response{}, err
	}
	body.User = r.describeUser(body.User)
	return h.commands.applyAndRespond(r, raftstore.Command{Scale: &body, RecordSetAt: h.commands.writer.CanUseFormat(2)})
}

func (h *scalingHandlers) putPolicy(r *request) (response, error) {
	policy := new(api.ScalingPolicy)
	if err := r.decode(policy); err != nil {
		return response{}, err
	}
	if err := h.admission.CheckPolicy(r.Context(), policy); err != nil {
		return response{}, err
	}
	return h.setPolicy(r, policy)
}

func (h *scalingHandlers) deletePolicy(r *request) (response, error) { return h.setPolicy(r, nil) }

func (h *scalingHandlers) setPolicy(r *request, policy *api.ScalingPolicy) (response, error) {
	stage, err := parseStageNumber(r)
	if err != nil {
		return response{}, err
	}
	set := raftstore.SetPolicy{JobID: r.pathVar("id"), Stage: stage, Policy: policy}
	_, err = h.commands.apply(r, raftstore.Command{SetPolicy: &set, RecordSetAt: h.commands.writer.CanUseFormat(2)})
	if err != nil {
		return response{}, err
	}
	return respondOK(h.views.getJob(set.JobID))
}

func (h *scalingHandlers) unpinStage(r *request) (response, error) {
	stage, err := parseStageNumber(r)
	if err != nil {
		return response{}, err
	}
	return h.commands.applyAndRespond(r, raftstore.Command{Unpin: &raftstore.Unpin{JobID: r.pathVar("id"), Stage: stage}})
}

func (h *scalingHandlers) listDecisions(r *request) (response, error) {
	job, err := replica.GetJob(h.store, r.pathVar("id"))
	if err != nil {
		return response{}, err
	}
	decisions := slices.Concat(h.caches.GetScalingView(job.ID).Refusals, job.Changes)
	slices.SortStableFunc(decisions, func(a, b api.ScalingDecision) int { return cmp.Compare(a.Time, b.Time) })
	return respondOK(buildPage(r, decisions, identity))
}

func (h *scalingHandlers) getLoadHistory(r *request) (response, error) {
	job, err := replica.GetLiveJob(h.store, r.pathVar("id"))
	if err != nil {
		return response{}, err
	}
	return respondOK(buildPage(r, h.caches.GetLoadHistory(job.ID), identity))
}

func (h *scalingHandlers) addRule(r *request) (response, error) {
	var rule api.ScalerRule
	if err := r.decodeWithPathVar(&rule, "name", "jobClusterName", &rule.Cluster); err != nil {
		return response{}, err
	}
	if err := h.admission.CheckScalerRule(r.Context(), rule); err != nil {
		return response{}, err
	}
	return respondOK(h.commands.apply(r, raftstore.Command{AddRule: &rule}))
}

func (h *scalingHandlers) listRules(r *request) (response, error) {
	cluster, err := replica.GetCluster(h.store, r.pathVar("name"))
	if err != nil {
		return response{}, err
	}
	rules := []api.ScalerRule{}
	for _, rule := range cluster.Rules {
		rules = append(rules, rule.ScalerRule)
	}
	return respondOK(rules, nil)
}

func (h *scalingHandlers) deleteRule(r *request) (response, error) {
	deletion := raftstore.DeleteRule{Cluster: r.pathVar("name"), RuleID: r.pathVar("ruleId")}
	return h.commands.applyAndRespond(r, raftstore.Command{DeleteRule: &deletion})
}
