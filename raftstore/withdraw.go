package raftstore

import (
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// withdrawVersion removes from c the version of a quick update whose job j has just failed before its launch, unless
// another job of that version is live or was the last to launch. c and j must not be shared yet.
func (s *State) withdrawVersion(c *Cluster, j *Job) {
	if !j.AddedVersion || j.State != api.JobFailed || j.LaunchedAt != 0 {
		return
	}
	// A version that a rollback has stored again has a later time.
	index := c.VersionIndex(j.Request.Version)
	if index < 0 || len(c.Versions) == 1 || c.Versions[index].UploadedAt != j.SubmittedAt {
		return
	}
	usesVersion := func(id string) bool {
		other := s.Jobs[id]
		return other != nil && other.Number > j.Number && other.Request.Version == j.Request.Version
	}
	if usesVersion(c.LastLaunched) || slices.ContainsFunc(c.LiveJobs, usesVersion) {
		return
	}
	c.Versions = slices.Delete(slices.Clone(c.Versions), index, index+1)
	c.LatestVersion = c.Latest().Version
	j.EndReason += fmt.Sprintf("\nversion %s was withdrawn, and the latest is %s", j.Request.Version, c.LatestVersion)
}
