package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/marker"
	"github.com/mantid-io/mantid/internal/wire"
)

// jobOutput is the end of a pipeline: the SSE sink, and the queue of [Pipeline.Sink].
type jobOutput struct {
	run     *pipelineRun
	sse     *broker.OutputWriter
	sink    *sinkQueue // nil if the pipeline has no Sink
	markers markerSelector
	row     []byte // a reused buffer
}

func newJobOutput(r *pipelineRun) *jobOutput {
	pipeline := r.pipeline
	o := &jobOutput{
		run:     r,
		sse:     r.service.broker.NewOutputWriter(r.ctx, pipeline.Mask, pipeline.Source.IsReplayable),
		markers: newMarkerSelector(pipeline),
	}
	if pipeline.Sink == nil {
		return o
	}
	var abort func(error)
	if pipeline.Source.IsReplayable {
		abort = r.abort
	}
	o.sink = newSinkQueue(pipeline.Sink, r.topology().Cluster, r.meter, abort)
	o.sink.start(r.ctx, &r.wg)
	return o
}

// AppendRow appends the JSON object that a sink receives for record.
func AppendRow(dst []byte, record *Record) []byte {
	object := record.Data
	if len(object) == 0 || object[0] != '{' {
		object = slices.Concat([]byte(`{"value":`), object, []byte("}"))
	}
	if !record.Metadata.Partial {
		object = marker.Escape(object)
	}
	return wire.AppendRow(dst, object, record.Metadata)
}

// newMarkerRecord returns the record that says only that window is partial.
func newMarkerRecord(window wire.Span) *Record {
	record := &Record{Data: []byte("{}"), Metadata: wire.MarkerMetadata(window)}
	if window != (wire.Span{}) { // receivers deduplicate by id, and markers with no time window are all distinct
		record.ID = fmt.Appendf(nil, "%d-%d", window.From, window.To)
	}
	return record
}

// newOutput returns the [Output] for record, whose JSON is row. It keeps no reference to its arguments.
func newOutput(cluster string, record *Record, row []byte) Output {
	output := Output{Key: string(record.Key), JSON: bytes.Clone(row)}
	if len(record.ID) > 0 {
		output.ID = cluster + "/" + string(record.ID)
		id, _ := json.Marshal(output.ID) // a string always encodes
		output.JSON = wire.AppendMembers(output.JSON, append([]byte(`"@id":`), id...))
	}
	return output
}

// write passes a record of the last task to both sinks. It suspends that task's operator while the queue is full.
func (o *jobOutput) write(last *task, record *Record) {
	o.markers.recordRow(record.Metadata)
	o.row = AppendRow(o.row[:0], record)
	if err := o.sse.Write(o.row, record.Metadata); err != nil {
		last.RecordLoss(wire.Loss{Reason: wire.InvalidEvent, Count: 1, Detail: err.Error()})
	}
	if o.sink == nil {
		return
	}
	row := queuedRow{newOutput(o.sink.cluster, record, o.row), record.Metadata.Window}
	if !o.sink.tryEnqueue(row) {
		last.flushCounts()
		last.mu.suspendOperator(func() { o.sink.enqueue(o.run.ctx, row) })
	}
}

// writeMarkers writes the markers that are due for the last task's pending losses.
func (o *jobOutput) writeMarkers(last *task) {
	windows := o.markers.takeDueWindows(&last.losses.pending, last.watermark, last.isDraining)
	for _, window := range windows {
		o.write(last, newMarkerRecord(window))
	}
	if len(windows) > 0 {
		o.flush()
	}
}

// flush sends the written rows to the SSE readers. The sink's queue waits for a full batch, or for advance.
func (o *jobOutput) flush() {
	defer o.run.meter.blockedTime.start().stop()
	o.sse.Flush()
}

// advance notifies the SSE readers of losses. All rows before watermark must have been written. It returns the time
// before which they have also left the job.
func (o *jobOutput) advance(losses wire.Losses, watermark int64) (ackedWatermark int64) {
	for _, loss := range losses {
		o.sse.ReportLoss(loss)
	}
	if o.sink == nil {
		return watermark
	}
	return o.sink.advance(watermark)
}

// hasSink reports whether this worker writes to [Pipeline.Sink]. o may be nil.
func (o *jobOutput) hasSink() bool { return o != nil && o.sink != nil }

// flushSink returns nil once the sink, if this worker has it, has accepted the written rows. o may be nil.
func (o *jobOutput) flushSink(ctx context.Context) error {
	if !o.hasSink() {
		return nil
	}
	return o.sink.flush(ctx)
}
