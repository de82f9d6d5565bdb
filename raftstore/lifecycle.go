package raftstore

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/clusterdef"
)

// EditCluster changes the parts of a cluster that are set.
type EditCluster struct {
	Name      string               `json:"name"`
	User      string               `json:"user,omitempty"`
	Labels    *[]api.Pair          `json:"labels,omitempty"`
	Migration *api.MigrationConfig `json:"migration,omitempty"`
	// Disabled, if true, also ends the cluster's jobs.
	Disabled *bool `json:"disabled,omitempty"`
	// Stages adds a version.
	Stages *api.SchedulingInfoRequest `json:"stages,omitempty"`
	// Fetched gives its artifact reference to the versions that name its artifact and have a fetch error.
	Fetched *api.Version `json:"fetched,omitempty"`
}

// RemoveJobs deletes ended jobs of one cluster.
type RemoveJobs struct {
	Cluster string   `json:"cluster"`
	JobIDs  []string `json:"jobIds"`
}

// changeCluster applies change to a copy of a cluster and, unless it fails, stores the copy.
func (s *State) changeCluster(name string, change func(*Cluster) error) error {
	old, err := s.Cluster(name)
	if err != nil {
		return err
	}
	c := *old
	if err = change(&c); err == nil {
		s.putCluster(&c)
	}
	return err
}

func (s *State) editCluster(cmd EditCluster, now int64) error {
	err := s.changeCluster(cmd.Name, func(c *Cluster) error {
		if cmd.Labels != nil {
			c.Labels = clusterdef.MergePairs(*cmd.Labels)
		}
		c.MigrationConfig = cmp.Or(cmd.Migration, c.MigrationConfig)
		if cmd.Disabled != nil {
			c.setDisabled(*cmd.Disabled, now)
			c.setSLA(c.SLA, now)
		}
		if cmd.Fetched != nil {
			c.setFetchedArtifact(cmd.Fetched.Artifact, cmd.Fetched.ArtifactRef)
			s.markChanged(ArtifactsSubject, "")
		}
		if cmd.Stages == nil {
			return nil
		}
		v := c.Latest()
		v.Version, v.SchedulingInfo = cmd.Stages.Version, cmd.Stages.SchedulingInfo
		c.Outdated = c.LastJobCount
		return c.addVersion(v, now)
	})
	if err == nil && s.Clusters[cmd.Name].Disabled {
		for _, id := range s.Clusters[cmd.Name].LiveJobs {
			err = cmp.Or(err,
				s.endJob(
					EndJob{id, api.JobCompleted, fmt.Sprintf("the cluster was disabled by %.100s", cmp.Or(cmd.User, "request"))}, now))
		}
	}
	return err
}

func (c *Cluster) setFetchedArtifact(artifact string, ref api.ArtifactRef) {
	c.Versions = slices.Clone(c.Versions)
	for i, v := range c.Versions {
		if v.Artifact == artifact && v.FetchError != "" {
			c.Versions[i].ArtifactRef, c.Versions[i].FetchError = ref, ""
		}
	}
}

func (c *Cluster) setDisabled(disabled bool, now int64) {
	if c.Disabled && !disabled {
		c.SLASince = now
	}
	c.Disabled = disabled
}

// setSLA sets the SLA. A cron that becomes active does not fire for earlier times.
func (c *Cluster) setSLA(sla api.SLA, now int64) {
	active := sla.CronSpec != nil && !c.Disabled
	if active && (!c.CronActive || *sla.CronSpec != *c.SLA.CronSpec) {
		c.CronSince = now
	}
	if sla.Min > c.SLA.Min {
		c.SLASince = now
	}
	c.SLA, c.CronActive = sla, active
}

func (s *State) setSLA(req api.SLARequest, now int64) error {
	return s.changeCluster(req.Name, func(c *Cluster) error {
		c.setDisabled(c.Disabled && !req.ForceEnable, now)
		c.setSLA(clusterdef.NewSLA(req.Min, req.Max, req.CronSpec, cmp.Or(req.CronPolicy, api.KeepExisting)), now)
		return nil
	})
}

func (s *State) deleteCluster(name string) error {
	c, err := s.Cluster(name)
	if err != nil {
		return err
	} else if len(c.LiveJobs) > 0 {
		return rejectf(ErrInvalid, "cluster %s has the live job %s; stop it first, or disable the cluster",
			name, c.LiveJobs[0])
	}
	err = s.removeJobs(RemoveJobs{name, c.EndedJobs})
	delete(s.Clusters, name)
	return err
}

func (s *State) removeJobs(cmd RemoveJobs) error {
	return s.changeCluster(cmd.Cluster, func(c *Cluster) error {
		retainedID := s.findJobToRetain(c)
		for _, id := range cmd.JobIDs {
			j := s.Jobs[id]
			if j == nil || j.State.Live() {
				continue
			}
			if id == retainedID {
				model := *j
				model.Workers, model.Archived, model.Changes, c.RetainedJob = nil, nil, nil, &model
			}
			if s.Removed == nil {
				s.Removed = map[string]string{}
			}
			s.Removed[id] = j.UID
			delete(s.Jobs, id)
			s.markChanged(JobSubject, id)
		}
		c.EndedJobs = slices.DeleteFunc(slices.Clone(c.EndedJobs), func(id string) bool { return s.Jobs[id] == nil })
		return nil
	})
}

// ListReferencedArtifacts returns the SHA-256 of each artifact that a job runs, or that a job could still be started
// from.
func (s *State) ListReferencedArtifacts() map[string]bool {
	sums := map[string]bool{}
	for _, c := range s.Clusters {
		for _, id := range c.LiveJobs {
			sums[s.Jobs[id].SHA256] = true
		}
		for _, v := range c.Versions {
			sums[v.ArtifactRef.SHA256] = true
		}
		for _, j := range []*Job{s.LastJob(c), s.findTemplate(c), s.Jobs[c.LastLaunched]} {
			if j != nil && !api.IsBuiltin(j.Request.Artifact) {
				sums[j.SHA256] = true
			}
		}
	}
	delete(sums, "")
	return sums
}
