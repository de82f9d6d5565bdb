// Package index finds the queries that may match an event, without evaluating each of them. It looks up the event's
// values in hash tables, segment trees and tries, and counts the satisfied atoms of each term. A query is a
// candidate if one of its terms has all its atoms satisfied. The cost therefore depends on the atoms that an event
// satisfies, and not on the number of queries.
package index

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/fieldpath"
	"github.com/mantid-io/mantid/mql/internal/plan"
	"github.com/mantid-io/mantid/mql/internal/scan"
)

// Index holds the terms of a set of queries. It never changes once it is frozen.
type Index struct {
	tree *scan.Tree
	// unconditional has a bit for each query that is a candidate for every event.
	unconditional []uint64
	termCount     uint32
	// watchedNodes holds the nodes at which a field may be, by query and then by the index of the watched field.
	watchedNodes [][][]*scan.Node
	// listProbes is indexed by [scan.ListValue.WatchID].
	listProbes []*probe
	// pending holds the entries until Freeze moves them to entries, which is indexed by node ID.
	pending map[*scan.Node]*nodeEntry
	entries []nodeEntry
	checks  secretChecks
}

// nodeEntry is what the index does with the value of one node.
type nodeEntry struct {
	probes []*probe
	// detectsNumericStrings is set if some query reads the value as a number.
	detectsNumericStrings bool
}

// New returns an empty index that adds its paths to t. Queries are identified by numbers from 0 to queryCount-1.
func New(t *scan.Tree, queryCount int) *Index {
	return &Index{
		tree:          t,
		unconditional: make([]uint64, (queryCount+63)/64),
		watchedNodes:  make([][][]*scan.Node, queryCount),
		pending:       map[*scan.Node]*nodeEntry{},
	}
}

func (ix *Index) getPendingEntry(n *scan.Node) *nodeEntry {
	if ix.pending[n] == nil {
		ix.pending[n] = &nodeEntry{}
	}
	return ix.pending[n]
}

// AddTerms makes query a candidate for the events that satisfy one of terms.
func (ix *Index) AddTerms(query int, terms []plan.Term) {
	for _, term := range terms {
		if len(term) == 0 {
			ix.unconditional[query/64] |= 1 << (query % 64)
		}
		for _, atom := range term {
			for _, steps := range atom.Path.Expansions() {
				ix.addProbe(steps).add(atom, posting{term: ix.termCount, query: uint32(query), atomCount: uint64(len(term))})
			}
		}
		ix.termCount++
	}
}

// addProbe returns the probe of steps, and adds it if it is missing. It belongs to the last node of the path whose
// location the scanner records.
func (ix *Index) addProbe(steps []fieldpath.Step) *probe {
	n, rest := ix.tree.Root, steps
	for ; len(rest) > 0 && rest[0].Kind == fieldpath.KeyStep; rest = rest[1:] {
		n = n.AddChild(rest[0].Key)
	}
	entry := ix.getPendingEntry(n)
	if i := slices.IndexFunc(entry.probes, func(p *probe) bool { return slices.Equal(p.rest, rest) }); i >= 0 {
		return entry.probes[i]
	}
	p := &probe{rest: rest, isEvent: len(steps) == 0}
	entry.probes = append(entry.probes, p)
	// For a star and then only keys, the scanner reports the values. A second pass over the list would cost more than
	// the whole scan.
	isNotKey := func(s fieldpath.Step) bool { return s.Kind != fieldpath.KeyStep }
	if len(rest) > 0 && rest[0].Kind == fieldpath.StarStep && !slices.ContainsFunc(rest[1:], isNotKey) {
		n.WatchElements(rest[1:], int32(len(ix.listProbes)))
		ix.listProbes = append(ix.listProbes, p)
		p.isFedByScanner = true
	}
	return p
}

// WatchFields makes a [Searcher] record the types of fields for query. For a name that the scanner does not locate, it
// records the types of the top-level keys above it.
func (ix *Index) WatchFields(query int, fields []plan.Field) {
	for _, f := range fields {
		var nodes []*scan.Node
		if f.Path.IsScanned() {
			for _, steps := range f.Path.Expansions() {
				n := ix.tree.Root
				for _, s := range steps {
					n = n.AddChild(s.Key)
				}
				if f.DetectsNumericStrings() {
					ix.getPendingEntry(n).detectsNumericStrings = true
				}
				nodes = append(nodes, n)
			}
		} else {
			for _, key := range f.Path.TopLevelKeys() {
				nodes = append(nodes, ix.tree.Root.AddChild(key))
			}
		}
		for _, key := range f.Alternative.TopLevelKeys() {
			nodes = append(nodes, ix.tree.Root.AddChild(key))
		}
		ix.watchedNodes[query] = append(ix.watchedNodes[query], nodes)
	}
}

// Freeze completes the index. Its tree must be frozen.
func (ix *Index) Freeze() {
	ix.entries = make([]nodeEntry, len(ix.tree.Nodes))
	for n, entry := range ix.pending {
		ix.entries[n.ID] = *entry
		for _, p := range entry.probes {
			p.ranges.build()
		}
	}
	ix.pending = nil
	ix.checks = ix.findSecretChecks()
}
