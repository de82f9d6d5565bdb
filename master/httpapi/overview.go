package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/internal/views"
	"github.com/mantid-io/mantid/master/leader"
	"github.com/mantid-io/mantid/master/membership"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	maxIssues = 30
	// overviewTimeout bounds the calls to the scheduler and to the other masters.
	overviewTimeout = 2 * time.Second
	// failedJobIssuePeriod is how long a failed job is listed as an issue.
	failedJobIssuePeriod = time.Hour
	// expiryWarningPeriod is how long before its expiry a certificate is listed as an issue.
	expiryWarningPeriod = 30 * 24 * time.Hour
)

type overviewHandler struct {
	store       *raftstore.Store
	caches      *leader.Caches
	scheduler   Scheduler
	membership  *membership.Manager
	credentials auth.Config
}

func (h *overviewHandler) getOverview(r *request) (response, error) {
	overview := api.Overview{UnresponsiveMasters: []string{}, Issues: []api.Issue{}}
	addIssueIf := func(condition, isSerious bool, format string, args ...any) {
		if condition {
			overview.Issues = append(overview.Issues, api.Issue{Text: fmt.Sprintf(format, args...), Serious: isSerious})
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), overviewTimeout)
	defer cancel()
	var peers []api.PeerHealth
	var wg sync.WaitGroup
	wg.Go(func() { peers = h.membership.GetPeerHealth(ctx) })
	capacity, err := h.scheduler.Capacity(ctx)
	wg.Wait()
	if err != nil {
		capacity.Unknown = fmt.Sprintf("The capacity is unknown: %v", err)
	}
	overview.Capacity = capacity
	for _, peer := range peers {
		if peer.Problem != "" {
			addIssueIf(true, true, "Master %s does not answer: %s", peer.NodeID, peer.Problem)
			overview.UnresponsiveMasters = append(overview.UnresponsiveMasters, peer.NodeID)
		}
	}
	observed, observeErr := h.caches.Observed.List()
	addIssueIf(observeErr != nil, true, "The scheduler cannot be reached, so changes wait: %v", observeErr)
	now := time.Now()
	if h.credentials.Secure() {
		masterExpiry, caExpiry := h.credentials.Certificates().Expiries()
		addIssueIf(masterExpiry.Sub(now) < expiryWarningPeriod, true,
			"The masters' certificate ends on %s. Run `mantid operator renew`.", masterExpiry.Format(time.DateOnly))
		addIssueIf(caExpiry.Sub(now) < 3*expiryWarningPeriod, true,
			"The certificate authority ends on %s, and must be replaced.", caExpiry.Format(time.DateOnly))
	}
	state := replica.CloneState(h.store)
	unknownCount := int64(len(state.ListUnknownJobs(observed)))
	addIssueIf(unknownCount > 0, false, "Nomad runs %s that the masters have no record of. See `mantid operator unknown`.",
		humanize.Quantity(unknownCount, "job"))
	caller := r.caller()
	for name, cluster := range state.Clusters {
		if caller.HasCluster(name) {
			h.addCluster(&overview, state, cluster, now)
		}
	}
	issues := rankIssues(overview.Issues)
	overview.Issues, overview.OmittedIssueCount = issues[:min(len(issues), maxIssues)], max(len(issues)-maxIssues, 0)
	return respondOK(overview, nil)
}

// rankIssues puts serious issues first, and merges those that have the same text.
func rankIssues(issues []api.Issue) []api.Issue {
	rankBySeverity := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(issues, func(a, b api.Issue) int {
		return cmp.Or(rankBySeverity[a.Serious]-rankBySeverity[b.Serious], strings.Compare(a.JobID, b.JobID))
	})
	merged, indexByText := []api.Issue{}, map[string]int{}
	for _, issue := range issues {
		if i, isDuplicate := indexByText[issue.Text]; isDuplicate {
			merged[i].SimilarJobCount++
			continue
		}
		indexByText[issue.Text] = len(merged)
		merged = append(merged, issue)
	}
	return merged
}

func (h *overviewHandler) addCluster(o *api.Overview, s *raftstore.State, cluster *raftstore.Cluster, now time.Time) {
	last := s.Jobs[api.JobID(cluster.Name, cluster.LastJobCount)]
	if last != nil && last.State == api.JobFailed && now.Sub(time.UnixMilli(last.EndedAt)) < failedJobIssuePeriod {
		text := fmt.Sprintf("failed: %.300s", last.EndReason)
		o.Issues = append(o.Issues, api.Issue{JobID: last.ID, Text: text, Serious: true})
	}
	for _, jobID := range cluster.LiveJobs {
		h.addLiveJob(o, s.Jobs[jobID], now)
	}
}

func (h *overviewHandler) addLiveJob(o *api.Overview, job *raftstore.Job, now time.Time) {
	size, observed, scalingView := job.Size(), h.caches.Observed.Get(job.ID), h.caches.GetScalingView(job.ID)
	var problem string
	for n := 1; n <= len(job.Counts); n++ {
		views.AddMachines(&o.Reserved, job.Request.SchedulingInfo.Stages[n].Machine, job.Counts[n])
		problem = cmp.Or(problem, observed.Problems[n])
	}
	var dropRate float64
	for i, stage := range scalingView.Stages {
		dropRate += stage.Signals.Dropped
		if i == 0 {
			o.In += stage.Signals.In
		}
	}
	o.Jobs++
	o.Desired += size.Desired
	o.Started += size.Started
	o.Dropped += dropRate
	addIssue := func(isSerious bool, format string, args ...any) {
		o.Issues = append(o.Issues, api.Issue{JobID: job.ID, Text: fmt.Sprintf(format, args...), Serious: isSerious})
	}
	switch {
	case dropRate > 0:
		addIssue(true, "is dropping %.3g events a second", dropRate)
	case observed.ActionErr != nil:
		addIssue(true, "%v", observed.ActionErr)
	case size.Started < size.Desired && (problem != "" || now.Sub(time.UnixMilli(job.SubmittedAt)) > startupGracePeriod):
		desired := humanize.Quantity(int64(size.Desired), "worker")
		addIssue(problem != "", "%d of %s started. %s", size.Started, desired, problem)
	case len(scalingView.Faults) > 0:
		addIssue(false, "%s", scalingView.Faults[0])
	}
}
