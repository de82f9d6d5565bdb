package raftstore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/inherit"
)

// InheritScaling gives a resolved request, whose stages are its version's, the policies, pins and counts of the job
// that it succeeds, if any. The notes say where the result differs from the version or from that job.
func (s *State) InheritScaling(c *Cluster, req api.SubmitRequest) (_ api.SubmitRequest, notes []string) {
	predecessor := s.findPredecessor(c)
	if predecessor == nil {
		return req, nil
	}
	// An ad hoc job runs beside the others, unless the SLA's maximum makes it a replacement. A transient job replaces
	// no regular one.
	if req.SLA.DurationType == api.Transient && predecessor.Request.SLA.DurationType != api.Transient {
		return req, nil
	}
	hasCapacity := c.SLA.Max == 0 || len(c.LiveJobs) < c.SLA.Max
	if hasCapacity && (req.SLA.IsAdHoc() || predecessor.Request.SLA.IsAdHoc()) {
		return req, nil
	}
	return c.inheritFrom(predecessor, req)
}

// findPredecessor returns the live job that best represents the cluster. If no template is live and the one that ended
// last has failed, it returns that instead. The result may be nil.
func (s *State) findPredecessor(c *Cluster) *Job {
	rank := func(j *Job) (n int) {
		if !j.Request.SLA.IsAdHoc() {
			n += 2
		}
		if j.State == api.JobLaunched {
			n++
		}
		return n
	}
	var best *Job
	for _, id := range c.LiveJobs {
		if j := s.Jobs[id]; best == nil || rank(j) >= rank(best) {
			best = j
		}
	}
	if best != nil && best.Request.SLA.DurationType != api.Transient {
		return best
	}
	if templates := s.ListTemplates(c); len(templates) > 0 {
		lastEnded := slices.MaxFunc(templates, func(a, b *Job) int { return cmp.Compare(a.EndedAt, b.EndedAt) })
		if lastEnded.State == api.JobFailed && s.Jobs[lastEnded.ID] != nil {
			return lastEnded
		}
	}
	return best
}

// inheritFrom is [State.InheritScaling] for a given job. The cluster must have the request's version.
func (c *Cluster) inheritFrom(predecessor *Job, req api.SubmitRequest) (_ api.SubmitRequest, notes []string) {
	target := c.VersionIndex(req.Version)
	baseline := c.findBaselineIndex(predecessor, target)
	info := clusterdef.NormalizeStages(c.Versions[target].SchedulingInfo)
	versions := c.Versions[baseline : max(baseline, target)+1]
	req.SchedulingInfo, req.PinnedStages = &info, slices.Clone(req.PinnedStages)
	for n := 1; n <= min(len(info.Stages), len(predecessor.Counts)); n++ {
		defined, current := info.Stages[n], predecessor.getScaling(n)
		if predecessor.Number <= c.ScalingResetThrough {
			current.Policy = defined.ScalingPolicy
			if !current.Pinned && !defined.IsAutoscaled() {
				current.Count = defined.NumberOfInstances
			}
		}
		stage, pinned := inherit.MergeStage(defined, current, current.FindBaseline(versions, n))
		info.Stages[n] = stage
		if pinned {
			req.PinnedStages = append(req.PinnedStages, n)
		}
		if kept := listInherited(defined, stage, pinned); kept != "" {
			notes = append(notes, fmt.Sprintf("stage %d: inherited from %s: %s", n, predecessor.ID, kept))
		}
		if current.Policy != nil && !current.Policy.Equal(stage.ScalingPolicy) {
			notes = append(notes, fmt.Sprintf("stage %d: version %s replaces the policy of %s", n, req.Version, predecessor.ID))
		}
	}
	return req, notes
}

// findBaselineIndex returns the index of the version against which the one at target counts as a change of scaling.
// A return to an earlier artifact or to earlier parameters is no such change.
func (c *Cluster) findBaselineIndex(j *Job, target int) int {
	origin := inherit.FindOrigin(c.Cluster, j.Request.Version, j.SubmittedAt)
	returnedTo := min(origin, target)
	for returnedTo < target && c.Versions[returnedTo].RolledBack {
		returnedTo++
	}
	if hasSameProgram(c.Versions[returnedTo], c.Versions[origin]) {
		return origin
	}
	return returnedTo
}

// hasSameProgram reports whether two versions have the same artifact and parameters.
func hasSameProgram(a, b api.Version) bool {
	sameContent := a.ArtifactRef.SHA256 == b.ArtifactRef.SHA256 && (a.ArtifactRef.SHA256 != "" || a.Artifact == b.Artifact)
	return sameContent && slices.Equal(a.Parameters, b.Parameters)
}

func listInherited(defined, stage api.Stage, pinned bool) string {
	var parts []string
	if pinned {
		parts = append(parts, fmt.Sprintf("a pinned count of %d", stage.NumberOfInstances))
	} else if stage.NumberOfInstances != defined.NumberOfInstances && !stage.IsAutoscaled() {
		parts = append(parts, fmt.Sprintf("a count of %d", stage.NumberOfInstances))
	}
	if !stage.ScalingPolicy.Equal(defined.ScalingPolicy) {
		parts = append(parts, stage.ScalingPolicy.Describe())
	}
	return strings.Join(parts, ", ")
}

func (j *Job) getScaling(stage int) inherit.StageScaling {
	return inherit.StageScaling{
		Count: j.Counts[stage], Policy: j.Request.SchedulingInfo.Stages[stage].ScalingPolicy,
		Pinned: j.Scaling[stage].Pinned, SetAt: j.ScalingSetAt[stage],
	}
}
