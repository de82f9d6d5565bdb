// Package discovery follows the workers that an [api.Discovery] lists, and names their services in Consul.
package discovery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/backoff"
)

// stableConnectionDuration is how long a connection must last to reset the backoff for its worker.
const stableConnectionDuration = 5 * time.Second

// Follower keeps one connection to every last-stage worker of some clusters, as the stream map and the workers change.
//
// The list of workers decides only whom to dial. A working connection is kept when its worker leaves the list or
// discovery fails: only the worker ends it.
type Follower struct {
	Discovery api.Discovery
	// Clusters selects the clusters to follow.
	Clusters func(api.StreamMap) []string
	// Connect runs one connection until it or ctx ends, and calls onReady once the connection is in use. It is called
	// again for as long as the worker stays listed.
	Connect func(ctx context.Context, worker api.Endpoint, onReady func()) error
	// Changed is called, never concurrently, whenever the view may have changed.
	Changed func(View)
}

// View is the state that a [Follower] has observed.
type View struct {
	StreamMap api.StreamMap
	Clusters  []string
	// Current gives the id of each cluster's newest launched job, or "" if it has none.
	Current map[string]string
	// IsSynced is set when discovery has answered, and a connection to every listed worker has succeeded or failed.
	IsSynced bool
	// Err says why discovery is failing, or why a cluster has no worker in use.
	Err error
}

// followerState is a running Follower.
type followerState struct {
	Follower
	wg sync.WaitGroup

	// mu also guards each clusterState and workerState.
	mu           sync.Mutex
	streamMap    api.StreamMap
	hasStreamMap bool
	streamMapErr error
	clusterNames []string
	clusters     map[string]*clusterState
}

type clusterState struct {
	stopWatching context.CancelFunc
	hasList      bool
	listErr      error
	listed       []api.Endpoint
	currentJobID string
	workers      map[api.Endpoint]*workerState
}

type workerState struct {
	// wasAttempted is set once a connection has become ready or has failed.
	wasAttempted bool
	isReady      bool
	err          error
}

// Run follows the clusters until ctx ends, and returns when every call of Connect has returned.
func (f Follower) Run(ctx context.Context) {
	s := &followerState{Follower: f, clusters: map[string]*clusterState{}}
	Watch(ctx, f.Discovery.StreamMap, func(streamMap api.StreamMap, err error) {
		s.update(func() {
			s.streamMapErr = err
			if err == nil {
				s.streamMap, s.hasStreamMap = streamMap, true
				s.setClusters(ctx, f.Clusters(streamMap))
			}
		})
	})
	s.wg.Wait()
}

// update calls change under s.mu, and then reports the view.
func (s *followerState) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	view := View{
		StreamMap: s.streamMap, Clusters: s.clusterNames, Current: map[string]string{},
		IsSynced: s.hasStreamMap, Err: s.streamMapErr,
	}
	for _, name := range s.clusterNames {
		cluster := s.clusters[name]
		view.IsSynced = view.IsSynced && cluster.isSynced()
		view.Current[name] = cluster.currentJobID
		if view.Err == nil {
			view.Err = cluster.checkHealth(name)
		}
	}
	s.Changed(view)
}

func (c *clusterState) isSynced() bool {
	return c.hasList && !slices.ContainsFunc(c.listed, func(e api.Endpoint) bool { return !c.workers[e].wasAttempted })
}

// checkHealth returns why listing the cluster's workers fails, or why none of them is in use.
func (c *clusterState) checkHealth(name string) (err error) {
	if c.listErr != nil {
		return c.listErr
	}
	for endpoint, worker := range c.workers {
		if worker.isReady || !worker.wasAttempted {
			return nil
		}
		if worker.err != nil && slices.Contains(c.listed, endpoint) {
			err = fmt.Errorf("worker %s of cluster %s: %w", endpoint.Addr, name, worker.err)
		}
	}
	if c.hasList && len(c.listed) == 0 {
		return fmt.Errorf(`cluster %s: no worker is running; `+
			`submit a job to it, or see why with "mantid job list" and "mantid status"`, name)
	}
	return err
}

func (s *followerState) setClusters(ctx context.Context, names []string) {
	s.clusterNames = names
	for name, cluster := range s.clusters {
		if !slices.Contains(names, name) {
			cluster.stopWatching()
			delete(s.clusters, name)
		}
	}
	for _, name := range names {
		if s.clusters[name] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		cluster := &clusterState{stopWatching: cancel, workers: map[api.Endpoint]*workerState{}}
		s.clusters[name] = cluster
		s.wg.Go(func() { s.watchWorkers(ctx, name, cluster) })
	}
}

func (s *followerState) watchWorkers(ctx context.Context, name string, cluster *clusterState) {
	listWorkers := func(ctx context.Context, after uint64) ([]api.Endpoint, uint64, error) {
		return s.Discovery.Workers(ctx, name, after)
	}
	Watch(ctx, listWorkers, func(endpoints []api.Endpoint, err error) {
		s.update(func() {
			cluster.listErr = err
			if err == nil {
				s.setWorkers(ctx, cluster, endpoints)
			}
		})
	})
}

// setWorkers dials the new last-stage workers among endpoints, which has the oldest job first.
func (s *followerState) setWorkers(ctx context.Context, cluster *clusterState, endpoints []api.Endpoint) {
	cluster.hasList, cluster.listed = true, nil
	for _, endpoint := range endpoints {
		if endpoint.Launched {
			cluster.currentJobID = endpoint.JobID
		}
		if !endpoint.Last {
			continue
		}
		endpoint.Launched = false // so that a worker's key stays the same when its job launches
		cluster.listed = append(cluster.listed, endpoint)
		if cluster.workers[endpoint] == nil {
			worker := &workerState{}
			cluster.workers[endpoint] = worker
			s.wg.Go(func() { s.maintainConnection(ctx, cluster, endpoint, worker) })
		}
	}
}

// maintainConnection connects to a worker, with backoff, for as long as it is listed.
func (s *followerState) maintainConnection(
	ctx context.Context, cluster *clusterState, endpoint api.Endpoint, worker *workerState,
) {
	var retry backoff.Backoff
	for isListed := true; isListed; {
		startTime := time.Now()
		err := s.Connect(ctx, endpoint, func() {
			s.update(func() { *worker = workerState{wasAttempted: true, isReady: true} })
		})
		if ctx.Err() != nil {
			return
		}
		s.update(func() { *worker = workerState{wasAttempted: true, err: err} })
		if time.Since(startTime) > stableConnectionDuration {
			retry = backoff.Backoff{}
		}
		if !retry.Wait(ctx) {
			return
		}
		s.update(func() {
			isListed = slices.Contains(cluster.listed, endpoint)
			if !isListed {
				delete(cluster.workers, endpoint)
			}
		})
	}
}
