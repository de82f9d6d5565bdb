package httpapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/raftstore"
)

// Mantis's limits on the jobs listed of each cluster.
const defaultLiveLimit, defaultEndedLimit = 5000, 100

// stateFilter is the value of the parameter jobState or workerState, in lower case. It is empty if that is absent.
type stateFilter string

const activeState, terminalState stateFilter = "active", "terminal"

// jobFilter holds the parameters of a listing of jobs.
type jobFilter struct {
	cluster                     string
	matchesName                 func(cluster string) bool
	includesLive, includesEnded bool
	limit                       int
	// beforeNumber, unless 0, is the job number below which ended jobs are listed.
	beforeNumber      int
	labels            []api.Pair
	requiresAllLabels bool

	// These filter a job's lists of stages and workers. The numbers are -1 if absent.
	stage, workerIndex, workerNumber int
	workerState                      stateFilter
}

func parseStateFilter(r *request, name string) (stateFilter, error) {
	text := r.URL.Query().Get(name)
	state := stateFilter(strings.ToLower(text))
	if state != "" && state != activeState && state != terminalState {
		return "", newBadRequest("%s: %.40q is neither Active nor Terminal", name, text)
	}
	return state, nil
}

// parseJobFilter returns the error of the first invalid parameter.
func parseJobFilter(r *request) (f jobFilter, err error) {
	query := r.URL.Query()
	recordError := func(paramErr error) { err = cmp.Or(err, paramErr) }
	getOptionalInt := func(name string) int {
		if query.Get(name) == "" || query.Get(name) == "-1" {
			return -1
		}
		value, paramErr := params.GetInt(r.Request, name)
		recordError(paramErr)
		return value
	}
	f.cluster = r.pathVar("name")
	f.limit = max(getOptionalInt("limit"), 0)
	f.stage = getOptionalInt("stageNumber")
	f.workerIndex = getOptionalInt("workerIndex")
	f.workerNumber = getOptionalInt("workerNumber")
	isActiveOnly, activeErr := params.GetBool(r.Request, "activeOnly", true)
	jobState, jobStateErr := parseStateFilter(r, "jobState")
	f.includesLive = jobState != terminalState
	f.includesEnded = jobState == terminalState || jobState == "" && !isActiveOnly
	var workerStateErr, nameErr error
	f.workerState, workerStateErr = parseStateFilter(r, "workerState")
	f.matchesName, nameErr = parseNameFilter(r)
	recordError(cmp.Or(activeErr, jobStateErr, workerStateErr, nameErr))
	if jobID := query.Get("startJobIdExclusive"); jobID != "" {
		_, f.beforeNumber, _ = api.SplitJobID(jobID)
		if f.beforeNumber == 0 {
			recordError(newBadRequest("startJobIdExclusive: %.200q is not a job's id", jobID))
		}
	}
	for _, text := range params.GetList(r.Request, "labels") {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			recordError(newBadRequest("labels: %.60q is not NAME=VALUE", text))
		}
		f.labels = append(f.labels, api.Pair{Name: name, Value: value})
	}
	operator := strings.ToLower(query.Get("labels.op"))
	if operator != "" && operator != "and" && operator != "or" {
		recordError(newBadRequest("labels.op: %.40q is neither and nor or", operator))
	}
	f.requiresAllLabels = operator == "and"
	return f, err
}

func (f jobFilter) matchesLabels(job *raftstore.Job) bool {
	for _, label := range f.labels {
		if hasLabel := slices.Contains(job.Request.Labels, label); hasLabel != f.requiresAllLabels {
			return hasLabel
		}
	}
	return f.requiresAllLabels || len(f.labels) == 0
}

type jobRecord struct {
	job     *raftstore.Job
	cluster *raftstore.Cluster
}

func compareJobNumbers(a, b jobRecord) int { return a.job.Number - b.job.Number }

// selectJobs returns the matching jobs, by cluster and number. A limit keeps the newest.
func (f jobFilter) selectJobs(s *raftstore.State) []jobRecord {
	var clusters []*raftstore.Cluster
	if f.cluster == "" {
		clusters = slices.AppendSeq(make([]*raftstore.Cluster, 0, len(s.Clusters)), maps.Values(s.Clusters))
		slices.SortFunc(clusters, compareClusterNames)
	} else if cluster := s.Clusters[f.cluster]; cluster != nil {
		clusters = append(clusters, cluster)
	}
	records := make([]jobRecord, 0, len(clusters))
	appendJobs := func(cluster *raftstore.Cluster, jobIDs []string, limit, beforeNumber int) {
		start := len(records)
		for _, jobID := range jobIDs {
			if job := s.Jobs[jobID]; f.matchesLabels(job) && (beforeNumber == 0 || job.Number < beforeNumber) {
				records = append(records, jobRecord{job, cluster})
			}
		}
		slices.SortFunc(records[start:], compareJobNumbers)
		records = slices.Delete(records, start, max(len(records)-limit, start))
	}
	for _, cluster := range clusters {
		if !f.matchesName(cluster.Name) {
			continue
		}
		start := len(records)
		if f.includesLive {
			appendJobs(cluster, cluster.LiveJobs, cmp.Or(f.limit, defaultLiveLimit), 0)
		}
		if liveCount := len(records) - start; f.includesEnded && (f.limit == 0 || liveCount < f.limit) {
			appendJobs(cluster, cluster.EndedJobs, cmp.Or(max(f.limit-liveCount, 0), defaultEndedLimit), f.beforeNumber)
			slices.SortFunc(records[start:], compareJobNumbers)
		}
	}
	return records
}

// filterWorkers returns the view of job with only the matching stages and workers.
func (f jobFilter) filterWorkers(view api.Job, job *raftstore.Job) api.Job {
	if f.workerState == terminalState {
		for _, w := range job.Archived {
			view.Workers = append(view.Workers, views.BuildWorker(job, w))
		}
	}
	differs := func(expected, actual int) bool { return expected >= 0 && expected != actual }
	view.Stages = slices.DeleteFunc(view.Stages, func(s api.JobStage) bool { return differs(f.stage, s.Stage) })
	view.Workers = slices.DeleteFunc(view.Workers, func(w api.Worker) bool {
		hasEnded := w.CompletedAt != views.Unset
		return differs(f.stage, w.Stage) || differs(f.workerIndex, w.Index) || differs(f.workerNumber, w.Number) ||
			f.workerState != "" && hasEnded != (f.workerState == terminalState)
	})
	return view
}
