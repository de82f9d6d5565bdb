package admission

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// ExpandQuickSubmit returns the submit request that a quick submit stands for.
func (c *Controller) ExpandQuickSubmit(quick api.QuickSubmitRequest) (api.SubmitRequest, error) {
	request, err := replica.Read(c.cfg.Store, func(s *raftstore.State) (api.SubmitRequest, error) {
		cluster, err := s.Cluster(quick.Name)
		if err != nil || !quick.Latest {
			return s.BuildQuickSubmit(quick.Name, "")
		}
		latest := cluster.Latest() // explicit stages inherit nothing from a running job
		return api.SubmitRequest{Name: cluster.Name, Version: latest.Version, SchedulingInfo: &latest.SchedulingInfo}, nil
	})
	request.User = cmp.Or(quick.User, request.User)
	return request, err
}

// AdmitSubmit returns the command that starts a job, and may download the job's artifact first. The secret parameters
// of request must be sealed. tokenName is that of the caller.
func (c *Controller) AdmitSubmit(
	ctx context.Context, request api.SubmitRequest, tokenName string,
) (*raftstore.Submit, error) {
	cluster, err := replica.GetCluster(c.cfg.Store, request.Name)
	if err == nil {
		err = cluster.CheckEnabled() // before anything is downloaded for it
	}
	if err != nil {
		return nil, err
	}
	var ref api.ArtifactRef
	_, version, _ := cluster.Resolve(request) // BuildSubmit reports the error
	if version.FetchError != "" {
		err = c.fetchVersionArtifact(ctx, cluster.Name, version.Artifact)
	} else if request.Artifact != "" {
		ref, err = c.cfg.Artifacts.Resolve(ctx, request.Artifact)
	}
	if err != nil {
		return nil, err
	}
	submit, err := c.BuildSubmit(request, ref)
	if err != nil {
		return nil, err
	}
	if c.cfg.Writer.CanUseFormat(2) {
		submit.TokenName = tokenName
	}
	return submit, c.checkStagePolicies(ctx, "schedulingInfo", *submit.Request.SchedulingInfo)
}

// BuildSubmit completes and validates a request, without any remote call. ref is the content of the request's
// artifact, if it names one. A built-in job gets this master's binary. The job's number is kept above those of the
// jobs that the scheduler has from an earlier state.
func (c *Controller) BuildSubmit(request api.SubmitRequest, ref api.ArtifactRef) (*raftstore.Submit, error) {
	submit, err := replica.Read(c.cfg.Store, func(s *raftstore.State) (*raftstore.Submit, error) {
		return resolveSubmit(s, request, ref)
	})
	if err != nil {
		return nil, err
	}
	submit.UID = c.generateJobUID(request.Name)
	submit.After = c.cfg.GetHighestJobNumber(request.Name)
	request = submit.Request
	if api.IsBuiltin(request.Artifact) {
		submit.ArtifactRef = api.ArtifactRef{SHA256: c.cfg.Binary}
	}
	notes, err := c.checkParameters(request.Name, request.Artifact, request.Parameters, len(request.SchedulingInfo.Stages))
	submit.Notes = append(notes, submit.Notes...)
	// An SLA must be able to replace a job during a rolling upgrade, so pins that the format cannot store are dropped.
	if len(request.PinnedStages) > 0 && !c.cfg.Writer.CanUseFormat(2) {
		submit.Request.PinnedStages = nil
		submit.Notes = append(submit.Notes, fmt.Sprintf(
			"stages %v started unpinned, since a master ran an older release; see `mantid job scale --pin`",
			request.PinnedStages))
	}
	return submit, err
}

// resolveSubmit fills in what request leaves to its cluster and to the job that it succeeds.
func resolveSubmit(s *raftstore.State, request api.SubmitRequest, ref api.ArtifactRef) (*raftstore.Submit, error) {
	cluster, err := s.Cluster(request.Name)
	if err != nil {
		return nil, err
	}
	resolved, version, err := cluster.Resolve(request)
	if err != nil {
		return nil, err
	}
	submit := &raftstore.Submit{
		Request: resolved, ArtifactRef: cmp.Or(version.ArtifactRef, ref), FetchError: version.FetchError,
	}
	if request.SchedulingInfo == nil {
		submit.Request, submit.Notes = s.InheritScaling(cluster, resolved)
	}
	return submit, nil
}

// generateJobUID returns a random UID for the next job of a cluster. Its suffix is part of the job's default Kafka
// consumer group. A cluster's first job gets the fingerprint of the installation's sealing key, and every later job
// the suffix of the job before it, even an empty one, so that a cluster never changes its group.
func (c *Controller) generateJobUID(clusterName string) string {
	suffix := ""
	c.cfg.Store.View(func(s *raftstore.State) {
		var previous *raftstore.Job
		if cluster := s.Clusters[clusterName]; cluster != nil {
			previous = s.LastJob(cluster)
		}
		if previous != nil {
			suffix = workerapi.GetUIDSuffix(previous.UID)
		} else if fingerprint := c.cfg.Sealer.GetKeyFingerprint(s); fingerprint != "" {
			suffix = "-" + fingerprint
		}
	})
	return rand.Text() + suffix
}
