package broker

import (
	"encoding/json"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// subscriptionStats counts the outcomes of a subscription's events at this worker, for all its consumers together.
type subscriptionStats struct {
	mu sync.Mutex
	// matching is the sum of the deltas from publishers and from this worker's own matchers.
	matching wire.StatsDelta
	// delivery has the delivered and lost events.
	delivery api.Completeness
	hints    [mql.MaxFields]wire.Hint
}

func (s *subscriptionStats) add(delta *wire.StatsDelta) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.matching.Add(delta)
}

// addWithFieldTypes adds delta, with the types that matcher has seen in the fields of its query at queryIndex.
func (s *subscriptionStats) addWithFieldTypes(delta wire.StatsDelta, matcher *mql.Matcher, queryIndex int) {
	var kindsBuffer [mql.MaxFields]mql.Kinds
	var typesBuffer [mql.MaxFields]byte
	delta.Found = typesBuffer[:0]
	for _, kinds := range matcher.AppendFieldKinds(kindsBuffer[:0], queryIndex) {
		delta.Found = append(delta.Found, byte(kinds))
	}
	s.add(&delta)
}

func (s *subscriptionStats) recordDelivery(eventCount, aggregatedCount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delivery.Delivered += eventCount
	s.delivery.Aggregated += aggregatedCount
}

func (s *subscriptionStats) recordLoss(loss wire.Loss) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delivery.Lose(string(loss.Reason), loss.Count, loss.Matched)
}

// recordHint ignores a hint that is out of range.
func (s *subscriptionStats) recordHint(hint wire.Hint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if hint.Field >= 0 && hint.Field < len(s.hints) && len(hint.Suggestion) <= wire.MaxNameBytes {
		s.hints[hint.Field] = hint
	}
}

// reportSkipped reports the events that matcher could not judge. subs are its queries.
func reportSkipped(r *registry, matcher *mql.Matcher, subs []*subscription, now int64) {
	matcher.TakeSkipped(func(queryIndex int, field string, eventCount int64) {
		loss := wire.SkippedLoss(field, eventCount)
		if loss.Matched {
			subs[queryIndex].stats.add(&wire.StatsDelta{Matched: eventCount})
		}
		loss.From = now
		r.reportLoss(subs[queryIndex].handle, loss)
	})
}

// encodeStatus returns the JSON of the subscription's [api.Completeness]. pollingCount is its polling publishers.
func (sub *subscription) encodeStatus(publishers publisherStats, pollingCount int) []byte {
	stats := &sub.stats
	stats.mu.Lock()
	defer stats.mu.Unlock()
	status := stats.delivery
	status.Reached = publishers.responsiveCount + pollingCount
	status.Known = publishers.knownCount(sub.startTime) + pollingCount
	status.Polling = pollingCount
	if status.Known == 0 {
		status.NoPublisherReason = publishers.noPublisherReason
	}
	matching := stats.matching
	status.Evaluated = matching.Evaluated
	status.Matched = matching.Matched
	status.SampledOut = matching.SampledOut
	status.Empty = matching.Empty
	status.Bytes = matching.Bytes
	status.CPUSeconds = float64(matching.CPUMicros) / 1e6
	for i, field := range sub.fields {
		var found mql.Kinds
		if i < len(matching.Found) {
			found = mql.Kinds(matching.Found[i])
		}
		status.Fields = append(status.Fields, api.FieldUse{
			Name: field.Name, Found: append([]string{}, found.Names()...), Compared: field.Compared.Names(),
			Numeric: field.NeedsNumber(found), Sorted: field.IsSortKey, Pattern: field.WholeTextPattern,
			Near: stats.hints[i].Suggestion, Masked: stats.hints[i].Masked,
		})
	}
	text, _ := json.Marshal(status.Explained()) // it holds only strings and finite numbers
	return text
}
