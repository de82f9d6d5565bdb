package publish

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/suggest"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
	"github.com/mantid-io/mantid/mql/inspect"
)

// maxSampleFields bounds the field names that are read from a sample event.
const maxSampleFields = 256

// reporter turns the counts of streams and subscriptions into the sessions' pending reports. It belongs to the drainer.
type reporter struct {
	counters      *counters
	dispatcher    *dispatcher
	lastStatsTime time.Time
}

// startReport returns whether the report at the time now includes statistics.
func (r *reporter) startReport(now time.Time, forceStats bool) (includeStats bool) {
	includeStats = forceStats || now.Sub(r.lastStatsTime) >= wire.StatusInterval
	if includeStats {
		r.lastStatsTime = now
	}
	return includeStats
}

// collectStream collects the losses of stream, and its statistics if includeStats is set. plan is nil if no query reads
// it.
func (r *reporter) collectStream(stream *Stream, plan *streamPlan, includeStats bool) {
	overflowCount := stream.startupOverflowCount.Swap(0)
	if plan == nil {
		r.counters.unread.Add(overflowCount)
	} else {
		stream.countQueueFull(overflowCount)
	}
	queueFullCount := stream.queueFullCount.Swap(0)
	invalidCount := stream.invalidCount.Swap(0)
	gap := stream.pendingGap.Swap(nil)
	if plan == nil {
		return
	}
	streamLossCount := queueFullCount + invalidCount + plan.overBudgetCount
	for queryIndex, sub := range plan.subscriptions {
		if streamLossCount+sub.throttledCount+sub.overBudgetCount+sub.congestedCount > 0 {
			r.collectLosses(plan, queryIndex, queueFullCount, invalidCount)
		}
		if gap != nil {
			r.addLoss(plan, queryIndex, wire.Loss{Reason: wire.InputGap, Detail: truncateDetail(*gap)})
		}
	}
	plan.overBudgetCount = 0
	if plan.matcher == nil {
		return
	}
	plan.matcher.TakeSkipped(func(queryIndex int, field string, eventCount int64) {
		sub, loss := plan.subscriptions[queryIndex], wire.SkippedLoss(field, eventCount)
		if loss.Matched {
			sub.stats.Matched += eventCount
		} else {
			sub.unevaluatedCount += eventCount
		}
		r.addLoss(plan, queryIndex, loss)
	})
	// A pane is sent when it ends, which may be after its last event was counted.
	hasSentBytes := func(sub *subscriptionState) bool { return sub.stats.Bytes > 0 }
	if includeStats && (plan.evaluatedCount > 0 || slices.ContainsFunc(plan.subscriptions, hasSentBytes)) {
		r.collectStats(plan)
	}
}

func truncateDetail(detail string) string { return fmt.Sprintf("%.200s", detail) }

// addLoss adds a query's loss to the pending reports of one of the workers that advertise it.
func (r *reporter) addLoss(plan *streamPlan, queryIndex int, loss wire.Loss) {
	if route := r.dispatcher.selectRouteFor(plan, queryIndex); route != nil {
		loss.Handle = route.handles[queryIndex]
		route.session.pending.addLoss(loss)
	}
}

func (r *reporter) collectLosses(plan *streamPlan, queryIndex int, queueFullCount, invalidCount int64) {
	sub := plan.subscriptions[queryIndex]
	for _, loss := range []wire.Loss{
		{Reason: wire.QueueFull, Count: queueFullCount},
		{Reason: wire.InvalidEvent, Count: invalidCount},
		{Reason: wire.OverBudget, Count: plan.overBudgetCount},
		{Reason: wire.QueryCostly, Count: sub.throttledCount},
		{Reason: wire.OverBudget, Count: sub.overBudgetCount, Matched: true},
		{Reason: wire.WorkerSlow, Count: sub.congestedCount, Matched: true},
	} {
		if loss.Count > 0 {
			r.addLoss(plan, queryIndex, loss)
		}
	}
	r.counters.shed.Add(sub.throttledCount + sub.overBudgetCount)
	r.counters.workerSlow.Add(sub.congestedCount)
	sub.unevaluatedCount += sub.throttledCount
	sub.throttledCount, sub.overBudgetCount, sub.congestedCount = 0, 0, 0
}

func (r *reporter) collectStats(plan *streamPlan) {
	var sample *sampleFields
	var typesBuffer [mql.MaxFields]mql.Kinds
	for queryIndex, sub := range plan.subscriptions {
		delta := plan.takeStats(queryIndex)
		fieldTypes := plan.matcher.AppendFieldKinds(typesBuffer[:0], queryIndex)
		delta.Found = sub.mergeFieldTypes(fieldTypes)
		route := r.dispatcher.selectRouteFor(plan, queryIndex)
		if route == nil {
			continue
		}
		delta.Handle = route.handles[queryIndex]
		route.session.pending.addStats(&delta)
		if sub.hasSentHints || len(plan.sampleEvent) == 0 || len(fieldTypes) == 0 {
			continue
		}
		if sample == nil {
			sample = readSampleFields(plan.sampleEvent)
		}
		sub.hasSentHints = true
		for _, hint := range sample.buildHints(plan.queries[queryIndex], sub.fieldTypes) {
			hint.Handle = delta.Handle
			route.session.sendMessage(hint)
		}
	}
	plan.matcher.ResetStats()
	plan.evaluatedCount, plan.scanNanos = 0, 0
	plan.sampleEvent = plan.sampleEvent[:0]
}

// takeStats returns and resets a query's counts. The stream's scan time is split equally between its queries.
func (plan *streamPlan) takeStats(queryIndex int) wire.StatsDelta {
	sub := plan.subscriptions[queryIndex]
	delta := sub.stats
	delta.Evaluated = max(plan.evaluatedCount-sub.unevaluatedCount, 0)
	delta.SampledOut = plan.matcher.SampledOut(queryIndex)
	delta.Matched += delta.SampledOut
	delta.CPUMicros = int64((sub.usedCPUNanos + plan.scanNanos/float64(len(plan.subscriptions))) / 1e3)
	sub.stats, sub.unevaluatedCount, sub.usedCPUNanos = wire.StatsDelta{}, 0, 0
	return delta
}

// mergeFieldTypes adds the types in seen to sub.fieldTypes, overwriting seen. It returns the result as
// [wire.StatsDelta.Found], which is empty if nothing has changed.
func (sub *subscriptionState) mergeFieldTypes(seen []mql.Kinds) (encoded []byte) {
	for i, kinds := range sub.fieldTypes {
		seen[i] |= kinds
	}
	if slices.Equal(seen, sub.fieldTypes) {
		return nil
	}
	sub.fieldTypes = slices.Clone(seen)
	for _, kinds := range seen {
		encoded = append(encoded, byte(kinds))
	}
	return encoded
}

// sampleFields is the field names of one event, and those among them whose values are masked.
type sampleFields struct{ names, masked []string }

func readSampleFields(event []byte) *sampleFields {
	sample := &sampleFields{}
	inspect.WalkFields(event, func(keys []string, _ mql.Kinds, value []byte) {
		if len(sample.names) >= maxSampleFields || slices.Contains(keys, "*") {
			return
		}
		name := strings.Join(keys, ".")
		sample.names = append(sample.names, name)
		if string(value) == `"***"` {
			sample.masked = append(sample.masked, name)
		}
	})
	return sample
}

// buildHints returns a hint for each field of query that is masked, or that no event had and may be misspelled.
func (s *sampleFields) buildHints(query *mql.Query, fieldTypes []mql.Kinds) (hints []wire.Hint) {
	for i, field := range query.Fields() {
		hint := wire.Hint{Field: i, Masked: slices.Contains(s.masked, field.Name)}
		if fieldTypes[i] == 0 {
			hint.Suggestion = suggest.Field(field.Name, s.names)
		}
		if hint.Masked || hint.Suggestion != "" {
			hints = append(hints, hint)
		}
	}
	return hints
}
