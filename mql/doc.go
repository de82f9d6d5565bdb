// Package mql parses and evaluates MQL, the query language over streams of
// JSON events. It does no I/O and reads no clock: callers pass events as bytes
// and times as Unix milliseconds.
//
// To run a query over events that you have, [Parse] it, make an evaluator with
// [NewEvaluator], add the events and close it, as the example does.
//
// A live query runs in two parts. In the publisher, a [Matcher] masks each
// event, finds the queries of an [Index] whose sample and where clauses accept
// it, and projects it to the fields that they reference. In the consumer, an
// [Evaluator] turns the projected events into rows, and closes windows as the
// watermark advances. Several evaluators can share one query: see [Shape] and
// [Evaluator.TakePartials].
//
// A [Query] and an Index never change and may be shared. A Matcher or an
// Evaluator belongs to one goroutine.
package mql

import (
	"github.com/mantid-io/mantid/mql/internal/scan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Limits on input. Input that exceeds one is rejected with an error that states the limit.
const (
	MaxQueryBytes = syntax.MaxQueryBytes // 16 KiB
	MaxEventBytes = scan.MaxEventBytes   // 1 MiB
	MaxDepth      = value.MaxDepth       // 64 levels of an event, a condition or a path
)

// DefaultStream, "defaultStream", is the stream of "from stream", of "from observable" and of a query with no from
// clause.
const DefaultStream = syntax.DefaultStream
