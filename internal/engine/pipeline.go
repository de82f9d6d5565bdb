// Package engine runs one worker's part of a pipeline. It moves records between stages, transfers keyed state when a
// stage is resized, and tracks watermarks and losses. Package job is its typed API, and docs/architecture.md explains
// the protocol.
//
// A [Service] runs one task for each operator of its stage. A task consists of a barrierAligner for its inputs, an
// outputRouter, a stateTransfer and a lossTracker. The engine reads the clock and blocks only through its [Runtime],
// and reaches other workers only through its [Transport].
package engine

import (
	"context"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// KeyGroups is the number of groups that keys are hashed to. Each group has one owner.
const KeyGroups = 1024

// NoTime is before every time. Times are in Unix milliseconds.
const NoTime = math.MinInt64

const maxTime = math.MaxInt64

// GroupOf returns the key group of key.
func GroupOf(key []byte) int { return int(xxhash.Sum64(key) % KeyGroups) }

// Record is an event or a row with its metadata. A function that receives one may use it only during the call.
type Record = wire.Record

// Pipeline describes a job. It is the same in each of the job's workers.
type Pipeline struct {
	Source Source
	// Operators has at least one element. The first receives the source's records.
	Operators []OperatorSpec
	// Sink, unless nil, receives the last operator's records. They are served over SSE in either case.
	Sink Sink
	// Windows describes the time windows of the results.
	Windows Windows
	// HasCountWindows is set if an operator has count windows, whose state a failure can lose.
	HasCountWindows bool
	// Mask hides secrets from the queries of the SSE sink.
	Mask *mql.Mask
	// MemoryLimit, unless 0, is the soft memory limit of the Go runtime in each worker, in bytes.
	MemoryLimit int64
	// Gauges, unless nil, returns the job's custom gauges.
	Gauges func() map[string]float64
}

// StageCount returns the number of stages.
func (p *Pipeline) StageCount() int { return p.Operators[len(p.Operators)-1].Stage }

// Timing says who assigns a source's record times and watermark.
type Timing uint8

// The timings.
const (
	// ByClock uses the worker's clock for both: processing time.
	ByClock Timing = iota
	// ByWatermark leaves both to the source, which calls [SourceContext.AdvanceWatermark].
	ByWatermark
	// ByPartition leaves both to the source, which calls [SourceContext.SetPartitions].
	ByPartition
)

// Source produces a job's records.
type Source struct {
	Timing Timing
	// IsReplayable is set if the source can rewind to [SourceContext.AckedWatermark]. After any failure the job then
	// starts a new generation from there.
	IsReplayable bool
	// Run reads until source.Draining is closed, and then returns once the other workers have taken over its share.
	// If ctx is canceled it returns at once. An error ends the worker, which is then restarted.
	Run func(ctx context.Context, source *SourceContext) error
}
