package publish

import (
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// noHandle is the handle of a subscription that a worker does not advertise. Workers count handles from 1.
const noHandle wire.Handle = 0

// routingTable is the active subscriptions, and the workers that can deliver each. The router builds it, and then
// passes its ownership to the drainer.
type routingTable struct {
	streams  map[string]*streamPlan
	sessions []sessionState
	refusals []refusal
	// endedOutages are reported when the table is applied.
	endedOutages []outage
	// outageStreams holds the streams whose events count as [Stats.Disconnected].
	outageStreams     map[string]bool
	subscriptionCount int
}

// sessionState is a session's state at the time when a routing table was built.
type sessionState struct {
	session    *session
	version    uint64
	isDraining bool
}

// advertisement is one worker's offer to deliver a subscription.
type advertisement struct {
	session *session
	handle  wire.Handle
}

// advertisements has at least one advertisement for each of its subscriptions.
type advertisements map[wire.Subscription][]advertisement

// refusal is a subscription that this process cannot run, and why.
type refusal struct {
	advertisement
	detail string
}

// streamPlan is the queries of one stream and the routes to their workers. A query index is an index into queries.
type streamPlan struct {
	name    string
	queries []*mql.Query
	// acceptsPanes says, by query index, whether the subscriber accepts partial aggregates.
	acceptsPanes []bool
	index        *mql.Index
	routes       []*streamRoute

	// The drainer sets the remaining fields.
	matcher       *mql.Matcher
	throttle      patternThrottle
	subscriptions []*subscriptionState // by query index
	nextRoute     int                  // the round-robin index into routes
	// evaluatedCount and scanNanos are since the last statistics, and sampleEvent is one of those events, masked.
	evaluatedCount int64
	scanNanos      float64
	sampleEvent    []byte
	// overBudgetCount is the events, since the last report, that were not evaluated because the CPU budget was spent.
	overBudgetCount int64
}

// streamRoute carries one stream's events to one worker.
type streamRoute struct {
	plan    *streamPlan
	session *session
	handles []wire.Handle     // by query index
	batch   *wire.BatchWriter // the dispatcher's; nil while there is nothing to send
}

// subscriptionState is the drainer's state for one subscription on one stream. It passes from table to table.
type subscriptionState struct {
	tokens tokenBucket
	// grantSeconds is the budget's elapsedSeconds at the last grant of tokens.
	grantSeconds float64
	// cooldownNanos is how long a slow pattern must be skipped, under backpressure.
	cooldownNanos float64
	// averageEventBytes estimates the size of one of its events, projected for it alone.
	averageEventBytes float64
	matchCount        uint

	// These are since the last statistics. unevaluatedCount is the throttled events whose loss has been reported.
	stats            wire.StatsDelta
	usedCPUNanos     float64
	unevaluatedCount int64
	// These are since the last report. Throttled events were not evaluated; the others matched, and were not sent.
	throttledCount, overBudgetCount, congestedCount int64

	// fieldTypes is all the types that have been seen in each of the query's fields.
	fieldTypes   []mql.Kinds
	hasSentHints bool
	// pane is nil unless the subscriber accepts partial aggregates.
	pane *openPane
}

// isIdle reports whether there is nothing to report to any worker.
func (t *routingTable) isIdle() bool { return len(t.streams) == 0 && len(t.refusals) == 0 }

// addSubscription routes stream, for sub, to the workers that may serve it. cluster is the stream's Source Job.
func (t *routingTable) addSubscription(stream, cluster string, sub *compiledSubscription) {
	if !slices.ContainsFunc(sub.advertisements, func(ad advertisement) bool { return ad.session.serves(cluster) }) {
		return
	}
	plan := t.streams[stream]
	if plan == nil {
		plan = &streamPlan{name: stream}
		t.streams[stream] = plan
	}
	queryIndex := len(plan.queries)
	plan.queries = append(plan.queries, sub.query)
	plan.acceptsPanes = append(plan.acceptsPanes, sub.acceptsPanes)
	for _, ad := range sub.advertisements {
		if ad.session.serves(cluster) {
			route := plan.getOrAddRoute(ad.session)
			route.padHandles()
			route.handles[queryIndex] = ad.handle
		}
	}
}

func (plan *streamPlan) getOrAddRoute(s *session) *streamRoute {
	for _, route := range plan.routes {
		if route.session == s {
			return route
		}
	}
	route := &streamRoute{plan: plan, session: s}
	plan.routes = append(plan.routes, route)
	return route
}

// padHandles extends handles with noHandle, to have an element for each query.
func (route *streamRoute) padHandles() {
	route.handles = append(route.handles, make([]wire.Handle, len(route.plan.queries)-len(route.handles))...)
}
