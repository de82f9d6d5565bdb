package broker

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// toSubscribe returns the advertisement of sub. A publisher without expressions gets its [mql.LegacyPlan], and sends
// events, because it would aggregate them by other rules.
func (sub *subscription) toSubscribe(hasExpressions bool) wire.Message {
	message := wire.Subscribe{Handle: sub.handle, Subscription: sub.Subscription, FencingTokens: sub.fencingTokens}
	if !hasExpressions {
		// The publisher tells subscriptions apart by these fields, and two queries may have one plan.
		message.ID = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %t", sub.ID, sub.Query, sub.Panes)))
		message.Query, message.Panes = sub.legacyPlan.Text, false
	}
	return message
}

// completeMatching removes, in place, the events that match only the query that a publisher without expressions got.
// It corrects that publisher's count of matches.
func (d *dispatcher) completeMatching(sub *subscription, events [][]byte) [][]byte {
	now, receivedCount := d.clock.now(), len(events)
	sub.legacyMu.Lock()
	defer sub.legacyMu.Unlock()
	if sub.legacyMatcher == nil {
		sub.legacyMatcher = mql.NewIndex([]*mql.Query{sub.legacyPlan.Residual}).NewMatcher(nil, nil)
	}
	matcher := sub.legacyMatcher
	events = slices.DeleteFunc(events, func(event []byte) bool {
		matches, err := matcher.Match(event, now)
		return err == nil && len(matches) == 0 // an invalid event is reported when it is parsed again
	})
	sampledOutCount := matcher.SampledOut(0)
	rejectedCount := int64(receivedCount-len(events)) - sampledOutCount
	sub.stats.add(&wire.StatsDelta{Matched: -rejectedCount, SampledOut: sampledOutCount})
	reportSkipped(d.registry, matcher, []*subscription{sub}, now)
	matcher.ResetStats()
	return events
}
