package inherit

import (
	"slices"

	"github.com/mantid-io/mantid/api"
)

// StageScaling is the part of a stage that can change while its job runs.
type StageScaling struct {
	Count  int
	Policy *api.ScalingPolicy
	Pinned bool
	SetAt  api.ScalingTimes
}

// GetStageScaling returns the current count, policy and pin of a job's stage.
func GetStageScaling(stage api.JobStage) StageScaling {
	return StageScaling{
		Count: stage.NumWorkers, Policy: stage.ScalingPolicy, Pinned: stage.Mode == api.ModePinned, SetAt: stage.SetAt,
	}
}

// MergeStage returns stage with the count and policy of the job that is being replaced, and whether it is pinned.
//
// It is a three-way merge: baseline is the stage as that job's version defined it, and a value of stage that differs
// from baseline wins. A pinned or autoscaled stage always keeps its count, and one that is not scalable keeps nothing.
func MergeStage(stage api.Stage, current StageScaling, baseline api.Stage) (_ api.Stage, pinned bool) {
	if !stage.Scalable {
		return stage, false
	}
	if stage.ScalingPolicy.Equal(baseline.ScalingPolicy) {
		stage.ScalingPolicy = current.Policy
	}
	if current.Pinned || stage.IsAutoscaled() || stage.NumberOfInstances == baseline.NumberOfInstances {
		stage.NumberOfInstances = current.Count
	}
	return stage, current.Pinned
}

// FindBaseline returns the baseline of stage n for [MergeStage]. versions start with the job's, and end with its
// successor's. A count or policy that was set on the job outranks the versions that had been stored by then.
func (s StageScaling) FindBaseline(versions []api.Version, n int) api.Stage {
	baseline := versions[0].SchedulingInfo.Stages[n]
	for _, v := range versions[1:] {
		if v.UploadedAt <= s.SetAt.Count {
			baseline.NumberOfInstances = v.SchedulingInfo.Stages[n].NumberOfInstances
		}
		if v.UploadedAt <= s.SetAt.Policy {
			baseline.ScalingPolicy = v.SchedulingInfo.Stages[n].ScalingPolicy
		}
	}
	return baseline
}

// FindOrigin returns the index in c.Versions of a job's version or, if c lacks it, of the version that was the latest
// at submittedAt, or else of the oldest.
func FindOrigin(c api.Cluster, version string, submittedAt int64) int {
	if i := c.VersionIndex(version); i >= 0 {
		return i
	}
	for i, v := range slices.Backward(c.Versions) {
		if v.UploadedAt <= submittedAt {
			return i
		}
	}
	return 0
}
