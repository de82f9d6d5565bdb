package raftstore

import (
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestQuickUpdate_WithdrawsItsVersionOnFailure(t *testing.T) {
	end := func(state api.JobState) Command { return Command{EndJob: &EndJob{JobID: "A-2", State: state}} }
	fail := end(api.JobFailed)
	for name, c := range map[string]struct {
		provisional bool
		commands    []Command
		expected    string
	}{
		"failed":                       {true, []Command{fail}, "v1"},
		"proposed by an older release": {false, []Command{fail}, "v2"},
		"stopped":                      {true, []Command{end(api.JobCompleted)}, "v2"},
		"used by another job":          {true, []Command{newSubmit(api.SubmitRequest{Name: "A"}), fail}, "v2"},
		"failed after its launch": {true, []Command{
			newRegister("A-2", 0, "c", "c", api.PhaseStarted), newRegister("A-2", 1, "d", "d", api.PhaseStarted), fail,
		}, "v2"},
	} {
		f := newScalingFixture(t)
		update := Command{UpdateArtifact: &UpdateArtifact{
			Name: "A", Artifact: api.MQLArtifact, Version: "v2", Provisional: c.provisional,
			Submit: &Submit{Request: api.SubmitRequest{Name: "A"}},
		}}
		f.apply(update)
		f.apply(c.commands...)
		latest := f.Clusters["A"].LatestVersion
		_, err := f.Apply(f.Index+1, update)
		if latest != c.expected || (err == nil) != (c.expected == "v1") {
			t.Errorf("%s: the latest version is %s, expected %s; using the name again gave %v", name, latest, c.expected, err)
		}
	}
}
