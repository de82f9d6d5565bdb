// Package jobtest runs a job in the test's goroutine, on a slice of events whose times drive the watermark. It replaces
// the source and the sink, and runs all other code as a worker does, including the encoding of values between stages.
package jobtest

import (
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

// Event is an input of the job.
type Event struct {
	// At is the event's time since the Unix epoch. An event is late if a preceding event has closed its window.
	At time.Duration
	// Value is a string or []byte that is the event, or anything else to be written as JSON.
	Value any
}

// Result is the output of a job.
type Result struct {
	// Rows are the JSON objects that the sink would get, without markers. The order within a window is unspecified.
	Rows []string
	// Lost counts the events that were lost, by reason, such as "panic" or "late".
	Lost map[string]int64
	// Problems describes each loss.
	Problems []string
	// Gauges has the last value of each of the job's gauges, by name.
	Gauges map[string]float64
}

// chainedOperator passes one operator's output to the next.
type chainedOperator struct {
	operator    engine.Operator
	next        *chainedOperator
	result      *Result
	currentTime int64
}

func (s *chainedOperator) process(r *engine.Record) {
	defer func() {
		if failure := recover(); failure != nil {
			s.RecordLoss(engine.NewPanicLoss(failure))
		}
	}()
	s.currentTime = r.Time
	s.operator.Process(r)
}

func (s *chainedOperator) Emit(r *engine.Record) {
	if s.next == nil {
		row := engine.AppendRow(nil, r)
		s.result.Rows = append(s.result.Rows, string(row))
	} else {
		s.next.process(r)
	}
}

func (s *chainedOperator) MarkWindow(wire.Span) {}

func (s *chainedOperator) MarkOutputIncomplete(until int64) {
	for next := s.next; next != nil; next = next.next {
		until = next.operator.MarkIncomplete(until)
	}
}

func (s *chainedOperator) CountLoss(l wire.Loss) {
	s.result.Lost[string(l.Reason)] += l.Count
	s.result.Problems = append(s.result.Problems, l.String())
}

func (s *chainedOperator) RecordLoss(l wire.Loss) {
	s.CountLoss(l)
	for until := s.currentTime; s != nil && l.Reason != wire.Late; s = s.next {
		until = s.operator.MarkIncomplete(until)
	}
}

// Run runs a job on events, and then closes every time window. It fails the test if the job would not start.
func Run(t testing.TB, declare func(*job.Job), parameters map[string]string, events ...Event) Result {
	t.Helper()
	var assignment workerapi.Assignment
	for name, value := range parameters {
		assignment.Parameters = append(assignment.Parameters, api.Pair{Name: name, Value: value})
	}
	pipeline, _, err := jobbridge.Compile(declare, assignment, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	result, chain := Result{Lost: map[string]int64{}}, make([]chainedOperator, len(pipeline.Operators))
	for i := range chain {
		chain[i].result, chain[i].operator = &result, pipeline.Operators[i].Open(&chain[i])
		if i > 0 {
			chain[i-1].next = &chain[i]
		}
		if pipeline.Operators[i].Route != engine.Spread {
			chain[i].operator.SetOwnedGroups(func(int) bool { return true })
		}
	}
	now := int64(engine.NoTime)
	advance := func(t int64) {
		now = max(now, t)
		for i := range chain {
			chain[i].operator.Advance(now)
		}
	}
	for _, e := range events {
		advance(e.At.Milliseconds())
		chain[0].process(&engine.Record{Time: e.At.Milliseconds(), Data: encodeEvent(t, e.Value)})
	}
	const beyondAnyWindow = 10 * 366 * 24 * time.Hour
	advance(max(now, 0) + beyondAnyWindow.Milliseconds())
	result.Gauges = pipeline.Gauges()
	return result
}

func encodeEvent(t testing.TB, value any) []byte {
	switch value := value.(type) {
	case string:
		return []byte(value)
	case []byte:
		return value
	}
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
