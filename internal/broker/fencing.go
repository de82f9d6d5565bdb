package broker

import (
	"maps"
	"slices"

	"github.com/mantid-io/mantid/internal/wire"
)

// A zombie is a job's worker that the masters have evicted and that still runs, partitioned from them. It must get no
// share of the job's events. So consumers send a fencing token, which rises with each such failure and which a zombie
// never learns, and events go only to the consumers with the highest token of their job. Publishers apply the same rule
// among the workers that advertise a subscription.

func (r *registry) setFencingToken(c *consumer, token uint64) {
	if c.fencingToken.Swap(token) == token {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.updateFencingTokens(c.sub)
}

// updateFencingTokens advertises sub again if the tokens of its consumers have changed. The caller holds r.mu.
func (r *registry) updateFencingTokens(sub *subscription) {
	tokens := findAdvertisedTokens(sub.consumers)
	if maps.Equal(tokens, sub.fencingTokens) || !r.isAdvertised(sub) {
		return
	}
	sub.fencingTokens = tokens
	r.version++
	r.broadcastChange(sub, sub.toSubscribe)
}

func findMaxFencingTokens(consumers []*consumer) wire.FencingTokens {
	tokens := wire.FencingTokens{}
	for _, c := range consumers {
		tokens.Raise(c.fencingScope, c.fencingToken.Load())
	}
	return tokens
}

// findAdvertisedTokens returns the tokens for publishers. It returns nil, which is never fenced, if no consumer
// belongs to a job or there are too many scopes.
func findAdvertisedTokens(consumers []*consumer) wire.FencingTokens {
	if !slices.ContainsFunc(consumers, func(c *consumer) bool { return c.fencingScope != 0 }) {
		return nil
	}
	tokens := findMaxFencingTokens(consumers)
	if len(tokens) > wire.MaxFencingScopes {
		return nil
	}
	return tokens
}

// excludeFenced returns the consumers with the highest token of their scope. It does not modify consumers.
func excludeFenced(consumers []*consumer) []*consumer {
	differsFromFirst := func(c *consumer) bool { return c.fencingToken.Load() != consumers[0].fencingToken.Load() }
	if !slices.ContainsFunc(consumers, differsFromFirst) {
		return consumers
	}
	tokens := findMaxFencingTokens(consumers)
	// All are fenced only if the highest token has just decreased.
	return excludeUnlessAll(consumers, func(c *consumer) bool { return c.fencingToken.Load() < tokens[c.fencingScope] })
}
