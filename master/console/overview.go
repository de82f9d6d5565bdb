package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
)

// sectionTimeout keeps one part of the overview that has no answer from holding up the rest.
const sectionTimeout = 4 * time.Second

// maxStreams bounds the streams that a page lists.
const maxStreams = 200

// overviewPage has an error for each part, since it matters most when something is wrong.
type overviewPage struct {
	Status api.Status
	api.Overview
	OverviewErr error
	streamList
}

type streamList struct {
	Streams     []api.Stream
	MoreStreams int
	StreamsErr  error
}

func listStreams(ctx context.Context, client *api.Client) streamList {
	ctx, cancel := context.WithTimeout(ctx, sectionTimeout)
	defer cancel()
	publishers, err := client.Publishers(ctx)
	streams := api.ListStreams(publishers)
	return streamList{streams[:min(len(streams), maxStreams)], max(len(streams)-maxStreams, 0), err}
}

func showOverview(v request) (_ string, _ any, err error) {
	var p overviewPage
	var wg sync.WaitGroup
	wg.Go(func() { p.streamList = listStreams(v.Context(), v.api) })
	ctx, cancel := context.WithTimeout(v.Context(), sectionTimeout)
	defer cancel()
	p.Status, err = v.api.Status(ctx)
	if p.Status.Leader != "" {
		p.Overview, p.OverviewErr = v.api.Overview(ctx)
	}
	wg.Wait()
	return "Overview", p, err
}

// IsUnresponsive reports whether a master does not answer the leader.
func (p overviewPage) IsUnresponsive(nodeID string) bool {
	return slices.Contains(p.UnresponsiveMasters, nodeID)
}
