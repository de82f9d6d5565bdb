package builtin

import (
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/kafka"
	"github.com/mantid-io/mantid/mql"
)

func declareKafkaSource(j *job.Job) []string {
	source := kafka.Source(j, kafka.TopicParameters(j, true))
	jobbridge.SetPipeline(j, source, job.SSE(), engine.Pipeline{
		Mask: declareMask(j),
		Operators: []engine.OperatorSpec{{Stage: 1, Open: func(out engine.Emitter) engine.Operator {
			return &jsonValidator{statelessOperator{out: out}, mql.NewIndex(nil).NewMatcher(nil, nil)}
		}}},
	})
	return nil
}

// jsonValidator emits the records that are JSON objects, each on one line, and counts the others as invalid.
type jsonValidator struct {
	statelessOperator
	validator *mql.Matcher
}

func (o *jsonValidator) Process(r *engine.Record) {
	if err := o.validator.Load(r.Data); err != nil {
		o.out.RecordLoss(newInvalidEventLoss(err))
		return
	}
	r.Data = o.validator.Event()
	o.out.Emit(r)
}
