package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/watermark"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// evictionTimeout is how long a draining worker stays connected to a server that no other worker has taken over.
const evictionTimeout = 5 * time.Second

// serverReader holds one worker's connections to servers. It keeps a connection to a server that it no longer owns
// until the new owner's connection evicts it, so that no event is missed.
type serverReader struct {
	runtime     *engine.SourceContext
	credentials auth.Config
	query       *mql.Query
	addsColumns bool
	isClosing   atomic.Bool

	mu          sync.Mutex
	addresses   []string
	isListKnown bool
	listErr     error
	servers     map[string]*serverState
}

type serverState struct {
	hasAttempted bool
	err          error
	// isUnreachable is set while the server may be alive and has no connection.
	isUnreachable bool
	// lastSeen is the time of the server's last frame, in Unix milliseconds. It is 0 without a connection, and while a
	// frame is being handled.
	lastSeen atomic.Int64
}

// checkServers returns the watermark, which is the time up to which every connected server has sent data, and whether a
// server is unreachable or has timed out.
func checkServers(servers map[string]*serverState, now int64) (combined int64, isIncomplete bool) {
	var combiner watermark.Combiner[*serverState]
	for _, s := range servers {
		combiner.Add(s, cmp.Or(s.lastSeen.Load(), now))
		isIncomplete = isIncomplete || s.isUnreachable
	}
	combined, isStalled := combiner.MinWithin(now, wire.StallMillis)
	return combined, isIncomplete || isStalled
}

func (c *serverReader) run(ctx context.Context, list ServerList) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	defer c.runtime.LimitWatermark(math.MaxInt64)
	wg.Go(func() {
		discovery.Watch(ctx, list, func(addrs []string, err error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.listErr = err
			if err == nil {
				c.addresses, c.isListKnown = addrs, true
			}
		})
	})
	ticker := time.NewTicker(wire.HeartbeatInterval / 2)
	defer ticker.Stop()
	draining := c.runtime.Draining
	var drainStartTime time.Time
	for c.reconcile(ctx, &wg) > 0 || draining != nil {
		select {
		case <-ctx.Done():
			return
		case <-draining:
			draining, drainStartTime = nil, time.Now()
		case <-ticker.C:
		}
		if draining == nil && (c.runtime.IsAlone() || time.Since(drainStartTime) > evictionTimeout) {
			c.isClosing.Store(true)
		}
	}
}

// shouldConnect reports whether this worker owns the server at addr. The caller holds mu.
func (c *serverReader) shouldConnect(addr string, share engine.Share) bool {
	return !c.isClosing.Load() && slices.Contains(c.addresses, addr) && share.Owns(addr)
}

// reconcile connects to the servers that this worker now owns, updates the source's status and watermark, and returns
// the number of servers that it still reads.
func (c *serverReader) reconcile(ctx context.Context, wg *sync.WaitGroup) int {
	c.mu.Lock()
	share, problem, isStarted := c.runtime.Share(), c.listErr, c.isListKnown
	for _, addr := range c.addresses {
		if c.servers[addr] == nil && !c.isClosing.Load() && share.Owns(addr) {
			s := &serverState{}
			c.servers[addr] = s
			wg.Go(func() { c.maintainConnection(ctx, addr, s) })
		}
	}
	for addr, s := range c.servers {
		isStarted = isStarted && s.hasAttempted
		if s.err != nil {
			problem = fmt.Errorf("server %s: %w", addr, s.err)
		}
	}
	if c.isListKnown && len(c.addresses) == 0 {
		problem = errors.New("the list of servers is empty")
	}
	serverCount, isListKnown := len(c.servers), c.isListKnown
	c.runtime.SetPartCount(len(c.addresses))
	now := time.Now().UnixMilli()
	watermark, isIncomplete := checkServers(c.servers, now)
	c.mu.Unlock()
	c.runtime.SetProblem(problem)
	if isStarted {
		c.runtime.MarkStarted()
	}
	// While a joining worker loads the list, its peers are still reading, so no input is missing.
	if isIncomplete || !isListKnown && (!c.runtime.Joining || problem != nil) {
		c.runtime.MarkIncomplete(now)
	}
	c.runtime.LimitWatermark(watermark)
	return serverCount
}

// maintainConnection reconnects to a server for as long as this worker owns it.
func (c *serverReader) maintainConnection(ctx context.Context, addr string, s *serverState) {
	var retry backoff.Backoff
	for hasConnected := false; ; {
		err := c.runConnection(ctx, addr, &s.lastSeen, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.hasAttempted, s.err, hasConnected, retry = true, nil, true, backoff.Backoff{}
			s.isUnreachable = false
		})
		refusal, isRefused := errors.AsType[*wire.Refusal](err)
		if isRefused && refusal.Status == http.StatusConflict {
			err = nil // another worker owns the server, as the next assignment will say
		}
		// A process that has exited publishes nothing. Any other failure may hide events.
		isUnreachable := err != nil && ctx.Err() == nil &&
			(!hasConnected || !errors.Is(err, syscall.ECONNREFUSED) && (!isRefused || refusal.IsAuthFailure()))
		if isUnreachable {
			c.runtime.RecordLoss(wire.Loss{
				Reason: wire.PublisherGone, Detail: fmt.Sprintf("%s: %.200v", addr, err),
				To: time.Now().Add(time.Second).UnixMilli(),
			})
		}
		c.mu.Lock()
		s.hasAttempted, s.err, s.isUnreachable = true, err, isUnreachable
		s.lastSeen.Store(0)
		c.mu.Unlock()
		shouldRetry := retry.Wait(ctx)
		c.mu.Lock()
		shouldRetry = shouldRetry && c.shouldConnect(addr, c.runtime.Share())
		if !shouldRetry {
			delete(c.servers, addr)
		}
		c.mu.Unlock()
		if !shouldRetry {
			return
		}
	}
}

// runConnection subscribes to a server, as a broker does to a publisher, and returns when the connection ends.
func (c *serverReader) runConnection(
	ctx context.Context, addr string, lastSeen *atomic.Int64, onSubscribed func(),
) error {
	job := c.runtime.Job
	hello := wire.Hello{
		Cluster: job.Cluster, JobID: job.JobID, Collector: &wire.Collector{UID: job.UID, Epoch: c.runtime.Share().Epoch},
	}
	conn, response, err := wire.Dial(ctx, c.credentials, addr, hello)
	if err != nil {
		return err
	}
	query := newServerQuery(c.query, response.HasExpressions)
	columns := newColumnEmitter(c.query, c.addsColumns)
	out := wire.NewQueue(nil)
	out.Put(0, wire.Append(wire.Append(nil, wire.Heartbeat{Time: time.Now().UnixMilli()}),
		wire.Subscribe{Handle: 1, ClientID: job.UID, Query: query.text}), wire.Append(nil, wire.Sync{Version: 1}))
	var batches wire.BatchReader
	var received atomic.Uint64
	var record engine.Record
	lastSeen.Store(time.Now().UnixMilli())
	return conn.Run(ctx, wire.Handler{
		Out: out,
		Tick: func() time.Duration {
			heartbeat := wire.Heartbeat{Time: time.Now().UnixMilli(), Received: received.Load()}
			out.Put(wire.BatchBytes, wire.Append(nil, heartbeat), nil)
			if c.isClosing.Load() {
				out.Close()
			}
			return wire.HeartbeatInterval
		},
		Receive: func(f wire.Frame) (err error) {
			if time.Now().UnixMilli()-lastSeen.Swap(0) > wire.StallMillis {
				c.runtime.RecordLoss(wire.Loss{Reason: wire.PublisherSlow, Detail: addr})
			}
			defer func() { lastSeen.Store(time.Now().UnixMilli()) }()
			switch f.Kind {
			case wire.KindBatch:
				c.runtime.EmitBatch(func(emit func(*engine.Record)) {
					err = batches.Read(f.Payload, func(_ []wire.Handle, event []byte) {
						if query.accepts(event) {
							record = engine.Record{Stream: batches.Stream, Data: event}
							columns.emitRecord(&record, emit)
						}
					})
				})
				columns.reportLoss(c.runtime)
				query.takeLosses(c.runtime.RecordLoss)
				received.Store(batches.Received)
			case wire.KindLoss:
				err = f.Decode(func(l wire.Loss) {
					from := cmp.Or(l.From, time.Now().UnixMilli()) // only an outage has one
					c.runtime.RecordLoss(wire.Loss{Reason: l.Reason, Count: max(l.Count, 0), Detail: l.Detail, From: from})
				})
			case wire.KindApplied:
				onSubscribed()
				if !response.Evicts {
					c.runtime.MarkIncomplete(time.Now().UnixMilli())
				}
			case wire.KindClose:
				out.Close()
			}
			return err
		},
	})
}
