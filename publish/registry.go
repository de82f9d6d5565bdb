package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
)

// registry is the state that a publisher's goroutines share: its streams, its sessions and the active routing table.
type registry struct {
	// isBuffering is set while events wait for the first subscriptions. It changes under mu, and then bufferingEnded
	// is closed.
	isBuffering    atomic.Bool
	bufferingEnded chan struct{}

	mu          sync.Mutex
	changed     broadcast.Signal
	streams     map[string]*Stream
	streamsByID []*Stream
	sessions    map[*session]bool
	view        discovery.View
	table       *routingTable
	isClosed    bool
}

func newRegistry(usesDiscovery bool) *registry {
	r := &registry{
		bufferingEnded: make(chan struct{}), streams: map[string]*Stream{}, sessions: map[*session]bool{},
		view: discovery.View{IsSynced: !usesDiscovery}, table: &routingTable{},
	}
	r.isBuffering.Store(usesDiscovery)
	return r
}

// waitUntil returns nil once condition, which it calls under r.mu, is true, or else the context's error.
func (r *registry) waitUntil(ctx context.Context, condition func() bool) error {
	return r.changed.Wait(ctx, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return condition()
	})
}

// getOrAddStream returns, with an error, a stream that is never active.
func (r *registry) getOrAddStream(p *Publisher, name string) (*Stream, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stream := r.streams[name]; stream != nil {
		return stream, nil
	}
	stream := &Stream{p: p, name: name, id: uint16(len(r.streamsByID))}
	if name == "" || len(name) > wire.MaxNameBytes || len(r.streamsByID) == maxStreams {
		const format = "stream %.60q is not published: a process has at most %d streams, with names of 1 to %d bytes"
		return stream, fmt.Errorf(format, name, maxStreams, wire.MaxNameBytes)
	}
	r.streams[name] = stream
	r.streamsByID = append(r.streamsByID, stream)
	r.updateActiveStreams()
	for s := range r.sessions {
		s.sendMessage(wire.Streams{Names: []string{name}})
	}
	return stream, nil
}

// listStreams returns the streams, indexed by id.
func (r *registry) listStreams() []*Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streamsByID
}

// findStreams returns those of the named streams that this process has.
func (r *registry) findStreams(names []string) (streams []*Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		if stream := r.streams[name]; stream != nil {
			streams = append(streams, stream)
		}
	}
	return streams
}

// updateActiveStreams sets the state that [Stream.Publish] reads. The caller holds r.mu.
func (r *registry) updateActiveStreams() {
	for _, stream := range r.streamsByID {
		var state uint32
		if !r.isClosed && (r.isBuffering.Load() || r.table.streams[stream.name] != nil) {
			state |= streamActive
		}
		if !r.isClosed && r.table.outageStreams[stream.name] {
			state |= streamInOutage
		}
		stream.state.Store(state)
	}
}

func (r *registry) setTable(table *routingTable) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table = table
	r.updateActiveStreams()
}

func (r *registry) swapView(view discovery.View) (previous discovery.View) {
	defer r.changed.Notify()
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, r.view = r.view, view
	return previous
}

// endBuffering releases the queued events to the drainer. It may be called more than once.
func (r *registry) endBuffering() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isBuffering.Swap(false) {
		r.updateActiveStreams()
		close(r.bufferingEnded)
		r.changed.Notify()
	}
}

func (r *registry) addSession(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addSessionLocked(s)
}

func (r *registry) addSessionLocked(s *session) {
	s.sendMessage(wire.Streams{Names: slices.Collect(maps.Keys(r.streams))})
	r.sessions[s] = true
	if r.isClosed {
		s.sendQueue.Close()
	}
}

func (r *registry) removeSession(s *session) {
	defer r.changed.Notify()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sessions, s)
}

// closeSendQueues makes every session send Close after its queued frames.
func (r *registry) closeSendQueues() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.sessions {
		s.sendQueue.Close()
	}
}

// closeConnections ends every session at once.
func (r *registry) closeConnections() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.sessions {
		s.conn.Close()
	}
}

// close makes every stream inactive, and every later session end at once.
func (r *registry) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isClosed = true
	r.updateActiveStreams()
}

func (r *registry) hasClosed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.isClosed
}
