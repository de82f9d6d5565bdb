// Package builtin holds the jobs that the mantid binary itself runs.
package builtin

import (
	"fmt"
	"log/slog"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/humanize"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/mql"
)

// declarations maps each built-in pipeline's artifact to its declare function, which returns notes for the job's
// status.
var declarations = map[string]func(j *job.Job) (notes []string){
	api.MQLArtifact: declareMQL, api.SyntheticArtifact: declareSynthetic, api.KafkaSourceArtifact: declareKafkaSource,
}

func newUnknownArtifactError(artifact string) error {
	return fmt.Errorf("there is no %s; there are %s, %s, %s and %s",
		artifact, api.PublishSourceArtifact, api.KafkaSourceArtifact, api.MQLArtifact, api.SyntheticArtifact)
}

// Check validates a built-in job's parameters and stage count, and returns notes for its user.
func Check(artifact string, parameters []api.Pair, stages int) (notes []string, err error) {
	declare := declarations[artifact]
	switch {
	case artifact == api.PublishSourceArtifact && stages != 1:
		return nil, fmt.Errorf("%s has exactly one stage", artifact)
	case artifact == api.PublishSourceArtifact:
		_, notes, err = parseSourceMask(parameters)
		return notes, err
	case declare == nil:
		return nil, newUnknownArtifactError(artifact)
	}
	p, _, err := jobbridge.Compile(func(j *job.Job) { notes = declare(j) },
		workerapi.Assignment{Parameters: parameters, NumStages: stages}, slog.New(slog.DiscardHandler))
	if err == nil && p.StageCount() != stages {
		err = fmt.Errorf("%s cannot have %s: give it %d", artifact, humanize.Count(stages, "stage"), p.StageCount())
	}
	return notes, err
}

// Start starts a built-in job's service in a worker.
func Start(a workerapi.Assignment, host worker.Host, log *slog.Logger) (worker.Service, error) {
	if a.Artifact == api.PublishSourceArtifact {
		return startPublishSource(a, host, log)
	}
	declare := declarations[a.Artifact]
	if declare == nil {
		return nil, newUnknownArtifactError(a.Artifact)
	}
	return jobbridge.Start(func(j *job.Job) { declare(j) }, a, host, log)
}

func declareMask(j *job.Job) *mql.Mask {
	mask, err := mql.NewMask(j.List("mask", "", "keys to mask in Kafka's events, as well as the usual secrets"), true)
	if err != nil {
		j.Errorf("parameter mask: %w", err)
	}
	return mask
}

// statelessOperator is embedded by operators that hold no state.
type statelessOperator struct {
	engine.Stateless
	out engine.Emitter
}

func newInvalidEventLoss(err error) wire.Loss {
	return wire.Loss{Reason: wire.InvalidEvent, Count: 1, Detail: err.Error()}
}
