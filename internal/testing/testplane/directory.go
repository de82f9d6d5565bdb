package testplane

import (
	"context"
	"slices"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
)

// Directory is an [api.Discovery] that a test edits.
type Directory struct {
	mu        sync.Mutex
	changed   broadcast.Signal
	index     uint64
	endpoints []api.Endpoint
	streamMap api.StreamMap
	err       error
}

// NewDirectory returns a directory with the default stream map and no worker.
func NewDirectory() *Directory { return &Directory{index: 1, streamMap: api.DefaultStreamMap()} }

func (d *Directory) edit(change func()) {
	d.mu.Lock()
	change()
	d.index++
	d.mu.Unlock()
	d.changed.Notify()
}

// List adds a worker, as one of a last stage.
func (d *Directory) List(e api.Endpoint) {
	e.Last = true
	d.edit(func() { d.endpoints = append(d.endpoints, e) })
}

// Clear removes all entries.
func (d *Directory) Clear() { d.edit(func() { d.endpoints = nil }) }

// Map sets the stream map.
func (d *Directory) Map(mappings map[string]map[string]string) {
	d.edit(func() { d.streamMap.Mappings = mappings })
}

// Fail makes every query fail with err, until it is called with nil.
func (d *Directory) Fail(err error) { d.edit(func() { d.err = err }) }

// waitForIndex calls read, under the lock, once the index has passed after.
func (d *Directory) waitForIndex(ctx context.Context, after uint64, read func()) (index uint64, err error) {
	waitErr := d.changed.Wait(ctx, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		read()
		index, err = d.index, d.err
		return index != after
	})
	if waitErr != nil {
		return 0, waitErr
	}
	return index, err
}

// WorkerDialer implements [discovery.Dialer], so that publishers reach in-memory workers.
func (d *Directory) WorkerDialer() auth.DialFunc { return dial }

// Workers implements [api.Discovery].
func (d *Directory) Workers(ctx context.Context, cluster string, after uint64) ([]api.Endpoint, uint64, error) {
	var list []api.Endpoint
	index, err := d.waitForIndex(ctx, after, func() {
		list = slices.DeleteFunc(slices.Clone(d.endpoints), func(e api.Endpoint) bool { return e.Cluster != cluster })
	})
	return list, index, err
}

// StreamMap implements [api.Discovery].
func (d *Directory) StreamMap(ctx context.Context, after uint64) (m api.StreamMap, index uint64, err error) {
	index, err = d.waitForIndex(ctx, after, func() { m = d.streamMap })
	return m, index, err
}
