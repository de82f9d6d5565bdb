package index

import (
	"slices"

	"github.com/mantid-io/mantid/mql/internal/plan"
)

// rangeSet finds the intervals that hold a number, with a segment tree. Its
// leaves are the sorted bounds (even) and the gaps between them (odd), and an
// interval is posted at the few nodes that exactly cover its leaves.
type rangeSet struct {
	pending []postedRange
	bounds  []float64
	nodes   [][]posting // node i has children 2i and 2i+1; the second half are leaves
}

type postedRange struct {
	plan.Interval
	posting
}

func (s *rangeSet) build() {
	for _, r := range s.pending {
		s.bounds = append(s.bounds, r.Low, r.High)
	}
	slices.Sort(s.bounds)
	s.bounds = slices.Clip(slices.Compact(s.bounds))
	s.nodes = make([][]posting, 4*len(s.bounds))
	for _, r := range s.pending {
		for from, to := s.findLeaf(r.Low), s.findLeaf(r.High)+1; from < to; from, to = (from+1)/2, to/2 {
			if from%2 == 1 {
				s.nodes[from] = append(s.nodes[from], r.posting)
			}
			if to%2 == 1 {
				s.nodes[to-1] = append(s.nodes[to-1], r.posting)
			}
		}
	}
	s.pending = nil
}

func (s *rangeSet) findLeaf(f float64) int {
	i, isBound := slices.BinarySearch(s.bounds, f)
	if isBound {
		return 2*len(s.bounds) + 2*i
	}
	return 2*len(s.bounds) + 2*i - 1
}

func (s *rangeSet) find(searcher *Searcher, f float64) {
	if f < s.bounds[0] || f > s.bounds[len(s.bounds)-1] {
		return
	}
	for i := s.findLeaf(f); i > 0; i /= 2 {
		searcher.countPostings(s.nodes[i])
	}
}
