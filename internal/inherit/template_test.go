package inherit

import (
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestSelectTemplates_SkipsJobsThatNeverRepresentedTheCluster(t *testing.T) {
	const live = 0
	newJob := func(sla api.JobSLA, hasLaunched bool, submittedAt, endedAt int64) JobHistory {
		job := JobHistory{SLA: sla, HasLaunched: hasLaunched, SubmittedAt: submittedAt, EndedAt: endedAt}
		job.State = api.JobCompleted
		if endedAt == live {
			job.State = api.JobAccepted
		}
		return job
	}
	var regular api.JobSLA
	transient, limited := api.JobSLA{DurationType: api.Transient}, api.JobSLA{RuntimeLimitSecs: 60}
	typed := api.JobSLA{UserProvidedType: "ci"}
	// Job 1 is regular, and has served from time 10 to 50.
	for name, test := range map[string]struct {
		second     JobHistory
		maxJobs    int
		isTemplate bool
	}{
		"successor":                     {newJob(regular, true, 40, 90), 0, true},
		"pending successor":             {newJob(regular, false, 40, live), 0, true},
		"failed upgrade":                {newJob(regular, false, 20, 30), 1, false},
		"pending upgrade at a disable":  {newJob(regular, false, 20, 50), 1, false},
		"failed start after a stop":     {newJob(regular, false, 60, 70), 1, true},
		"transient, ended first":        {newJob(transient, true, 20, 30), 3, false},
		"transient replacement":         {newJob(transient, true, 40, live), 1, false},
		"runtime limit, ended first":    {newJob(limited, true, 20, 30), 1, false},
		"runtime limit, ended last":     {newJob(limited, true, 20, 90), 3, false},
		"runtime limit, replacement":    {newJob(limited, true, 40, 90), 1, true},
		"runtime limit, after a stop":   {newJob(limited, true, 60, 90), 3, true},
		"userProvidedType, ended first": {newJob(typed, true, 20, 30), 0, false},
		"userProvidedType, successor":   {newJob(typed, true, 40, live), 0, true},
	} {
		first := newJob(regular, true, 10, 50)
		first.Number, test.second.Number = 1, 2
		expected := []JobHistory{first}
		if test.isTemplate {
			expected = []JobHistory{test.second, first}
		}
		actual := SelectTemplates([]JobHistory{test.second, first}, test.maxJobs, func(j JobHistory) JobHistory { return j })
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: the templates are %+v, expected %+v", name, actual, expected)
		}
	}
}
