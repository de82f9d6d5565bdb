package publish

import (
	"sync/atomic"
	"time"
)

// Stats is a publisher's counts since it started. Skipped events are not
// counted, since that would cost more than skipping them. Package promstats
// exports these to Prometheus.
type Stats struct {
	// Evaluated events were tried against the queries, and Matched ones met at least one.
	Evaluated, Matched int64
	// Sent counts an event once for each worker that it was queued for;
	// Delivered, those that the worker acknowledged.
	Sent, Delivered, SentBytes int64
	// Aggregated counts an event once for each query whose partial result it was sent in.
	Aggregated int64
	// CPU is the time spent on masking, matching and aggregating.
	CPU time.Duration

	// Unread events were queued while the publisher was starting or a query was ending, and no query read them.
	Unread int64
	// QueueFull and Invalid events were never evaluated.
	QueueFull, Invalid int64
	// WorkerSlow events matched, but no worker's send queue had capacity for them.
	WorkerSlow int64
	// Unconfirmed events were sent on a connection that broke before it acknowledged them.
	Unconfirmed int64
	// Disconnected events were published while a query on their stream had lost all its workers. They are counted until
	// the query is back, or has been absent from a connected worker for a minute.
	Disconnected int64
	// LateConnections counts the queries that were running already when this process connected, too late for the events
	// that it had held. They may have missed events that were skipped or unread.
	LateConnections int64

	// Shed counts the times that an event was kept from a query, or from all, to keep within the [Budget].
	Shed int64

	// Subscriptions and Workers are those in use now.
	Subscriptions, Workers int
	// DiscoveryError says why some workers are unreachable now, if they are.
	DiscoveryError error
	// LastError is why the latest invalid event or stream was refused, or the latest internal error.
	LastError error
}

// Lost returns the events that subscribers missed, or may have.
func (s Stats) Lost() int64 {
	return s.QueueFull + s.Invalid + s.WorkerSlow + s.Unconfirmed + s.Disconnected + s.Shed
}

type counters struct {
	evaluated, matched, sent, delivered, sentBytes    atomic.Int64
	queueFull, invalid, workerSlow, unconfirmed, shed atomic.Int64
	aggregated, cpuNanos, unread                      atomic.Int64
	disconnected, lateConnections                     atomic.Int64
	lastError                                         atomic.Pointer[error]
}

func (c *counters) recordError(err error) { c.lastError.Store(&err) }

// Stats returns the counts so far.
func (p *Publisher) Stats() Stats {
	c := &p.counters
	s := Stats{
		Evaluated: c.evaluated.Load(), Matched: c.matched.Load(),
		Sent: c.sent.Load(), Delivered: c.delivered.Load(), SentBytes: c.sentBytes.Load(),
		QueueFull: c.queueFull.Load(), Invalid: c.invalid.Load(),
		WorkerSlow: c.workerSlow.Load(), Unconfirmed: c.unconfirmed.Load(),
		Shed: c.shed.Load(), Aggregated: c.aggregated.Load(), CPU: time.Duration(c.cpuNanos.Load()),
		Unread: c.unread.Load(), Disconnected: c.disconnected.Load(), LateConnections: c.lateConnections.Load(),
	}
	if err := c.lastError.Load(); err != nil {
		s.LastError = *err
	}
	r := p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	s.Workers, s.DiscoveryError = len(r.sessions), r.view.Err
	if !r.isClosed {
		s.Subscriptions = r.table.subscriptionCount
	}
	return s
}
