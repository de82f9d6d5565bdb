package httpapi

import (
	"net/http"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/raftstore"
)

func TestGetStatus_MapsStoreRejections(t *testing.T) {
	state := raftstore.NewState()
	state.Clusters["A"] = &raftstore.Cluster{Name: "A", Disabled: true}
	state.Jobs["A-1"] = &raftstore.Job{ID: "A-1", Cluster: "A", State: api.JobCompleted, EndReason: "stopped"}
	duplicate := &raftstore.Define{}
	duplicate.JobDefinition.Name = "A"
	for name, test := range map[string]struct {
		command  raftstore.Command
		expected int
	}{
		"duplicate cluster":     {raftstore.Command{CreateCluster: duplicate}, http.StatusConflict},
		"unknown cluster":       {raftstore.Command{DeleteCluster: new("B")}, http.StatusNotFound},
		"disabled cluster":      {raftstore.Command{Submit: &raftstore.Submit{Request: api.SubmitRequest{Name: "A"}}}, 400},
		"stop of an ended job":  {raftstore.Command{EndJob: &raftstore.EndJob{JobID: "A-1"}}, http.StatusNotFound},
		"scale of an ended job": {raftstore.Command{Scale: &api.ScaleRequest{JobID: "A-1"}}, http.StatusBadRequest},
		"policy":                {raftstore.Command{SetPolicy: &raftstore.SetPolicy{JobID: "A-1"}}, http.StatusBadRequest},
		"unpin":                 {raftstore.Command{Unpin: &raftstore.Unpin{JobID: "A-1"}}, http.StatusBadRequest},
		"resubmit":              {raftstore.Command{Resubmit: &api.ResubmitRequest{JobID: "A-1"}}, http.StatusBadRequest},
		"registration":          {raftstore.Command{Register: &workerapi.Registration{JobID: "A-1"}}, http.StatusGone},
	} {
		_, rejection := state.Apply(state.Index+1, test.command)
		err := mapCommandError(test.command, rejection)
		if status := getStatus(err); status != test.expected || err.Error() != rejection.Error() {
			t.Errorf("%s: got %d %q, expected %d %q", name, status, err, test.expected, rejection)
		}
	}
}
