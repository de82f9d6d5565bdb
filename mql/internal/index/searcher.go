package index

import (
	"github.com/mantid-io/mantid/mql/internal/expr"
	"github.com/mantid-io/mantid/mql/internal/value"
)

// Searcher looks up events in an [Index]. It belongs to one goroutine.
type Searcher struct {
	index *Index
	env   *expr.Env
	// counts holds, for each term, base plus the number of its atoms that the current event satisfies. Raising base for
	// each event saves clearing them.
	counts []uint64
	base   uint64
	// candidates has a bit for each query.
	candidates      []uint64
	hasSubstringHit bool
	// kinds holds the types that each node has had, by node ID.
	kinds []value.KindSet

	// lookUpElement passes a value to currentProbe. It is a field so that no closure is allocated for each event.
	lookUpElement expr.ValueTest
	currentProbe  *probe
}

// NewSearcher returns a searcher for the events of env.
func (ix *Index) NewSearcher(env *expr.Env) *Searcher {
	s := &Searcher{
		index: ix, env: env, counts: make([]uint64, ix.termCount),
		candidates: make([]uint64, len(ix.unconditional)), kinds: make([]value.KindSet, len(ix.entries)),
	}
	s.lookUpElement = func(_ *expr.Env, v value.Value) bool {
		s.currentProbe.lookUp(s, v)
		return false
	}
	return s
}

// FindCandidates returns a bitmap of the queries that may match the current event. It is valid until the next call.
func (s *Searcher) FindCandidates() []uint64 {
	s.env.CheckAll(s.index.checks.beforeLookup)
	s.lookUpEvent()
	if s.hasSubstringHit && s.env.CheckAll(s.index.checks.afterSubstringHit) {
		s.lookUpEvent()
	}
	return s.candidates
}

func (s *Searcher) lookUpEvent() {
	env, ix := s.env, s.index
	copy(s.candidates, ix.unconditional)
	s.base += 1 << 32
	s.hasSubstringHit = false
	for _, p := range ix.entries[0].probes {
		s.lookUpValue(p, env.Data)
	}
	for _, n := range env.Found {
		v, entry := env.GetFound(n), &ix.entries[n.ID]
		kinds := value.KindSet(1) << v.Kind()
		if kinds == 1<<value.String && entry.detectsNumericStrings && v.UnquoteNumber(&env.Left) != nil {
			kinds |= value.NumericStrings
		}
		s.kinds[n.ID] |= kinds
		for _, p := range entry.probes {
			s.lookUpValue(p, v)
		}
	}
	for _, element := range env.ListValues {
		ix.listProbes[element.WatchID].lookUp(s, env.Data[element.Start:element.End])
	}
}

// lookUpValue passes v, which is the value of the node of p, to p.
func (s *Searcher) lookUpValue(p *probe, v value.Value) {
	if len(p.rest) == 0 {
		p.lookUp(s, v)
	} else if !p.isFedByScanner || v.Kind() == value.Object {
		s.currentProbe = p
		s.env.Any(v, p.rest, s.lookUpElement)
	}
}

// countPostings counts a satisfied atom for each of postings. A term that is then complete makes its query a candidate.
func (s *Searcher) countPostings(postings []posting) {
	counts, base := s.counts, s.base
	for _, p := range postings {
		count := max(counts[p.term], base) + 1
		counts[p.term] = count
		if count == base+p.atomCount {
			s.candidates[p.query/64] |= 1 << (p.query % 64)
		}
	}
}

// FieldKinds returns the types that a watched field of query has had since ResetKinds.
func (s *Searcher) FieldKinds(query, fieldIndex int) (kinds value.KindSet) {
	for _, n := range s.index.watchedNodes[query][fieldIndex] {
		kinds |= s.kinds[n.ID]
	}
	return kinds
}

// ResetKinds clears what FieldKinds returns.
func (s *Searcher) ResetKinds() { clear(s.kinds) }
