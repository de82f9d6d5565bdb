package broker

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stallThreshold is how long one write may block before its consumer counts as stalled.
	stallThreshold = 250 * time.Millisecond
	// reclaimBackoff spaces out passes over all outboxes while they free nothing.
	reclaimBackoff = 5 * time.Millisecond

	minChunkBytes, maxChunkBytes = 4 << 10, 256 << 10
)

// outboxPool holds all of a worker's outboxes within one memory limit, however many they are. Stalled consumers may
// fill half of it, those over an equal share three quarters, and those with any backlog seven eighths, so one that
// keeps up always gets memory. To free it, the pool drops the queued events of slow consumers.
type outboxPool struct {
	consumerLimit, totalLimit int
	// now times writes, and workerTime stamps losses.
	now        func() time.Time
	workerTime func() int64

	usedBytes   atomic.Int64
	outboxCount atomic.Int64

	mu                                       sync.Mutex
	outboxes                                 map[*outbox]struct{}
	nextReclaimTime, nextPriorityReclaimTime time.Time
}

// reservation is a request for more memory by an outbox that has heldBytes.
type reservation struct {
	bytes, heldBytes int
	isStalled        bool
}

func (p *outboxPool) newOutbox(onEvict func(contents), disconnect func()) *outbox {
	o := &outbox{pool: p, onEvict: onEvict, disconnect: disconnect, readable: make(chan struct{}, 1)}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outboxes[o] = struct{}{}
	p.outboxCount.Store(int64(len(p.outboxes)))
	return o
}

func (p *outboxPool) remove(o *outbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.outboxes, o)
	p.outboxCount.Store(int64(len(p.outboxes)))
}

func (p *outboxPool) equalShare() int { return p.totalLimit / max(int(p.outboxCount.Load()), 1) }

// guaranteedBytes is what an outbox may hold even during a slow write, which on a busy host any consumer has.
func (p *outboxPool) guaranteedBytes() int { return min(p.equalShare()/2, 4*minChunkBytes) }

// maxChunkBytes keeps chunks to a part of an equal share, since one that is being written cannot be evicted.
func (p *outboxPool) maxChunkBytes() int {
	return min(max(min(p.equalShare(), p.consumerLimit)/8, minChunkBytes), maxChunkBytes)
}

func (p *outboxPool) isWithinShare(r reservation) bool { return r.heldBytes+r.bytes <= p.equalShare() }

// limitFor returns how full the pool may be once r is granted.
func (p *outboxPool) limitFor(r reservation) int64 {
	switch {
	case r.isStalled:
		return int64(p.totalLimit / 2)
	case r.heldBytes+r.bytes <= p.guaranteedBytes():
		return int64(p.totalLimit)
	case p.isWithinShare(r):
		return int64(p.totalLimit / 8 * 7)
	}
	return int64(p.totalLimit / 4 * 3)
}

func (p *outboxPool) canReserve(r reservation) bool {
	return p.usedBytes.Load()+int64(r.bytes) <= p.limitFor(r)
}

func (p *outboxPool) reserve(r reservation) bool {
	limit := p.limitFor(r)
	for {
		used := p.usedBytes.Load()
		if used+int64(r.bytes) > limit {
			return false
		}
		if p.usedBytes.CompareAndSwap(used, used+int64(r.bytes)) {
			return true
		}
	}
}

func (p *outboxPool) release(bytes int) { p.usedBytes.Add(int64(-bytes)) }

// reclaim frees memory for a consumer that is reading, by the least disruptive of three steps that is enough. The
// caller holds no outbox's lock.
func (p *outboxPool) reclaim(r reservation) {
	if r.isStalled {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A consumer within its share may take the later steps, so another's failed pass says nothing of its own.
	hasPriority := p.isWithinShare(r) || r.heldBytes == 0
	nextTime := &p.nextReclaimTime
	if hasPriority {
		nextTime = &p.nextPriorityReclaimTime
	}
	if p.now().Before(*nextTime) {
		return
	}
	now := p.workerTime()
	p.forEachUnlessAvailable(r, func(o *outbox) {
		if o.isStalled() {
			o.evictTo(p.guaranteedBytes(), now)
		}
	})
	if hasPriority {
		p.forEachUnlessAvailable(r, func(o *outbox) { o.evictTo(p.equalShare()/2, now) })
		// What is left is in blocked writes, of events larger than a share.
		p.forEachUnlessAvailable(r, func(o *outbox) {
			if o.isStalled() && o.writingBytes > p.equalShare()/2 && !p.canReserve(r) {
				o.closed = true
				o.releaseWriting()
				o.disconnect()
			}
		})
	}
	if !p.canReserve(r) {
		*nextTime = p.now().Add(reclaimBackoff)
	}
}

// forEachUnlessAvailable calls visit with each outbox, under its lock, unless r can already be reserved.
func (p *outboxPool) forEachUnlessAvailable(r reservation, visit func(*outbox)) {
	if p.canReserve(r) {
		return
	}
	for o := range p.outboxes {
		o.mu.Lock()
		visit(o)
		o.mu.Unlock()
	}
}
