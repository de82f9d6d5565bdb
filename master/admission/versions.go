package admission

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	firstFetchDelay = 10 * time.Second
	fetchInterval   = 30 * time.Second
)

// resolveVersionArtifact resolves the artifact of a version that no job needs yet. As in Mantis, the file may be
// published after the version, so a failed download is returned as downloadFailure and is no error.
func (c *Controller) resolveVersionArtifact(
	ctx context.Context, artifact string,
) (ref api.ArtifactRef, downloadFailure string, err error) {
	ref, err = c.cfg.Artifacts.Resolve(ctx, artifact)
	if artifacts.IsDownloadError(err) {
		return ref, err.Error(), nil
	}
	return ref, "", err
}

// fetchVersionArtifact downloads an artifact, and records it in the cluster's versions that name it and lack it.
func (c *Controller) fetchVersionArtifact(ctx context.Context, cluster, artifact string) error {
	ref, err := c.cfg.Artifacts.Resolve(ctx, artifact)
	if err != nil {
		return err
	}
	edit := raftstore.EditCluster{Name: cluster, Fetched: &api.Version{Artifact: artifact, ArtifactRef: ref}}
	_, err = c.cfg.Writer.Apply(ctx, raftstore.Command{EditCluster: &edit})
	return err
}

// RetryMissingArtifacts retries the downloads that an SLA or a cron waits for, until ctx ends. A submit request makes
// its own attempt.
func (c *Controller) RetryMissingArtifacts(ctx context.Context) {
	loop.Sleep(ctx, firstFetchDelay, nil)
	for ctx.Err() == nil {
		missingByCluster := map[string]string{}
		c.cfg.Store.View(func(s *raftstore.State) {
			for name, cluster := range s.Clusters {
				if cluster.Latest().FetchError != "" && !cluster.Disabled && hasAutomaticSubmits(cluster) {
					missingByCluster[name] = cluster.Latest().Artifact
				}
			}
		})
		for name, artifact := range missingByCluster {
			if err := c.fetchVersionArtifact(ctx, name, artifact); err != nil {
				c.cfg.Log.Warn("a cluster's artifact is still missing", "cluster", name, "error", err)
			}
		}
		loop.Sleep(ctx, fetchInterval, nil)
	}
}
