package raftstore

import (
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestRemoveJobs_RetainsTheTemplateOnlyFromFormat2(t *testing.T) {
	for format, expected := range map[int]string{1: "A-2", 2: "A-1"} {
		f := newScalingFixture(t)
		f.RaisedFormat = format
		transient := newSubmit(api.SubmitRequest{Name: "A", SLA: api.JobSLA{DurationType: api.Transient}})
		f.apply(transient, Command{EditCluster: &EditCluster{Name: "A", Disabled: new(true)}})
		f.apply(Command{RemoveJobs: &RemoveJobs{Cluster: "A", JobIDs: []string{"A-2"}}})
		if f.LastJob(f.Clusters["A"]) == nil {
			t.Errorf("format %d: no job is left to give the next one its consumer group", format)
		}
		f.apply(Command{RemoveJobs: &RemoveJobs{Cluster: "A", JobIDs: []string{"A-1"}}})
		if retained := f.Clusters["A"].RetainedJob.ID; retained != expected {
			t.Errorf("format %d retains %s, expected %s", format, retained, expected)
		}
		f.apply(Command{EditCluster: &EditCluster{Name: "A", Disabled: new(false)}}, transient)
		if isRetained := f.Clusters["A"].RetainedJob != nil; isRetained != (format == 2) {
			t.Errorf("format %d: after a transient job, isRetained is %t", format, isRetained)
		}
	}
}

func TestSubmit_KeepsTheLimitsOfAnOldTemplate(t *testing.T) {
	f := newScalingFixture(t)
	end := func(id string) { f.apply(Command{EndJob: &EndJob{JobID: id, State: api.JobCompleted}}) }
	f.apply(Command{RaiseFormat: 2})
	end("A-1")
	limited := newSubmit(api.SubmitRequest{Name: "A", Parameters: []api.Pair{{Name: "p", Value: "own"}}})
	limited.Limits = api.Limits{Clusters: []string{"A"}}
	end(f.apply(limited))
	for range 150 {
		end(f.apply(newSubmit(api.SubmitRequest{Name: "A", SLA: api.JobSLA{DurationType: api.Transient}})))
	}
	job := f.Jobs[f.apply(newSubmit(f.BuildCronSubmit(f.Clusters["A"])))]
	if api.Value(job.Request.Parameters, "p") != "own" || !job.Limits.Limited() {
		t.Errorf("the repeat has the parameters %v and the limits %+v", job.Request.Parameters, job.Limits)
	}
}
