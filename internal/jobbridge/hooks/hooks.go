// Package hooks is how package job passes unexported functions to package jobbridge, which is its only reader. It is a
// package of its own because job imports it, and jobbridge imports job.
package hooks

import (
	"log/slog"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/mql"
)

// Table lists the functions, which package jobbridge documents. The type parameters stand for the types of package job
// with those names.
type Table[Job, Source, Sink any] struct {
	Compile func(func(*Job), workerapi.Assignment, *slog.Logger) (*engine.Pipeline, []workerapi.Parameter, error)
	Start   func(func(*Job), workerapi.Assignment, worker.Host, *slog.Logger) (worker.Service, error)

	SetPipeline          func(*Job, Source, Sink, engine.Pipeline)
	NewSource            func(func(hasTimeWindows bool) engine.Source) Source
	NewAggregatingSource func(*Job, *mql.Query) Source
}

// Registered is the [Table] of package job, which sets it during initialization.
var Registered any
