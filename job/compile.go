package job

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/redact"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// compile runs declare with the assignment's cluster, stage count and parameters. It returns the declared parameters
// even with an error.
func compile(
	declare func(*Job), assignment workerapi.Assignment, log *slog.Logger,
) (*engine.Pipeline, []workerapi.Parameter, error) {
	j := &Job{
		Cluster: assignment.Cluster, Stages: assignment.NumStages, Log: log,
		parameterValues: map[string]string{}, redactor: redact.NewReplacer(assignment.Parameters),
		gauges: map[string]*Gauge{},
	}
	for _, parameter := range assignment.Parameters {
		j.parameterValues[parameter.Name] = parameter.Value
	}
	j.runDeclare(declare)
	if len(j.errs) > 0 {
		return nil, j.declaredParameters, errors.Join(j.errs...)
	}
	if err := j.validate(assignment.Parameters); err != nil {
		return nil, j.declaredParameters, err
	}
	pipeline, err := j.buildPipeline()
	return pipeline, j.declaredParameters, err
}

// runDeclare records a panic in declare as an error of the job.
func (j *Job) runDeclare(declare func(*Job)) {
	defer func() {
		if failure := recover(); failure != nil {
			j.Errorf("declaring the job panicked at %s", engine.NewPanicLoss(failure).Detail)
		}
	}()
	declare(j)
}

func (j *Job) validate(parameters []api.Pair) error {
	for _, parameter := range parameters {
		if !strings.HasPrefix(parameter.Name, "mantis.") && j.findParameter(parameter.Name) == nil {
			return fmt.Errorf("the job has no parameter %q; it takes %s", parameter.Name, j.formatParameterNames())
		}
	}
	switch {
	case !j.hasSink:
		return errors.New("the job has no sink: end it with To")
	case j.source.open == nil:
		return errors.New("the job's source is the zero Source: pass From the result of job.Query or job.NewSource")
	case j.source.forbidsWindows && slices.ContainsFunc(j.stages, (*stage).hasWindows):
		return errors.New("a job with a source from NewReplayableSource cannot use Aggregate, since a replay could " +
			"count an event twice: use NewSource, or read from Kafka")
	}
	return nil
}

// buildPipeline adds an operator for each stage, and the source, to j.pipeline.
func (j *Job) buildPipeline() (*engine.Pipeline, error) {
	timeWindowCount := 0
	for _, s := range slices.Backward(j.stages) {
		s.closesWindows = s.hasTimeWindows && timeWindowCount == 0
		s.followsWindows = !s.hasTimeWindows && timeWindowCount == 0
		if s.hasTimeWindows {
			timeWindowCount++
		}
	}
	for i, s := range j.stages {
		j.pipeline.Operators = append(j.pipeline.Operators, engine.OperatorSpec{
			Stage: i + 1, Route: s.route, ClosesWindows: s.closesWindows,
			Open: func(out engine.Emitter) engine.Operator {
				s.out = out
				return s
			},
		})
	}
	j.pipeline.Source = j.source.open(j.pipeline.Windows.Size > 0)
	if j.pipeline.Source.IsReplayable && timeWindowCount > 1 {
		return nil, errors.New("a job that reads Kafka can have only one time window, or a replay could give wrong " +
			"rows: chain a second job")
	}
	j.pipeline.Gauges = j.readGauges
	return &j.pipeline, nil
}
