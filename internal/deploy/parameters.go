package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/internal/clusterdef"
	"github.com/mantid-io/mantid/internal/jobfile"
)

// getArtifact returns that of the job, or else of the latest version. The cluster must not be nil.
func (e runTarget) getArtifact() string {
	if e.job != nil {
		return e.job.Metadata.Artifact
	}
	return e.cluster.Latest().Artifact
}

// getParameters returns the job's, with the changes of a later update of the cluster. With no job they are the
// cluster's, which must not be nil.
func (e runTarget) getParameters() []api.Pair {
	latest := e.cluster.Latest().Parameters
	if e.job == nil {
		return latest
	}
	baseline := e.getPendingVersions()[0].Parameters
	parameters := slices.DeleteFunc(slices.Clone(e.job.Metadata.Parameters), func(p api.Pair) bool {
		return hasName(baseline, p.Name) && !hasName(latest, p.Name)
	})
	changed := slices.DeleteFunc(slices.Clone(latest), func(p api.Pair) bool { return slices.Contains(baseline, p) })
	return clusterdef.MergePairs(parameters, changed)
}

// checkRemovedParameters returns an error for a name in req.RemovedParameters that req also sets, or that neither the
// replaced job nor the cluster has.
func checkRemovedParameters(req Request, target runTarget) error {
	var known []api.Pair
	if target.cluster != nil {
		known = clusterdef.MergePairs(target.getParameters(), target.cluster.Latest().Parameters)
	}
	var knownNames []string
	for _, p := range known {
		knownNames = append(knownNames, p.Name)
	}
	for _, name := range req.RemovedParameters {
		if hasName(req.Parameters, name) {
			return fmt.Errorf("parameter %q is both set and named in --remove-param; give only one of them", name)
		}
		if !slices.Contains(knownNames, name) {
			return fmt.Errorf("--remove-param: cluster %s has no parameter %q; it has %s",
				req.Cluster, name, cmp.Or(strings.Join(knownNames, ", "), "none"))
		}
	}
	return nil
}

// inheritParameters returns the request's parameters over those that it replaces, and notes which it keeps. Those of a
// built-in job mean nothing to any other artifact, nor the reverse, so then it notes which it drops.
func inheritParameters(req Request, target runTarget) []api.Pair {
	if target.cluster == nil {
		return req.Parameters
	}
	kept := slices.DeleteFunc(slices.Clone(target.getParameters()), func(p api.Pair) bool {
		return slices.Contains(req.RemovedParameters, p.Name)
	})
	var names []string
	for _, p := range kept {
		if !hasName(req.Parameters, p.Name) {
			names = append(names, p.Name)
		}
	}
	old, list := target.getArtifact(), strings.Join(names, ", ")
	switch {
	case len(names) == 0:
		return req.Parameters
	case old != req.Artifact && (api.IsBuiltin(old) || api.IsBuiltin(req.Artifact)):
		req.Note(fmt.Sprintf("the parameters of %s are not kept: %s", old, list))
		return req.Parameters
	}
	req.Note(fmt.Sprintf("these parameters are kept: %s; --remove-param removes one", list))
	return clusterdef.MergePairs(kept, req.Parameters)
}

// checkInheritedParameters is [source.checkParameters] for a list that may have sealed values, which only workers can
// read. The program is then asked without those, and its error counts only if it is the same or
// names another parameter.
func checkInheritedParameters(ctx context.Context, src *artifactSource, parameters []api.Pair) error {
	err := src.checkParameters(ctx, parameters)
	plain := slices.DeleteFunc(slices.Clone(parameters), func(p api.Pair) bool { return authority.IsSealed(p.Value) })
	if err == nil || len(plain) == len(parameters) {
		return err
	}
	plainErr := src.checkParameters(ctx, plain)
	if plainErr == nil {
		return nil
	}
	if plainErr.Error() == err.Error() || hasName(plain, jobfile.FindParameterName(plainErr)) {
		return plainErr
	}
	return nil
}

// checkUnnamedRun refuses to replace a built-in job that only shares the default name. Its parameters say what it does,
// so a run with other parameters may be unrelated to it.
func checkUnnamedRun(ctx context.Context, client *api.Client, req Request, target runTarget) error {
	if !target.hasLiveJob && !target.cluster.CronActive {
		return nil
	}
	given, err := client.Seal(ctx, req.Cluster, req.Parameters)
	if err != nil || isEqual(given, target.getParameters()) {
		return err
	}
	return fmt.Errorf("cluster %[1]s already runs a job with other parameters; "+
		"give --name NAME to run this one beside it, or --name %[1]s to replace it", req.Cluster)
}

func hasName(pairs []api.Pair, name string) bool {
	return slices.ContainsFunc(pairs, func(p api.Pair) bool { return p.Name == name })
}
