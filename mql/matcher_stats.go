package mql

import "github.com/mantid-io/mantid/mql/internal/value"

// AppendFieldKinds appends the types that each of the [Query.Fields] of a query has had since [Matcher.ResetStats].
func (m *Matcher) AppendFieldKinds(dst []Kinds, query int) []Kinds {
	for i, f := range m.index.queries[query].WatchedFields {
		kinds := m.searcher.FieldKinds(query, i)
		if !f.DetectsNumericStrings() {
			kinds &^= value.NumericStrings
		}
		dst = append(dst, kinds)
	}
	return dst
}

// SampledOut returns the number of events since [Matcher.ResetStats] that met the where clause of a query, and that its
// sample rejected.
func (m *Matcher) SampledOut(query int) int64 { return m.sampledOutCounts[query] }

// ResetStats clears what [Matcher.AppendFieldKinds] and [Matcher.SampledOut] report.
func (m *Matcher) ResetStats() {
	m.searcher.ResetKinds()
	clear(m.sampledOutCounts)
}

// skipCause holds the arguments of the visitor of [Matcher.TakeSkipped].
type skipCause struct {
	query       int
	maskedField string
}

func (m *Matcher) countSkipped(query int, maskedField string) {
	if m.skippedCounts == nil {
		m.skippedCounts = map[skipCause]int64{}
	}
	m.skippedCounts[skipCause{query, maskedField}]++
}

// TakeSkipped visits the queries that have rejected events since the last call without being able to judge them. The
// caller must report those events as lost. They met the condition and the key maskedField of a sticky sample is masked
// or, if that is empty, a result in the condition was over the limit.
func (m *Matcher) TakeSkipped(visit func(query int, maskedField string, eventCount int64)) {
	for cause, eventCount := range m.skippedCounts {
		visit(cause.query, cause.maskedField, eventCount)
	}
	clear(m.skippedCounts)
}
