package broker

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// consumerWaitTimeout is how long a new worker waits for its peers' consumers.
	consumerWaitTimeout = 5 * time.Second
	// successorWaitTimeout is how long a worker that must stop waits for its clients to connect to a peer.
	successorWaitTimeout  = 5 * time.Second
	successorPollInterval = 100 * time.Millisecond
	// maxQueriedPeers is how many peers either asks. A consumer that is on none of them is not following the job.
	maxQueriedPeers     = 4
	peerRequestTimeout  = time.Second
	maxFingerprintBytes = 4 << 20
)

// listFingerprints returns a hash of each subscription, which identifies it without revealing its query.
func (r *registry) listFingerprints() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	fingerprints := make([]string, 0, len(r.advertised))
	for sub := range r.advertised {
		fingerprints = append(fingerprints, computeFingerprint(sub))
	}
	return fingerprints
}

// listClientFingerprints is listFingerprints with a hash of each publisher too.
func (r *registry) listClientFingerprints() []string {
	fingerprints := r.listFingerprints()
	for _, p := range r.listPublishers() {
		fingerprints = append(fingerprints, computeFingerprint(p.key()))
	}
	return fingerprints
}

func computeFingerprint[T any](value T) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%#v", value)))
}

// WaitForSuccessor returns once one other worker of the cluster has all of this one's publishers and subscriptions, or
// after five seconds. It does not wait if no other worker answers. selfAddr is this worker's address in discovery.
//
// A scheduler that migrates workers stops one as soon as the previous one's replacement passes its health check, and
// clients may need longer to find that replacement.
func (b *Broker) WaitForSuccessor(
	ctx context.Context, discovery api.Discovery, credentials auth.Config, selfAddr string,
) {
	ctx, cancel := context.WithTimeout(ctx, successorWaitTimeout)
	defer cancel()
	for ctx.Err() == nil {
		local := b.registry.listClientFingerprints()
		if len(local) == 0 {
			return
		}
		listCtx, cancelList := context.WithTimeout(ctx, peerRequestTimeout) // the masters may be down
		peers := b.listPeers(listCtx, discovery, selfAddr)
		cancelList()
		byPeer := fetchFingerprints(ctx, credentials, peers, wire.ClientsPath)
		hasAll := func(remote []string) bool { return len(removeListed(slices.Clone(local), remote)) == 0 }
		if len(byPeer) == 0 || slices.ContainsFunc(byPeer, hasAll) {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(successorPollInterval):
		}
	}
}

// listPeers returns up to maxQueriedPeers workers that serve the cluster's output, other than the one at excludedAddr.
func (b *Broker) listPeers(ctx context.Context, discovery api.Discovery, excludedAddr string) []api.Endpoint {
	peers, _, _ := discovery.Workers(ctx, b.cfg.Cluster, 0) // after an error, there is no peer to wait for
	peers = slices.DeleteFunc(peers, func(e api.Endpoint) bool { return !e.Last || e.Addr == excludedAddr })
	return peers[:min(len(peers), maxQueriedPeers)]
}

// removeListed removes from fingerprints those that listed has. It sorts listed.
func removeListed(fingerprints, listed []string) []string {
	slices.Sort(listed)
	return slices.DeleteFunc(fingerprints, func(fingerprint string) bool {
		_, isListed := slices.BinarySearch(listed, fingerprint)
		return isListed
	})
}

// WaitForConsumers returns once the consumers of the cluster's other workers have subscribed at this one too, or after
// five seconds. Until then they would miss its output. The worker must already be listed in discovery.
func (b *Broker) WaitForConsumers(ctx context.Context, discovery api.Discovery, credentials auth.Config) {
	ctx, cancel := context.WithTimeout(ctx, consumerWaitTimeout)
	defer cancel()
	peers := b.listPeers(ctx, discovery, "")
	missing := slices.Concat(fetchFingerprints(ctx, credentials, peers, wire.SubscriptionsPath)...)
	_ = b.registry.consumerAdded.Wait(ctx, func() bool { // the worker starts after the timeout too
		missing = removeListed(missing, b.registry.listFingerprints())
		return len(missing) == 0
	})
}

// fetchFingerprints returns the list at path of each peer that answers.
func fetchFingerprints(ctx context.Context, credentials auth.Config, peers []api.Endpoint, path string) [][]string {
	ctx, cancel := context.WithTimeout(ctx, peerRequestTimeout)
	defer cancel()
	byPeer := make([][]string, len(peers))
	var wg sync.WaitGroup
	for i, peer := range peers {
		wg.Go(func() {
			toPeer := credentials.ToWorker(peer.JobID)
			byPeer[i], _ = wire.FetchJSON[[]string](ctx, toPeer, peer.Addr, path, maxFingerprintBytes)
		})
	}
	wg.Wait()
	return slices.DeleteFunc(byPeer, func(fingerprints []string) bool { return fingerprints == nil })
}
