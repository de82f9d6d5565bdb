package console

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
	"github.com/mantid-io/mantid/mql/inspect"
)

type queryPage struct {
	Query, App string
	Functions  []inspect.Function
}

// showQuery only fills the editor in, since a link from anywhere must not put load on an application.
func showQuery(v request) (string, any, error) {
	return "Query", queryPage{v.URL.Query().Get("q"), v.URL.Query().Get("app"), inspect.ListFunctions()}, nil
}

func saveQuery(v request, f *form) (actionResult, error) {
	req := deploy.Request{Artifact: api.MQLArtifact, Cluster: f.getText("name"),
		Parameters: []api.Pair{{Name: "query", Value: f.Get("q")}}, Options: v.buildDeployOptions(new([]string))}
	for _, name := range []string{"app", "webhook"} {
		if value := f.getText(name); value != "" {
			req.Parameters = append(req.Parameters, api.Pair{Name: name, Value: value, Secret: name == "webhook"})
		}
	}
	if maxWorkerCount := f.getInt("max"); maxWorkerCount > 1 {
		req.Max = []int{maxWorkerCount}
	}
	if err := api.ValidateClusterName("name", req.Cluster); err != nil || f.err != nil {
		return actionResult{}, cmp.Or(f.err, err)
	}
	// A run under a name in use would replace that cluster's job.
	if _, err := v.api.Cluster(v.Context(), req.Cluster); err == nil {
		return actionResult{},
			api.Errorf(http.StatusConflict, "a cluster is named %s already; choose another name, or edit that one", req.Cluster)
	} else if api.StatusOf(err) != http.StatusNotFound {
		return actionResult{}, err
	}
	id, err := deploy.Run(v.Context(), v.api, req)
	if id != "" && err != nil {
		return actionResult{NextPage: jobURL(id), Message: fmt.Sprintf("Saved as %s, which has not launched: %v", id, err)},
			nil
	}
	return actionResult{NextPage: jobURL(id), Message: fmt.Sprintf("Saved as %s.", id)}, err
}
