package job

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// newMQLSource returns a source that subscribes with MQL. run gets addsColumns as true for a job that is written in Go.
// builtin:mql evaluates the select list itself, and needs the fields as they were sent.
func newMQLSource(
	timing engine.Timing, run func(ctx context.Context, runtime *engine.SourceContext, addsColumns bool) error,
) Source {
	newOpen := func(addsColumns bool) func(bool) engine.Source {
		return func(bool) engine.Source {
			return engine.Source{Timing: timing, Run: func(ctx context.Context, runtime *engine.SourceContext) error {
				return run(ctx, runtime, addsColumns)
			}}
		}
	}
	return Source{open: newOpen(false), openWithColumns: newOpen(true)}
}

// columnEmitter adds the columns of a query to its events. The zero value adds none.
type columnEmitter struct {
	adder *mql.ColumnAdder
	// loss counts the events whose columns could not be computed, since the last call of reportLoss.
	loss wire.Loss
}

func newColumnEmitter(query *mql.Query, addsColumns bool) columnEmitter {
	if !addsColumns {
		return columnEmitter{}
	}
	return columnEmitter{adder: mql.NewColumnAdder(query)}
}

// emitRecord passes record, with the columns, to emit.
func (c *columnEmitter) emitRecord(record *engine.Record, emit func(*engine.Record)) {
	if c.adder != nil {
		var err error
		record.Data, err = c.adder.AddColumns(record.Data, time.Now().UnixMilli())
		if err != nil {
			c.loss = wire.Loss{Reason: wire.InvalidEvent, Count: c.loss.Count + 1, Detail: err.Error()}
			return
		}
	}
	emit(record)
}

// reportLoss must be called after each batch, outside [engine.SourceContext.EmitBatch].
func (c *columnEmitter) reportLoss(runtime *engine.SourceContext) {
	if c.loss.Count > 0 {
		runtime.RecordLoss(c.loss)
		c.loss = wire.Loss{}
	}
}
