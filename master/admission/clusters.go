package admission

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/schedule"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// CheckDefinition validates a cluster definition, and seals its secret parameters in place.
func (c *Controller) CheckDefinition(ctx context.Context, definition *api.ClusterDefinition) error {
	d := &definition.JobDefinition
	d.ResetScaling = d.ResetScaling && c.cfg.Writer.CanUseFormat(2)
	startsJobs := d.SLAMin > 0 || d.CronSpec != ""
	err := cmp.Or(
		c.cfg.Sealer.SealParameters(ctx, "jobDefinition.parameters", d.Name, d.Parameters),
		checkCron("jobDefinition.cronSpec", d.CronSpec),
		c.checkVersion(d.Name, d.Location(), d.Parameters, len(d.SchedulingInfo.Stages), startsJobs),
	)
	if err != nil {
		return err
	}
	return c.checkStagePolicies(ctx, "jobDefinition.schedulingInfo", d.SchedulingInfo)
}

// AdmitUpdate returns the command that replaces a cluster's definition.
func (c *Controller) AdmitUpdate(ctx context.Context, definition api.ClusterDefinition) (*raftstore.Define, error) {
	err := c.CheckDefinition(ctx, &definition)
	if err != nil {
		return nil, err
	}
	define := &raftstore.Define{ClusterDefinition: definition}
	define.ArtifactRef, define.FetchError, err = c.resolveVersionArtifact(ctx, definition.JobDefinition.Location())
	return define, err
}

// AdmitCreate returns the command that creates a cluster.
func (c *Controller) AdmitCreate(ctx context.Context, definition api.ClusterDefinition) (*raftstore.Define, error) {
	define, err := c.AdmitUpdate(ctx, definition)
	if err != nil {
		return nil, err
	}
	// generateJobUID needs the sealing key, so every snapshot that has the cluster must have the key.
	_, err = c.cfg.Sealer.EnsureKey(ctx)
	return define, err
}

// AdmitArtifactUpdate returns the command that adds a version and, unless the request skips that, submits a job of it.
// Unlike in Mantis, a rejected submit fails the whole request. tokenName is that of the caller.
func (c *Controller) AdmitArtifactUpdate(
	ctx context.Context, request api.UpdateArtifactRequest, tokenName string,
) (*raftstore.UpdateArtifact, error) {
	cluster, err := replica.GetCluster(c.cfg.Store, request.Name)
	if err != nil {
		return nil, err
	}
	update := &raftstore.UpdateArtifact{Name: request.Name, Artifact: request.Artifact(), Version: request.Version}
	stageCount := len(cluster.Latest().SchedulingInfo.Stages)
	err = c.checkVersion(cluster.Name, update.Artifact, cluster.Parameters, stageCount, hasAutomaticSubmits(cluster))
	if err != nil {
		return nil, err
	}
	update.ArtifactRef, update.FetchError, err = c.resolveVersionArtifact(ctx, update.Artifact)
	if err != nil || request.SkipSubmit {
		return update, err
	}
	if update.FetchError != "" {
		return nil, newBadRequest("url: %s", update.FetchError)
	}
	submitRequest, err := replica.Read(c.cfg.Store, func(s *raftstore.State) (api.SubmitRequest, error) {
		return s.BuildQuickSubmit(request.Name, update.Artifact)
	})
	if err != nil {
		return nil, err
	}
	submitRequest.User = cmp.Or(request.User, submitRequest.User)
	update.Submit, err = c.BuildSubmit(submitRequest, update.ArtifactRef)
	if err != nil {
		return nil, err
	}
	if c.cfg.Writer.CanUseFormat(2) {
		update.Submit.TokenName, update.Provisional = tokenName, true
	}
	return update, nil
}

// CheckSLA rejects an invalid cron, and an SLA that could never be met because the cluster's first job is invalid.
func (c *Controller) CheckSLA(request api.SLARequest) error {
	if err := checkCron("cronspec", request.CronSpec); err != nil {
		return err
	}
	cluster, _ := replica.GetCluster(c.cfg.Store, request.Name) // the state machine rejects an unknown cluster
	if cluster == nil || cluster.LastJobCount > 0 || request.Min <= 0 && request.CronSpec == "" {
		return nil
	}
	_, err := c.BuildSubmit(api.SubmitRequest{Name: cluster.Name}, api.ArtifactRef{})
	return err
}

// CheckSchedulingInfo validates the stages of a new version.
func (c *Controller) CheckSchedulingInfo(ctx context.Context, request api.SchedulingInfoRequest) error {
	cluster, err := replica.GetCluster(c.cfg.Store, request.Name)
	if err != nil {
		return err
	}
	artifact, stageCount := cluster.Latest().Artifact, len(request.SchedulingInfo.Stages)
	return cmp.Or(
		c.checkVersion(cluster.Name, artifact, cluster.Parameters, stageCount, hasAutomaticSubmits(cluster)),
		c.checkStagePolicies(ctx, "schedulingInfo", request.SchedulingInfo),
	)
}

// hasAutomaticSubmits reports whether a cluster's SLA or cron starts jobs without a request.
func hasAutomaticSubmits(cluster *raftstore.Cluster) bool {
	return cluster.SLA.Min > 0 || cluster.CronActive
}

// checkVersion validates the parameters of a cluster's version. A version may leave all parameters to its submits,
// unless startsJobs says that an SLA or a cron would launch it without them.
func (c *Controller) checkVersion(cluster, artifact string, sealed []api.Pair, stageCount int, startsJobs bool) error {
	if len(sealed) == 0 && !startsJobs {
		return nil
	}
	_, err := c.checkParameters(cluster, artifact, sealed, stageCount)
	return err
}

func checkCron(field, spec string) error {
	if strings.TrimSpace(spec) == "" {
		return nil
	}
	if err := schedule.CheckCron(spec, time.Now()); err != nil {
		return newBadRequest("%s: %v", field, err)
	}
	return nil
}
