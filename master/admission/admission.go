// Package admission validates and completes requests that define a cluster or submit a job, before they are committed
// to the Raft log. It seals secret parameters, resolves artifacts, and checks built-in jobs and scaling plugins.
// It runs on the leader.
package admission

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/redact"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/plugins/host"
	"github.com/mantid-io/mantid/raftstore"
)

// ArtifactResolver returns the content that an artifact's name refers to; see [artifacts.Replicator.Resolve].
type ArtifactResolver interface {
	Resolve(ctx context.Context, artifact string) (api.ArtifactRef, error)
}

// Config holds the dependencies of a [Controller].
type Config struct {
	Store     *raftstore.Store
	Writer    *replica.Writer
	Sealer    *security.Sealer
	Artifacts ArtifactResolver
	// Binary is the SHA-256 of this master's executable, which built-in jobs run.
	Binary string
	// Plugins is nil if there are none.
	Plugins *host.Host
	// CheckBuiltin validates a built-in job, and returns notes for its status.
	CheckBuiltin func(artifact string, parameters []api.Pair, stageCount int) (notes []string, err error)
	// GetHighestJobNumber returns the highest number among the scheduler's jobs of a cluster.
	GetHighestJobNumber func(cluster string) int
	Log                 *slog.Logger
}

// Controller admits requests. It is safe for concurrent use.
type Controller struct{ cfg Config }

// NewController returns a controller.
func NewController(cfg Config) *Controller { return &Controller{cfg} }

func newBadRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, format, args...)
}

// checkParameters validates a built-in job. Masters never run users' programs, so any other job validates its own
// parameters when it starts. Secret values are redacted from the notes and the error.
func (c *Controller) checkParameters(cluster, artifact string, sealed []api.Pair, stageCount int) ([]string, error) {
	var notes []string
	parameters, err := c.cfg.Sealer.UnsealParameters(cluster, sealed)
	if err == nil && api.IsBuiltin(artifact) {
		notes, err = c.cfg.CheckBuiltin(artifact, parameters, stageCount)
	}
	redactor := redact.NewReplacer(parameters)
	if err != nil {
		return nil, newBadRequest("%s", redactor.Replace(err.Error()))
	}
	for i := range notes {
		notes[i] = redactor.Replace(notes[i])
	}
	return notes, nil
}
