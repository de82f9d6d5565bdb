package raftstore

import (
	"slices"

	"github.com/mantid-io/mantid/api"
)

// A job's artifact and parameters decide what it reads. So they keep the limits of the token that supplied them,
// whoever starts a job with them later: an admin, the SLA, or a rollback.

// applyTokenLimits sets the limits of the version and the job that command c has just created. before is the cluster as
// it was before c, or nil.
func (s *State) applyTokenLimits(c Command, before *Cluster, jobID string) {
	name := c.getClusterName()
	if name == "" {
		return
	}
	cluster := *s.Clusters[name]
	if before == nil || before.LatestVersion != cluster.LatestVersion {
		cluster.Versions = slices.Clone(cluster.Versions)
		v := &cluster.Versions[len(cluster.Versions)-1]
		switch {
		case c.EditCluster != nil: // only the stages are new
			v.Limits = before.Latest().Limits
		case c.UpdateArtifact != nil:
			v.Limits = intersectLimits(name, c.Limits, s.getInheritedLimits(before, v.Artifact, v.ArtifactRef, v.Parameters),
				cluster.Limits)
		default:
			v.Limits = intersectLimits(name, c.Limits, s.getInheritedLimits(before, v.Artifact, v.ArtifactRef, v.Parameters))
			cluster.Limits = v.Limits
		}
		s.Clusters[name] = &cluster
	}
	// A submit may have answered with a job that it did not start.
	j := s.Jobs[jobID]
	if j == nil || before == nil || j.Number <= before.LastJobCount {
		return
	}
	limits := []api.Limits{
		cluster.Limits, s.getInheritedLimits(&cluster, j.Request.Artifact, j.ArtifactRef, j.Request.Parameters),
	}
	if i := cluster.VersionIndex(j.Request.Version); i >= 0 {
		limits = append(limits, cluster.Versions[i].Limits)
	}
	latest := cluster.Latest()
	if !hasSameArtifact(latest.Artifact, latest.ArtifactRef, j.Request.Artifact, j.ArtifactRef) ||
		!slices.Equal(cluster.Parameters, j.Request.Parameters) {
		limits = append(limits, c.Limits)
	}
	j.Limits = intersectLimits(name, limits...)
}

// getClusterName returns the name of the cluster that c may add a version or a job to, or "".
func (c Command) getClusterName() string {
	switch {
	case c.CreateCluster != nil:
		return c.CreateCluster.JobDefinition.Name
	case c.UpdateCluster != nil:
		return c.UpdateCluster.JobDefinition.Name
	case c.UpdateArtifact != nil:
		return c.UpdateArtifact.Name
	case c.EditCluster != nil && c.EditCluster.Stages != nil:
		return c.EditCluster.Name
	case c.Submit != nil:
		return c.Submit.Request.Name
	}
	return ""
}

func hasSameArtifact(a string, aRef api.ArtifactRef, b string, bRef api.ArtifactRef) bool {
	if api.IsBuiltin(a) || api.IsBuiltin(b) || aRef.SHA256 == "" || bRef.SHA256 == "" {
		return a == b
	}
	return aRef.SHA256 == bRef.SHA256
}

// getInheritedLimits returns the limits under which cluster c, which may be nil, has had the artifact or the
// parameters. An artifact or parameters that a version without limits also has are trusted, and contribute no limits.
func (s *State) getInheritedLimits(c *Cluster, artifact string, ref api.ArtifactRef, parameters []api.Pair) api.Limits {
	if c == nil {
		return api.Limits{}
	}
	var ofCode, ofParameters []api.Limits
	isArtifactTrusted, areParametersTrusted := api.IsBuiltin(artifact), len(parameters) == 0
	consider := func(v api.Version) {
		code, given := hasSameArtifact(v.Artifact, v.ArtifactRef, artifact, ref), slices.Equal(v.Parameters, parameters)
		if !v.Limits.Limited() {
			isArtifactTrusted, areParametersTrusted = isArtifactTrusted || code, areParametersTrusted || given
			return
		}
		if code {
			ofCode = append(ofCode, v.Limits)
		}
		if given {
			ofParameters = append(ofParameters, v.Limits)
		}
	}
	for _, v := range c.Versions {
		consider(v)
	}
	for _, j := range s.ListJobs(c) {
		if j.Limits.Limited() { // only a version can make them trusted
			consider(api.Version{
				Artifact: j.Request.Artifact, ArtifactRef: j.ArtifactRef, Parameters: j.Request.Parameters, Limits: j.Limits,
			})
		}
	}
	if isArtifactTrusted {
		ofCode = nil
	}
	if areParametersTrusted {
		ofParameters = nil
	}
	return intersectLimits(c.Name, append(ofCode, ofParameters...)...)
}

// intersectLimits returns what every element of all allows. A job may always read its own cluster, so the list of
// clusters never becomes empty, which would mean no limit.
func intersectLimits(cluster string, all ...api.Limits) (common api.Limits) {
	for _, l := range all {
		common = common.Intersect(l, cluster)
	}
	return common
}
