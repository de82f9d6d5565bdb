package engine_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/testing/enginesim"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// cell identifies one result: a key in a window.
type cell struct {
	Start int64
	Key   string
}

// sinkRow is a result or a marker that the sink has accepted.
type sinkRow struct {
	Key          string
	Count        int64
	metadata     wire.RowMetadata
	workerNumber int
}

// countJob counts events by key in tumbling windows. It records what its sources emit and what its sinks accept.
type countJob struct {
	*enginesim.Cluster
	// layout has the stage and the route of each operator after the first. The keyed ones sum their input in windows.
	layout       []engine.OperatorSpec
	windowMillis int64
	// buildSource returns the source of a worker.
	buildSource func(*enginesim.Worker) engine.Source
	// getSinkError decides the outcome of each Send.
	getSinkError func() error

	expected map[cell]int64
	rows     []sinkRow
}

func newCountJob(cfg enginesim.Config, windowMillis int64, layout ...engine.OperatorSpec) *countJob {
	j := &countJob{layout: layout, windowMillis: windowMillis, expected: map[cell]int64{}}
	j.getSinkError = func() error { return nil }
	cfg.StageCount, cfg.Build = j.stageCount(), j.buildPipeline
	j.Cluster = enginesim.NewCluster(cfg)
	return j
}

func (j *countJob) stageCount() int { return j.layout[len(j.layout)-1].Stage }

func (j *countJob) buildPipeline(w *enginesim.Worker, _ workerapi.Assignment) (*engine.Pipeline, error) {
	operators := slices.Concat([]engine.OperatorSpec{{Stage: 1}}, j.layout)
	for i := range operators {
		spec, isLast := &operators[i], i == len(operators)-1
		spec.ClosesWindows = isLast
		spec.Open = func(out engine.Emitter) engine.Operator {
			if spec.Route == engine.Spread {
				return forwardOperator{out: out}
			}
			return newSumOperator(out, j.windowMillis, isLast)
		}
	}
	return &engine.Pipeline{
		Source: j.buildSource(w), Operators: operators, Sink: recordingSink{j, w},
		Windows: engine.Windows{Size: j.windowMillis, Slide: j.windowMillis},
	}, nil
}

func newEvent(key string, eventTime int64) *engine.Record {
	return &engine.Record{Time: eventTime, Key: []byte(key), Group: engine.GroupOf([]byte(key)), Data: []byte("1")}
}

func (j *countJob) expectEvent(key string, eventTime int64) {
	j.expected[cell{eventTime - eventTime%j.windowMillis, key}]++
}

// newPollingSource returns a source on the worker's clock. At each interval it emits an event for each of takeKeys.
func (j *countJob) newPollingSource(
	w *enginesim.Worker, interval time.Duration, takeKeys func() []string,
) engine.Source {
	return engine.Source{Run: func(ctx context.Context, source *engine.SourceContext) error {
		source.MarkStarted()
		for waitForPoll(ctx, w, source, interval) {
			keys := takeKeys()
			if len(keys) == 0 {
				continue
			}
			source.EmitBatch(func(emit func(*engine.Record)) {
				for _, key := range keys {
					isLive, event := !w.HasExited, newEvent(key, 0)
					emit(event)
					if isLive {
						j.expectEvent(key, event.Time)
					}
				}
			})
		}
		return nil
	}}
}

// waitForPoll waits for interval, and returns false if the source is to stop.
func waitForPoll(ctx context.Context, w *enginesim.Worker, source *engine.SourceContext, interval time.Duration) bool {
	timer, cancel := w.WithTimeout(ctx, interval)
	defer cancel()
	return w.Wait(timer, source.Draining) != nil && ctx.Err() == nil && !w.HasExited
}

// eventLog is a replayable input of one partition, with a committed position.
type eventLog struct {
	events []*engine.Record // by time
	// committedTime is the start of the first window that a replay must emit.
	committedTime int64
}

// newSource returns a source that reads each event once its time has come, from the committed position on.
func (l *eventLog) newSource(w *enginesim.Worker, interval time.Duration) engine.Source {
	run := func(ctx context.Context, source *engine.SourceContext) error {
		source.MarkStarted()
		emittedBefore, position := l.committedTime, 0
		for waitForPoll(ctx, w, source, interval) {
			l.committedTime = max(l.committedTime, source.AckedWatermark())
			now := w.Now().UnixMilli()
			source.EmitBatch(func(emit func(*engine.Record)) {
				for ; position < len(l.events) && l.events[position].Time < now; position++ {
					if l.events[position].Time >= emittedBefore {
						emit(l.events[position])
					}
				}
			})
			source.SetPartitions([]wire.Partition{{Watermark: now}}, 1, emittedBefore)
		}
		return nil
	}
	return engine.Source{Timing: engine.ByPartition, IsReplayable: true, Run: run}
}

type recordingSink struct {
	job    *countJob
	worker *enginesim.Worker
}

func (recordingSink) Close() {}

func (s recordingSink) Send(_ context.Context, batch []engine.Output) error {
	if s.worker.HasExited {
		return nil
	}
	if err := s.job.getSinkError(); err != nil {
		return err
	}
	for _, output := range batch {
		row := sinkRow{Key: output.Key, metadata: wire.ReadRowMetadata(output.JSON), workerNumber: s.worker.Number}
		if err := json.Unmarshal(output.JSON, &row); err != nil {
			panic(err)
		}
		s.job.rows = append(s.job.rows, row)
	}
	return nil
}

type forwardOperator struct {
	engine.Stateless
	out engine.Emitter
}

func (o forwardOperator) Process(record *engine.Record) { o.out.Emit(record) }

// sumOperator sums decimal values by key in tumbling windows. Unlike that of package job, it emits in a fixed order.
type sumOperator struct {
	engine.Stateless
	out          engine.Emitter
	windowMillis int64
	isLast       bool

	sums                             []cellSum // by start, and then by key
	watermark, lostUntil, skipBefore int64
}

type cellSum struct {
	cell
	group int
	sum   int64
}

func newSumOperator(out engine.Emitter, windowMillis int64, isLast bool) *sumOperator {
	return &sumOperator{
		out: out, windowMillis: windowMillis, isLast: isLast,
		watermark: engine.NoTime, lostUntil: engine.NoTime, skipBefore: engine.NoTime,
	}
}

func (o *sumOperator) add(entry cellSum) {
	if entry.Start+o.windowMillis <= o.watermark {
		o.out.RecordLoss(wire.Loss{Reason: wire.Late, Count: entry.sum})
		return
	}
	i, found := slices.BinarySearchFunc(o.sums, entry, func(a, b cellSum) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Key, b.Key))
	})
	if found {
		o.sums[i].sum += entry.sum
	} else {
		o.sums = slices.Insert(o.sums, i, entry)
	}
}

func (o *sumOperator) Process(record *engine.Record) {
	value, _ := strconv.ParseInt(string(record.Data), 10, 64)
	o.add(cellSum{cell{record.Time - record.Time%o.windowMillis, string(record.Key)}, record.Group, value})
}

func (o *sumOperator) IsWindowDue(watermark int64) bool {
	return len(o.sums) > 0 && o.sums[0].Start+o.windowMillis <= watermark
}

func (o *sumOperator) Advance(watermark int64) {
	o.watermark = watermark
	for o.IsWindowDue(watermark) {
		o.emitFirst()
	}
}

func (o *sumOperator) Close() {
	for len(o.sums) > 0 {
		o.lostUntil = max(o.lostUntil, o.sums[0].Start)
		o.emitFirst()
	}
}

func (o *sumOperator) emitFirst() {
	entry := o.sums[0]
	o.sums = o.sums[1:]
	if entry.Start < o.skipBefore {
		return
	}
	window := wire.Span{From: entry.Start, To: entry.Start + o.windowMillis}
	record := engine.Record{Time: window.To - 1, Key: []byte(entry.Key), Group: entry.group}
	record.Data = strconv.AppendInt(nil, entry.sum, 10)
	if o.isLast {
		record.Metadata = wire.RowMetadata{Window: window, Partial: entry.Start <= o.lostUntil}
		record.Data = fmt.Appendf(nil, `{"count":%d}`, entry.sum)
	}
	o.out.Emit(&record)
}

func (o *sumOperator) MarkIncomplete(until int64) int64 {
	o.lostUntil = max(o.lostUntil, until)
	return until
}

func (o *sumOperator) SkipWindowsBefore(start int64) { o.skipBefore = start }
func (o *sumOperator) Acknowledge(acked int64) int64 { return acked - acked%o.windowMillis }
func (o *sumOperator) KeyCount() int                 { return len(o.sums) }

func (o *sumOperator) ExtractState(group int, emit func([]byte)) {
	o.sums = slices.DeleteFunc(o.sums, func(entry cellSum) bool {
		if entry.group == group {
			emit(fmt.Appendln(nil, entry.Start, entry.Key, entry.sum))
		}
		return entry.group == group
	})
}

func (o *sumOperator) MergeState(group int, chunk []byte) error {
	entry := cellSum{group: group}
	if _, err := fmt.Sscan(string(chunk), &entry.Start, &entry.Key, &entry.sum); err != nil {
		return err
	}
	o.add(entry)
	return nil
}
