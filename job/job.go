// Package job is the SDK for writing Mantid jobs in Go.
//
// A job is a function that declares parameters and chains a source, operations and a sink. [Main] makes the function a
// worker binary, and package jobtest runs it in a test.
//
//   - Parameters: [Job.String], [Job.Required], [Job.Int] and the like.
//   - Source: [Job.From] with [Query], [Targets], [Servers], a topic of package kafka, or a custom source from
//     [NewSource] or [NewReplayableSource].
//   - Operations: [Stream.Map], [Stream.FlatMap] and [Stream.Filter].
//   - Windows: [Keyed.Aggregate] over [Tumbling], [Sliding] or [Every].
//   - Sink: [Stream.To] with [SSE], [Webhook], [Log], or a custom [Sink].
//
// [Stream.KeyBy] and [Stream.Shuffle] each begin a new stage, which has its own workers and can be resized while the
// job runs, with no loss.
//
// Within one stage of one worker, the functions passed to operations are never called concurrently. A panic in one
// drops that event, and shows in the job's status.
package job

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// Job is a job that is being declared.
type Job struct {
	// Cluster is the name of the job's cluster. It is empty while the job is only being validated.
	Cluster string
	// Stages is the number of stages in the scheduling info, or 0 if that is not known yet.
	Stages int
	// Log is the worker's log.
	Log *slog.Logger

	parameterValues    map[string]string
	declaredParameters []workerapi.Parameter
	redactor           *strings.Replacer
	gauges             map[string]*Gauge
	errs               []error

	pipeline engine.Pipeline
	source   Source
	stages   []*stage
	hasSink  bool
}

// Errorf records an error in the job or its parameters. The job will not start.
func (j *Job) Errorf(format string, args ...any) {
	j.errs = append(j.errs, fmt.Errorf(format, args...))
}

// Gauge is a custom metric, shown in the job's status and metrics. It is safe for concurrent use.
type Gauge struct{ bits atomic.Uint64 }

// Set sets the gauge. A value that is not finite is not reported.
func (g *Gauge) Set(value float64) { g.bits.Store(math.Float64bits(value)) }

// Gauge returns the gauge with the given name. Call it while declaring the job.
func (j *Job) Gauge(name string) *Gauge {
	if j.gauges[name] == nil {
		j.gauges[name] = &Gauge{}
	}
	return j.gauges[name]
}

func (j *Job) readGauges() map[string]float64 {
	values := map[string]float64{}
	for name, g := range j.gauges {
		if v := math.Float64frombits(g.bits.Load()); !math.IsNaN(v) && !math.IsInf(v, 0) {
			values[name] = v
		}
	}
	return values
}
