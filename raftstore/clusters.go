package raftstore

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/humanize"
)

// maxVersions counts the latest version and the three before it, as in Mantis.
const maxVersions = 4

func (s *State) createCluster(cmd Define, now int64) error {
	name := cmd.JobDefinition.Name
	if s.Clusters[name] != nil {
		return rejectf(ErrConflict, "a cluster named %s exists already; choose another name, or use `mantid cluster update`",
			name)
	}
	return s.defineCluster(Cluster{Name: name}, cmd, now)
}

func (s *State) updateCluster(cmd Define, now int64) error {
	old, err := s.Cluster(cmd.JobDefinition.Name)
	if err != nil {
		return err
	}
	c := *old
	if d := cmd.JobDefinition; d.Rollback {
		i := c.VersionIndex(d.Version)
		if i < 0 || d.Version == c.LatestVersion {
			return rejectf(ErrInvalid, "rollback: cluster %s has no earlier version %q; see `mantid cluster status`",
				c.Name, d.Version)
		}
		c.Versions = slices.Delete(slices.Clone(c.Versions), i, i+1)
		c.Versions[len(c.Versions)-1].RolledBack = true
	}
	return s.defineCluster(c, cmd, now)
}

// defineCluster stores c with a new version, and with all its settings replaced by cmd's.
func (s *State) defineCluster(c Cluster, cmd Define, now int64) error {
	defined := clusterdef.NewCluster(cmd.ClusterDefinition)
	c.Parameters, c.Labels = defined.Parameters, defined.Labels
	version := defined.Latest()
	version.ArtifactRef, version.FetchError = cmd.ArtifactRef, cmd.FetchError
	if err := c.addVersion(version, now); err != nil {
		return err
	}
	c.User, c.Owner, c.Principal = cmd.JobDefinition.User, defined.Owner, defined.Principal
	c.MigrationConfig, c.IsReadyForJobMaster = defined.MigrationConfig, defined.IsReadyForJobMaster
	c.Outdated = c.LastJobCount
	if cmd.JobDefinition.ResetScaling {
		c.ScalingResetThrough = c.LastJobCount
	}
	c.setSLA(defined.SLA, now)
	s.putCluster(&c)
	s.markChanged(ArtifactsSubject, "")
	return nil
}

// addVersion makes v the latest version. If v has no name, it is named after the time now.
func (c *Cluster) addVersion(v api.Version, now int64) error {
	if c.VersionIndex(v.Version) >= 0 {
		return rejectf(ErrInvalid, "version: cluster %s has a version %q already; give another, or none", c.Name, v.Version)
	}
	for n := now; v.Version == "" || c.VersionIndex(v.Version) >= 0; n++ {
		v.Version = strconv.FormatInt(n, 10)
	}
	v.UploadedAt, v.SchedulingInfo, v.Parameters = now, clusterdef.NormalizeStages(v.SchedulingInfo), c.Parameters
	c.Versions = append(slices.Clone(c.Versions[max(len(c.Versions)+1-maxVersions, 0):]), v)
	c.LatestVersion = v.Version
	return nil
}

func (s *State) updateArtifact(cmd UpdateArtifact, now int64) (jobID string, err error) {
	old, err := s.Cluster(cmd.Name)
	if err != nil {
		return "", err
	}
	c := *old
	version := api.Version{
		Artifact: cmd.Artifact, ArtifactRef: cmd.ArtifactRef, FetchError: cmd.FetchError, Version: cmd.Version,
		SchedulingInfo: c.Latest().SchedulingInfo,
	}
	if err := c.addVersion(version, now); err != nil {
		return "", err
	}
	s.putCluster(&c)
	s.markChanged(ArtifactsSubject, "")
	if cmd.Submit == nil {
		return "", nil
	}
	submit := *cmd.Submit
	submit.Request.Version = c.LatestVersion
	if jobID, err = s.submit(submit, now); err != nil {
		s.Clusters[c.Name] = old
	} else if s.Clusters[c.Name].LastJobCount > old.LastJobCount { // the job is new, and not shared yet
		s.Jobs[jobID].AddedVersion = cmd.Provisional
	}
	return jobID, err
}

// CheckEnabled returns [ErrInvalid] if the cluster is disabled.
func (c *Cluster) CheckEnabled() error {
	if c.Disabled {
		return rejectf(ErrInvalid, "cluster %s is disabled; `mantid cluster enable` undoes that", c.Name)
	}
	return nil
}

// Resolve fills in the fields of req that default to the cluster's. It also returns the version that supplied the
// artifact, if one did.
func (c *Cluster) Resolve(req api.SubmitRequest) (_ api.SubmitRequest, v api.Version, _ error) {
	if req.Artifact == "" {
		req.Version = cmp.Or(req.Version, c.LatestVersion)
		i := c.VersionIndex(req.Version)
		if i < 0 {
			return req, v, rejectf(ErrInvalid, "version: cluster %s has no version %q; its latest is %q",
				c.Name, req.Version, c.LatestVersion)
		}
		v = c.Versions[i]
		req.Artifact, req.SchedulingInfo = v.Artifact, cmp.Or(req.SchedulingInfo, &v.SchedulingInfo)
		if given, expected := len(req.SchedulingInfo.Stages), len(v.SchedulingInfo.Stages); given != expected {
			return req, v, rejectf(ErrInvalid, "schedulingInfo: has %s, but version %q of cluster %s has %d",
				humanize.Count(given, "stage"), v.Version, c.Name, expected)
		}
	}
	req.SchedulingInfo = new(clusterdef.NormalizeStages(*req.SchedulingInfo))
	for _, n := range req.PinnedStages {
		if !req.SchedulingInfo.Stages[n].Scalable {
			return req, v, rejectf(ErrInvalid, "pinnedStages: the job has no scalable stage %d", n)
		}
	}
	if len(req.Parameters) == 0 {
		req.Parameters = c.Parameters
		if i := c.VersionIndex(req.Version); i >= 0 && c.Versions[i].Artifact == req.Artifact {
			req.Parameters = c.Versions[i].Parameters // those of a built-in job are its code
		}
	}
	req.Labels = clusterdef.MergePairs(c.Labels, req.Labels, clusterdef.GetStrategyLabels(req.DeploymentStrategy),
		[]api.Pair{{Name: "_mantis.artifact", Value: req.Artifact}, {Name: "_mantis.version", Value: req.Version}})
	req.User = cmp.Or(req.User, c.User)
	req.SLA.DurationType = cmp.Or(req.SLA.DurationType, api.Perpetual)
	req.SLA.SLAType = cmp.Or(req.SLA.SLAType, "Lossy")
	return req, v, nil
}
