package broker

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// maxCachedResponses bounds the poll responses that a catalog keeps.
const maxCachedResponses = 256

// PolledQuery is a query for polling publishers. Its ID depends only on the query and its target, so it is the same at
// every worker and in every job.
type PolledQuery struct{ ID, Query string }

// catalog is one version of the subscriptions, translated for polling publishers.
type catalog struct {
	version uint64
	subs    []*subscription
	plans   map[*subscription]mql.MantisPlan
	entries map[string]*catalogEntry // by ID
	// residualIndex has, at each index of subs, the part of the query that the worker must still match.
	residualIndex func() *mql.Index
	// responses is guarded by the lock of [Polling]. The other fields are immutable.
	responses map[Poller]*pollResponse
}

// catalogEntry is a polled query and the subscriptions that share it, which all have the same target.
type catalogEntry struct {
	PolledQuery
	stream     string
	subIndexes []int32
}

// pollResponse is the response to the pollers that have the same names and limit.
type pollResponse struct {
	queries []PolledQuery
	// warnings says why some subscriptions will not get all the events that they match.
	warnings        map[wire.Handle]string
	lastWarningTime time.Time
}

// newCatalog reuses the plans in cached.
func newCatalog(
	version uint64, subs []*subscription, cached map[*subscription]mql.MantisPlan, mask *mql.Mask,
) *catalog {
	c := &catalog{
		version: version, subs: subs,
		plans: map[*subscription]mql.MantisPlan{}, entries: map[string]*catalogEntry{},
	}
	residuals := make([]*mql.Query, len(subs))
	for i, sub := range subs {
		plan, isCached := cached[sub]
		if !isCached {
			plan = sub.query.PlanForMantis(mask)
		}
		c.plans[sub] = plan
		residuals[i] = plan.Residual
		for stream, text := range plan.Texts {
			id := fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", sub.App, sub.Instance, text)))
			if c.entries[id] == nil {
				c.entries[id] = &catalogEntry{PolledQuery: PolledQuery{id, text}, stream: stream}
			}
			c.entries[id].subIndexes = append(c.entries[id].subIndexes, int32(i))
		}
	}
	c.residualIndex = sync.OnceValue(func() *mql.Index { return mql.NewIndex(residuals) })
	return c
}

func (c *catalog) getResponse(poller Poller) *pollResponse {
	poller.Host = ""
	if response := c.responses[poller]; response != nil {
		return response
	}
	if c.responses == nil || len(c.responses) >= maxCachedResponses {
		c.responses = map[Poller]*pollResponse{}
	}
	response := c.buildResponse(poller)
	c.responses[poller] = response
	return response
}

func (c *catalog) buildResponse(poller Poller) *pollResponse {
	response := &pollResponse{warnings: map[wire.Handle]string{}}
	byStream := map[string][]*catalogEntry{}
	for _, id := range slices.Sorted(maps.Keys(c.entries)) {
		if entry := c.entries[id]; c.subs[entry.subIndexes[0]].Targets(poller.Publisher) {
			response.queries = append(response.queries, entry.PolledQuery)
			byStream[entry.stream] = append(byStream[entry.stream], entry)
		}
	}
	for _, entries := range byStream {
		if len(entries) <= poller.MaxSubscriptions {
			continue
		}
		// Which queries the publisher ignores depends on the order in which it received them, so all get the warning.
		warning := fmt.Sprintf("the stream has %d queries, and a Java publisher runs only %d: "+
			"end some, or raise its limit and its maxSubscriptions", len(entries), poller.MaxSubscriptions)
		for _, entry := range entries {
			for _, i := range entry.subIndexes {
				response.warnings[c.subs[i].handle] = warning
			}
		}
	}
	for sub, plan := range c.plans {
		if plan.Warning != "" && sub.Targets(poller.Publisher) {
			response.warnings[sub.handle] = plan.Warning
		}
	}
	return response
}
