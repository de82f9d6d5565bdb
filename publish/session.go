package publish

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// session is one connection to a worker.
type session struct {
	p    *Publisher
	conn *wire.Conn
	// cluster is set if this process dialed the worker, and collector if the worker dialed this process.
	cluster   string
	collector *wire.Collector
	sendQueue *wire.Queue
	// ready is closed once the worker's first subscriptions are active.
	ready            chan struct{}
	hasEnded         atomic.Bool
	hasSubscriptions atomic.Bool

	workerClock    workerClock
	lastSeenUptime atomic.Int64
	// An unresponsive worker counts as slow, since its consumers may abandon it long before its connection times out.
	isUnresponsive atomic.Bool

	advertised advertisedSet
	// isDraining is set, under the registry's lock, once the worker has sent Close or has been evicted.
	isDraining bool

	// The drainer owns pending and isStalled, which is set if the last send failed.
	pending   pendingReports
	isStalled bool

	mu                    sync.Mutex
	sentCount, ackedCount uint64
}

func newSession(p *Publisher, conn *wire.Conn) *session {
	return &session{
		p: p, conn: conn, sendQueue: wire.NewQueue(&p.sendingBytes), ready: make(chan struct{}),
		advertised: advertisedSet{byHandle: map[wire.Handle]wire.Subscribe{}},
		pending:    pendingReports{losses: map[wire.Handle]*wire.Losses{}, stats: map[wire.Handle]*wire.StatsDelta{}},
	}
}

// serves reports whether the session may receive a stream that the stream map assigns to cluster.
func (s *session) serves(cluster string) bool { return s.collector != nil || s.cluster == cluster }

// run serves a session that is in the registry until it ends, and then removes it. It calls onReady once the worker's
// first subscriptions are active.
func (s *session) run(ctx context.Context, onReady func()) error {
	s.lastSeenUptime.Store(s.p.clock.now())
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		select {
		case <-s.ready:
			onReady()
		case <-done:
		}
	})
	err := s.conn.Run(ctx, wire.Handler{Out: s.sendQueue, Tick: s.tick, Receive: func(f wire.Frame) error {
		return catchPanic("reading a worker's frame", func() error { return s.receive(f) })
	}})
	close(done)
	wg.Wait()
	s.finish(err == nil)
	s.p.registry.removeSession(s)
	s.p.requestCompile()
	return err
}

func (s *session) tick() time.Duration {
	s.isUnresponsive.Store(s.p.clock.now()-s.lastSeenUptime.Load() > wire.StallMillis)
	s.sendMessage(wire.Heartbeat{})
	if s.hasSubscriptions.Load() {
		return wire.StatusInterval
	}
	return wire.IdleInterval
}

func (s *session) receive(f wire.Frame) error {
	p := s.p
	s.lastSeenUptime.Store(p.clock.now())
	switch f.Kind {
	case wire.KindSubscribe, wire.KindUnsubscribe:
		return s.advertised.stage(f)
	case wire.KindSync:
		return f.Decode(s.commitChanges)
	case wire.KindHeartbeat:
		return f.Decode(func(heartbeat wire.Heartbeat) {
			s.workerClock.observe(heartbeat.Time, p.clock.now())
			s.acknowledge(heartbeat.Received)
		})
	case wire.KindRefusal:
		return f.Decode(func(refusal wire.Refusal) {
			p.tokenWarning.Do(func() {
				p.cfg.Log.Warn("mantid: some events will never be read", "reason", fmt.Sprintf("%.500s", refusal.Reason))
			})
		})
	case wire.KindClose:
		p.registry.mu.Lock()
		s.isDraining = true
		p.registry.mu.Unlock()
		p.requestCompile()
	}
	return nil
}

func (s *session) commitChanges(sync wire.Sync) {
	defer s.p.requestCompile()
	registry := s.p.registry
	registry.mu.Lock()
	defer registry.mu.Unlock()
	s.advertised.commit(sync.Version)
	s.hasSubscriptions.Store(len(s.advertised.byHandle) > 0)
	registry.evictConflicting(s)
}

func (s *session) acknowledge(receivedCount uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	receivedCount = min(receivedCount, s.sentCount)
	if receivedCount > s.ackedCount {
		s.p.counters.delivered.Add(int64(receivedCount - s.ackedCount))
		s.ackedCount = receivedCount
	}
}

// finish counts the unacknowledged events. After a clean close there are none, since the worker reads until our Close.
func (s *session) finish(isClean bool) {
	s.hasEnded.Store(true)
	if isClean {
		s.acknowledge(math.MaxUint64)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.p.counters.unconfirmed.Add(int64(s.sentCount - s.ackedCount))
}
