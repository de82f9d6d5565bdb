// Package summary holds the groups of a summary query and their aggregates. It also encodes them as partial results,
// and combines the panes of a sliding window.
package summary

import (
	"github.com/mantid-io/mantid/mql/internal/aggregate"
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Summarizer is the select list and the group by clause of a summary, compiled against a tree.
type Summarizer struct {
	GroupKey expr.GroupKey
	// GroupBytes is charged for a group with empty accumulators, in addition to its key.
	GroupBytes int
	groupBy    []*syntax.Expr
	// inputs and constructors have an element for each column that has an accumulator.
	inputs       []input
	constructors []func() aggregate.Accumulator
}

// groupEntryBytes is charged for a group's entries in the map and the slices of a [Table].
const groupEntryBytes = 120

// NewSummarizer compiles the summary q.
func NewSummarizer(c *expr.Compiler, q *plan.Query) *Summarizer {
	s := &Summarizer{GroupKey: c.CompileGroupKey(q.GroupBy), GroupBytes: groupEntryBytes, groupBy: q.GroupBy}
	for _, column := range q.Layout.Columns {
		if !column.HasAccumulator() {
			continue
		}
		constructor := aggregate.NewFirst
		if call := column.Aggregate; call != nil {
			constructor = call.NewAccumulator
			if call.IsDistinct {
				constructor = aggregate.WithDistinct(constructor, column.Args[0].Name())
			}
		}
		s.inputs = append(s.inputs, compileInput(c, column.Expr))
		s.constructors = append(s.constructors, constructor)
		s.GroupBytes += aggregate.EstimateBytes(constructor())
	}
	return s
}

// appendCells appends an empty accumulator for each column.
func (s *Summarizer) appendCells(cells []aggregate.Accumulator) []aggregate.Accumulator {
	for _, constructor := range s.constructors {
		cells = append(cells, constructor())
	}
	return cells
}
