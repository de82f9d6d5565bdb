package mql

import (
	"github.com/mantid-io/mantid/mql/internal/state"
	"github.com/mantid-io/mantid/mql/internal/summary"
)

// CanPreAggregate reports whether publishers can send partial results for q instead of events.
func (q *Query) CanPreAggregate() bool { return q.plan.CanPreAggregate() }

// PaneEnd returns the end of the pane that contains time t. Panes are the longest equal intervals inside which no
// window of q starts or ends. It requires time windows.
func (q *Query) PaneEnd(t int64) int64 { return q.plan.Window.PaneEnd(t) }

// Pane is a publisher's partial result for one pane of a query for which [Query.CanPreAggregate] holds. Its percentiles
// are always sketches. The zero value is empty.
type Pane struct {
	table      *summary.Table
	eventCount int64
}

// Aggregate adds the current event to p, which is a pane of the query at this index. It returns false if the
// [Throttle] did not let that complete, so that the pane's result cannot be trusted.
func (m *Matcher) Aggregate(query int32, p *Pane) (isComplete bool) {
	q := &m.index.queries[query]
	isThrottled := m.isThrottled(q.SummaryCost)
	if isThrottled && !m.beginThrottle(int(query)) {
		return false
	}
	m.addToPane(q.summarizer, p)
	if m.env.IsOverLimit || m.env.UsedBytes() > maxSharedResultBytes {
		m.env.ReleaseResults()
	}
	if isThrottled && !m.endThrottle() {
		p.table.IsPartial = true
		return false
	}
	p.eventCount++
	return true
}

func (m *Matcher) addToPane(summarizer *summary.Summarizer, p *Pane) {
	if p.table == nil {
		p.table = summarizer.NewTable(&state.Pool{
			MaxBytes: DefaultMaxBytes, MaxGroups: DefaultMaxGroups, MaxRowBytes: DefaultMaxBytes,
			AlwaysSketch: true, MayBeMasked: true,
		})
	}
	p.table.Summarizer = summarizer // the pane may have been opened under another index
	m.groupKey = summarizer.GroupKey.Append(m.groupKey[:0], m.env)
	p.table.Add(m.groupKey, m.env)
}

// EventCount returns the number of events in the pane.
func (p *Pane) EventCount() int64 { return p.eventCount }

// Bytes estimates the pane's memory. The caller bounds it by calling Take early.
func (p *Pane) Bytes() int {
	if p.table == nil {
		return 0
	}
	return p.table.Bytes
}

// Take empties the pane, and passes its state to emit in chunks for [Evaluator.MergePane]. A chunk is valid during the
// call.
func (p *Pane) Take(emit func(chunk []byte)) (groupCount int) {
	table := p.table
	*p = Pane{}
	if table == nil {
		return 0
	}
	groupCount = len(table.Keys())
	var chunk []byte
	for group := range groupCount {
		if len(chunk) == 0 {
			chunk = table.AppendHeader(chunk, summary.NewWindowHeader(0, table.IsPartial))
		}
		chunk = table.AppendGroup(chunk, group)
		if len(chunk) >= summary.ChunkBytes || group == groupCount-1 {
			emit(chunk)
			chunk = chunk[:0]
		}
	}
	return groupCount
}
