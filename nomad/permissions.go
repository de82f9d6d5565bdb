package nomad

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	nomadapi "github.com/hashicorp/nomad/api"
)

// getRequiredCapability returns the ACL capabilities for an operation, as it is described to wrapError.
func getRequiredCapability(action string) string {
	for _, c := range [][2]string{
		{"write the variable", `read and write on the variables "nomad/jobs/*"`},
		{"stop job", `submit-job, and destroy on the variables "nomad/jobs/*"`},
		{"stop allocation", "read-job and alloc-lifecycle"},
		{"read the log", "read-logs"},
		{"list jobs", "list-jobs"},
		{"list nodes", `node { policy = "read" }`},
		{"read node", `node { policy = "read" }`},
		{"list", "read-job"},
		{"read", "read-job"},
		{"follow", "read-job"},
	} {
		if strings.HasPrefix(action, c[0]) {
			return c[1]
		}
	}
	return `submit-job and read-job, with node { policy = "read" } for a job with constraints,`
}

// ListDeniedCapabilities returns the ACL capabilities that a master needs and the token lacks.
func (in Inspector) ListDeniedCapabilities(ctx context.Context) (denied []string, err error) {
	job := in.builder.buildProbeJob("", 1, 1)
	variable := &nomadapi.Variable{Path: "nomad/jobs/" + *job.ID, Items: nomadapi.VariableItems{urlItem: "none"}}
	errs := map[string]error{}
	_, _, errs["list-jobs"] = in.client.Jobs().List((&nomadapi.QueryOptions{Prefix: *job.ID}).WithContext(ctx))
	_, _, errs["read-job"] = in.client.Jobs().Info(*job.ID, newQueryOptions(ctx))
	_, _, errs["submit-job"] = in.client.Jobs().Plan(job, false, newWriteOptions(ctx))
	_, _, errs["write on the variables nomad/jobs/*"] = in.client.Variables().Update(variable, newWriteOptions(ctx))
	_, _, errs["read on the variables nomad/jobs/*"] = in.client.Variables().Read(variable.Path, newQueryOptions(ctx))
	_, errs["destroy on the variables nomad/jobs/*"] = in.client.Variables().Delete(variable.Path, newWriteOptions(ctx))
	for _, capability := range slices.Sorted(maps.Keys(errs)) {
		switch err := errs[capability]; {
		case isForbidden(err):
			denied = append(denied, capability)
		case err != nil && !isNotFound(err) && !errors.Is(err, nomadapi.ErrVariablePathNotFound):
			return nil, in.wrapError(err, "try %s", capability)
		}
	}
	return denied, nil
}
