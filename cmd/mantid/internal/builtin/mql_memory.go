package builtin

import "sync/atomic"

// memoryBudget divides maxMemoryMB among the operators of one worker, which run on different goroutines.
type memoryBudget struct{ usedBytes atomic.Int64 }

// budgetShare is one operator's part of a [memoryBudget].
type budgetShare struct {
	budget    *memoryBudget
	usedBytes int
}

// setUsedBytes records the size of this operator's state.
func (s *budgetShare) setUsedBytes(usedBytes int) {
	s.budget.usedBytes.Add(int64(usedBytes - s.usedBytes))
	s.usedBytes = usedBytes
}

// getOthersBytes returns the size of the state of the worker's other operators.
func (s *budgetShare) getOthersBytes() int { return int(s.budget.usedBytes.Load()) - s.usedBytes }

// minHeadroomBytes covers a worker's queues: those of the sink, of its consumers and of the links.
const minHeadroomBytes = 64 << 20

// computeMemoryLimit returns the Go runtime's soft memory limit for a worker whose windows may hold maxBytes. Without
// one, the garbage collector lets the heap grow to twice what is live.
func computeMemoryLimit(maxBytes int) int64 {
	return int64(maxBytes + max(maxBytes/2, minHeadroomBytes))
}
