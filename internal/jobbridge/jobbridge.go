// Package jobbridge connects the types of package job to those of the engine, which job does not export. It serves the
// built-in jobs, job/jobtest, job/kafka and tests.
package jobbridge

import (
	"log/slog"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge/hooks"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/mql"
)

var sdk = hooks.Registered.(hooks.Table[job.Job, job.Source, job.Sink])

// Compile runs declare with the assignment's cluster, stage count and parameters. It returns the declared parameters
// even with an error. It opens no connection: sources and sinks connect when they are first used.
func Compile(
	declare func(*job.Job), assignment workerapi.Assignment, log *slog.Logger,
) (*engine.Pipeline, []workerapi.Parameter, error) {
	return sdk.Compile(declare, assignment, log)
}

// Start compiles a job and starts the assignment's stage of it in a worker.
func Start(
	declare func(*job.Job), assignment workerapi.Assignment, host worker.Host, log *slog.Logger,
) (worker.Service, error) {
	return sdk.Start(declare, assignment, host, log)
}

// SetPipeline defines j by engine operators, in place of [job.Job.From] and [job.Stream.To]. It fills in the
// pipeline's Source and Sink from source and sink.
func SetPipeline(j *job.Job, source job.Source, sink job.Sink, pipeline engine.Pipeline) {
	sdk.SetPipeline(j, source, sink, pipeline)
}

// NewSource returns a source with all of the engine's features, such as event time and partitions. open is called once
// the job is declared.
func NewSource(open func(hasTimeWindows bool) engine.Source) job.Source { return sdk.NewSource(open) }

// NewAggregatingSource is [job.Query] for a job that evaluates the query itself, as builtin:mql does. Publishers may
// then send panes of partial aggregates in place of events.
func NewAggregatingSource(j *job.Job, query *mql.Query) job.Source {
	return sdk.NewAggregatingSource(j, query)
}
