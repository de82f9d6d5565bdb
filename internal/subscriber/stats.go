package subscriber

import (
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
)

// Stats sums the completeness that a subscription's workers report. The zero value is empty.
type Stats struct {
	mu       sync.Mutex
	byWorker map[api.Endpoint]api.Completeness
	// retained has the counts of the connections that have ended, and the losses that no worker reported.
	retained api.Completeness
}

// Set replaces the totals of the connection to worker.
func (s *Stats) Set(worker api.Endpoint, totals api.Completeness) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byWorker == nil {
		s.byWorker = map[api.Endpoint]api.Completeness{}
	}
	s.byWorker[worker] = totals
}

// End retains the event counts of the connection to worker, which has ended, and discards its publisher counts.
func (s *Stats) End(worker api.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retained = s.retained.Merge(s.byWorker[worker].Counts())
	delete(s.byWorker, worker)
}

// RecordLoss counts a loss that no worker reports.
func (s *Stats) RecordLoss(loss wire.Loss) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retained.Lose(string(loss.Reason), loss.Count, loss.Matched)
}

// Sum returns the totals so far, with their explanatory notes.
func (s *Stats) Sum() api.Completeness {
	s.mu.Lock()
	defer s.mu.Unlock()
	byCluster := map[string]api.Completeness{}
	for worker, totals := range s.byWorker {
		byCluster[worker.Cluster] = byCluster[worker.Cluster].Merge(totals)
	}
	sum := api.Completeness{}.Merge(s.retained)
	for _, totals := range byCluster {
		sum = sum.Plus(totals)
	}
	return sum.Explained()
}
