package syntax

import "github.com/mantid-io/mantid/mql/internal/fieldpath"

// The bytes that the parts of a query occupy in an index. TestQuery_WeightCoversHeap in package mql checks them.
const (
	baseBytes        = 1024 // for a query or a pattern
	operandBytes     = 500
	stepBytes        = 500
	instructionBytes = 128
	// A call is also charged for its text, since the index keeps an exact form of that to find equal calls by.
	callBytes, callTextFactor = 400, 2
)

// estimateBaseWeight returns the weight of q without its operands and patterns.
func estimateBaseWeight(q *Query) int {
	weight := baseBytes + 8*len(q.Text)
	if q.Sample != nil {
		weight += stepBytes * len(q.Sample.Keys)
	}
	return weight
}

// estimatePathWeight returns the bytes that p's nodes occupy in an index.
func estimatePathWeight(p fieldpath.Path) int {
	switch {
	case p.Segments == nil:
		return stepBytes * len(p.Steps)
	case p.IsExpanded():
		return (stepBytes + 2*len(p.Steps[0].Key)) * (1<<len(p.Segments) - 1)
	}
	return (stepBytes + 2*len(p.Steps[0].Key)) * len(p.Segments)
}
