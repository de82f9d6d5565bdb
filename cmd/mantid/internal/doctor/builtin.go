package doctor

import "github.com/mantid-io/mantid/api"

func (f Facts) checkBuiltinJobs() Finding {
	if !f.Jobs.IsFetched {
		return skipWithout("a leader")
	}
	if f.Jobs.Err != nil {
		return fail("%v", f.Jobs.Err).withRemedy("See the leader's log, and check MANTID_TOKEN.")
	}
	outdated := joinDescriptions(f.Jobs.Value, func(job api.CompactJob) string {
		return formatIf(job.MastersBinary != "", "%s", job.JobID)
	})
	if outdated != "" {
		return warn("built-in jobs run another binary than the leader: %s", outdated).
			withRemedy("Once every master is upgraded, run `mantid apply -f FILE` or `mantid job submit CLUSTER " +
				"--quick` for each.")
	}
	return ok("every built-in job runs the leader's binary")
}
