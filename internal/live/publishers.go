package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
)

const (
	// maxQueriedWorkers is how many of a cluster's workers are asked. A publisher connects to all of them.
	maxQueriedWorkers     = 3
	maxPublisherListBytes = 64 << 20
)

// ListPublishers returns the publishers of every Source Job in the stream map, sorted. It fails if none of a cluster's
// workers answers.
func ListPublishers(ctx context.Context, discovery api.Discovery, credentials auth.Config) ([]api.Publisher, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	streamMap, _, err := discovery.StreamMap(ctx, 0)
	if err != nil {
		return nil, err
	}
	var clusters []string
	for _, clusterByStream := range streamMap.Mappings {
		clusters = slices.AppendSeq(clusters, maps.Values(clusterByStream))
	}
	slices.Sort(clusters)
	clusters = slices.Compact(clusters)
	// A worker that hangs uses up the timeout, so the clusters are asked concurrently.
	lists, errs := make([][]api.Publisher, len(clusters)), make([]error, len(clusters))
	for i, cluster := range clusters {
		workers, _, err := discovery.Workers(ctx, cluster, 0)
		if err != nil {
			return nil, err
		}
		wg.Go(func() { lists[i], errs[i] = fetchPublishers(ctx, credentials, workers) })
	}
	wg.Wait()
	publishers := []api.Publisher{}
	for i, cluster := range clusters {
		if errs[i] != nil {
			return nil, fmt.Errorf("no worker of %s answers: %w", cluster, errs[i])
		}
		publishers = append(publishers, lists[i]...)
	}
	slices.SortFunc(publishers, comparePublishers)
	return slices.CompactFunc(publishers, func(a, b api.Publisher) bool { return comparePublishers(a, b) == 0 }), nil
}

func comparePublishers(a, b api.Publisher) int {
	return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.ID, b.ID))
}

// fetchPublishers asks some of one cluster's workers. It fails only if all those requests do.
func fetchPublishers(ctx context.Context, credentials auth.Config, workers []api.Endpoint) ([]api.Publisher, error) {
	workers = workers[:min(len(workers), maxQueriedWorkers)]
	lists, errs := make([][]api.Publisher, len(workers)), make([]error, len(workers))
	var wg sync.WaitGroup
	for i, worker := range workers {
		wg.Go(func() {
			lists[i], errs[i] = wire.FetchJSON[[]api.Publisher](
				ctx, credentials.ToWorker(worker.JobID), worker.Addr, wire.PublishersPath, maxPublisherListBytes)
		})
	}
	wg.Wait()
	if !slices.Contains(errs, nil) {
		return nil, errors.Join(errs...)
	}
	return slices.Concat(lists...), nil
}
