package mql

import (
	"math/bits"

	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/index"
	"github.com/mantid-io/mantid/mql/internal/projection"
	"github.com/mantid-io/mantid/mql/internal/scalar"
	"github.com/mantid-io/mantid/mql/internal/syntax"
)

// Matcher is the part of evaluation that runs in a publisher. It masks, matches and projects one event at a time.
type Matcher struct {
	// Throttle, if set, is consulted before an evaluation that may be expensive.
	Throttle Throttle

	index    *Index
	env      *expr.Env
	searcher *index.Searcher
	builder  projection.Builder
	matched  []int32
	groupKey []byte

	// sampledOutCounts is indexed by query.
	sampledOutCounts []int64
	skippedCounts    map[skipCause]int64
}

// Throttle bounds the time that one query may take. A [Matcher] has no clock, so it calls a Throttle around each
// condition, and each addition to a pane, that runs a regular expression or searches a large event.
type Throttle interface {
	// Begin reports whether the query at this index may be evaluated on the current event.
	Begin(query int) bool
	// Expired reports whether the evaluation must be abandoned.
	Expired() bool
	// End reports whether the evaluation completed, so that its result is valid.
	End() bool
}

// NewMatcher returns a matcher that applies mask, which may be nil. If it replaces another matcher, pass that one as
// previous, so that rate samples continue from their counts.
func (ix *Index) NewMatcher(mask *Mask, previous *Matcher) *Matcher {
	env := expr.NewEnv(ix.tree, mask.rules())
	env.MayBeMasked = true
	if previous != nil {
		for _, q := range ix.queries {
			env.InheritRateLimiter(previous.env, &q.Query.Query)
		}
	}
	return &Matcher{
		index: ix, env: env, searcher: ix.terms.NewSearcher(env), builder: projection.NewBuilder(ix.tree),
		sampledOutCounts: make([]int64, len(ix.queries)),
	}
}

// Match makes event the current event, and returns the indexes of the queries that accept it, in ascending order. The
// result is valid until the next call, and event must not change before then. It is an error if event is not a JSON
// object, or exceeds a limit.
func (m *Matcher) Match(event []byte, now int64) ([]int32, error) {
	env := m.env
	if err := env.Load(event); err != nil {
		return nil, err
	}
	env.Now, env.EventTime = now, now
	m.matched = m.matched[:0]
	for word, candidates := range m.searcher.FindCandidates() {
		for ; candidates != 0; candidates &= candidates - 1 {
			switch query := word*64 + bits.TrailingZeros64(candidates); {
			case m.evaluate(query):
				m.matched = append(m.matched, int32(query))
			case env.IsSampledOut:
				m.sampledOutCounts[query]++
				env.IsSampledOut = false
			case env.MaskedSampleKey != "":
				m.countSkipped(query, env.MaskedSampleKey)
				env.MaskedSampleKey = ""
			}
		}
	}
	return m.matched, nil
}

// evaluate reports whether a query accepts the current event.
func (m *Matcher) evaluate(query int) bool {
	env, q := m.env, &m.index.queries[query]
	isThrottled := m.isThrottled(q.WhereCost)
	if isThrottled && !m.beginThrottle(query) {
		return false
	}
	isAccepted := q.accept(env)
	isValid := !isThrottled || m.endThrottle()
	if env.IsOverLimit && isValid {
		m.countSkipped(query, "")
		isValid = false
	}
	if env.IsOverLimit || env.UsedBytes() > maxSharedResultBytes {
		env.ReleaseResults()
	}
	env.IsSampledOut = env.IsSampledOut && isValid
	return isAccepted && isValid
}

// maxSharedResultBytes bounds the results that are kept for other queries, so that each has most of the limit on them.
const maxSharedResultBytes = scalar.MaxArenaBytes / 4

func (m *Matcher) isThrottled(cost syntax.Cost) bool {
	const maxUnthrottledBytes = 16 << 10 // searching these takes some microseconds
	return m.Throttle != nil && (cost.IsUnbounded || cost.PassCount*len(m.env.Data) >= maxUnthrottledBytes)
}

func (m *Matcher) beginThrottle(query int) bool {
	if !m.Throttle.Begin(query) {
		return false
	}
	m.env.Deadline = m.Throttle
	return true
}

func (m *Matcher) endThrottle() (isComplete bool) {
	m.env.Deadline = nil
	return m.Throttle.End()
}

// Load makes an event that has been matched elsewhere the current event, for [Matcher.Project].
func (m *Matcher) Load(event []byte) error { return m.env.Load(event) }

// Project returns the fields of the current event that queries reference in any clause, or nil if nothing has to be
// sent. The result is valid until the next call, and may be part of the event.
func (m *Matcher) Project(queries []int32) []byte {
	return m.index.projector.Project(&m.builder, m.env, queries)
}

// Event returns the current event, masked and on one line. It is valid until the next event.
func (m *Matcher) Event() []byte { return m.env.Whole() }
