package nomad

import (
	"context"
	"sync"
	"time"

	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/api"
)

// capacityTTL is how long a result is cached, since listing every node is costly and the console polls.
const capacityTTL = 15 * time.Second

type capacityCache struct {
	mu sync.Mutex
	api.Capacity
	fetchTime time.Time
}

// Capacity sums the resources of the schedulable nodes.
func (s *Scheduler) Capacity(ctx context.Context) (sum api.Capacity, err error) {
	last := &s.capacity
	last.mu.Lock()
	defer last.mu.Unlock()
	if time.Since(last.fetchTime) < capacityTTL {
		return last.Capacity, nil
	}
	query := newQueryOptions(ctx)
	query.Params, query.AllowStale = map[string]string{"resources": "true"}, true
	nodes, _, err := s.client.Nodes().List(query)
	if err != nil {
		return sum, s.wrapError(err, "list nodes")
	}
	for _, node := range nodes {
		resources := node.NodeResources
		if resources == nil || !isSchedulable(node) {
			continue
		}
		sum.Nodes++
		sum.CPUCores += float64(resources.Cpu.CpuShares) / float64(s.cfg.MHzPerCore)
		sum.MemoryMB += float64(resources.Memory.MemoryMB)
		sum.NetworkMbps += float64(getMaxBandwidth(resources))
	}
	if sum.Nodes == 0 {
		sum.Unknown = "Nomad has no node that takes allocations."
	}
	last.Capacity, last.fetchTime = sum, time.Now()
	return sum, nil
}

func isSchedulable(node *nomadapi.NodeListStub) bool {
	return node.Status == nomadapi.NodeStatusReady && node.SchedulingEligibility == nomadapi.NodeSchedulingEligible
}

// getMaxBandwidth returns the bandwidth of a node's fastest network. resources may be nil.
func getMaxBandwidth(resources *nomadapi.NodeResources) (mbits int) {
	if resources == nil {
		return 0
	}
	for _, network := range resources.Networks {
		if n := network.MBits; n != nil { //nolint:staticcheck // see buildTask
			mbits = max(mbits, *n)
		}
	}
	return mbits
}
