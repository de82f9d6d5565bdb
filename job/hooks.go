package job

import (
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge/hooks"
	"github.com/mantid-io/mantid/mql"
)

// init registers the functions that package internal/jobbridge exposes to the rest of this module.
func init() {
	hooks.Registered = hooks.Table[Job, Source, Sink]{
		Compile: compile,
		Start:   startService,
		SetPipeline: func(j *Job, source Source, sink Sink, pipeline engine.Pipeline) {
			j.source, j.pipeline = source, pipeline
			j.setSink(sink)
		},
		NewSource: func(open func(hasTimeWindows bool) engine.Source) Source { return Source{open: open} },
		NewAggregatingSource: func(j *Job, query *mql.Query) Source {
			return newQuerySource(j, query.String(), query.CanPreAggregate())
		},
	}
}
