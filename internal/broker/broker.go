// Package broker serves a worker's consumers. It keeps their subscriptions in memory, and delivers to each consumer
// the events that its query matches, projected to the fields that the query references.
//
// In the publish Source Job the events come from publishers, to which the broker advertises the subscriptions. In any
// other job they are the job's output, from an [OutputWriter].
//
// An event passes from a publisher to a dispatcher, to one consumer's outbox, and to that consumer's writer. A slow
// consumer delays no other: its events are dropped and counted, in delivery.go and outbox_pool.go.
package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

const (
	// heapGrowthFactor is the memory that a live byte occupies, since the garbage collector lets the heap double.
	heapGrowthFactor = 2
	// publisherDrainTimeout bounds a drain's wait for publishers, so that one that hangs leaves time for the consumers.
	publisherDrainTimeout = 3 * time.Second
)

var errDraining = newRefusal(http.StatusServiceUnavailable, "this worker is stopping: use another")

// Config identifies a worker and sets its limits.
type Config struct {
	Cluster, JobID string
	Log            *slog.Logger
	// Output is set if events come from an [OutputWriter] and not from publishers.
	Output bool
	// Shared is set if a cluster's live jobs split that output between them. Otherwise each emits all of it.
	Shared bool
	// ConsumerBytes bounds the bytes queued for one consumer; 0 means 16 MiB.
	ConsumerBytes int
	// TotalBytes bounds the process's memory for the queues of all consumers; 0 means 64 MiB.
	TotalBytes int
	// PollInterval is how often polling publishers fetch the subscriptions; 0 means 1 s.
	PollInterval time.Duration
	// RefreshInterval is how often they fetch the list of workers; 0 means 10 s.
	RefreshInterval time.Duration
	// Mask applies to the events of polling publishers; nil means the default rules.
	Mask *mql.Mask
	// Audit, unless nil, receives an entry for each subscription by a user and for each denied request.
	Audit func(api.AuditEntry)
	// Now is the worker's clock; nil means [time.Now].
	Now func() time.Time
}

func (cfg Config) withDefaults() Config {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	cfg.ConsumerBytes = cmp.Or(cfg.ConsumerBytes, 16<<20)
	cfg.TotalBytes = cmp.Or(cfg.TotalBytes, 64<<20)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, time.Second)
	cfg.RefreshInterval = cmp.Or(cfg.RefreshInterval, 10*time.Second)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return cfg
}

// Broker is one worker's HTTP service: the wire protocol, and server-sent events (SSE) at "/".
type Broker struct {
	cfg            Config
	clock          *monotonicClock
	startTime      int64
	access         accessPolicy
	registry       *registry
	publisherStats *publisherStatsCache
	outboxes       *outboxPool
	polling        *Polling
	metrics        *metrics

	// ctx ends the connections that outlast a drain.
	ctx         context.Context
	abort       context.CancelFunc
	connections sync.WaitGroup
}

// New returns a broker with no subscriptions.
func New(cfg Config) *Broker {
	cfg = cfg.withDefaults()
	clock := &monotonicClock{read: cfg.Now}
	registry := newRegistry(clock)
	b := &Broker{
		cfg: cfg, clock: clock, startTime: clock.now(), registry: registry,
		access:         accessPolicy{cluster: cfg.Cluster, isJobOutput: cfg.Output, audit: cfg.Audit},
		publisherStats: newPublisherStatsCache(registry, clock, cfg.Output),
		polling:        newPolling(cfg, registry, clock),
		outboxes: &outboxPool{
			consumerLimit: cfg.ConsumerBytes, totalLimit: cfg.TotalBytes / heapGrowthFactor,
			now: time.Now, workerTime: clock.now, outboxes: map[*outbox]struct{}{},
		},
	}
	b.metrics = newMetrics(registry, b.polling, b.outboxes)
	b.ctx, b.abort = context.WithCancel(context.Background())
	return b
}

// Polling returns the broker's state for publishers that poll.
func (b *Broker) Polling() *Polling { return b.polling }

func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(wire.JobHeader, b.cfg.JobID)
	switch r.URL.Path {
	case wire.SubscriptionsPath:
		_ = json.NewEncoder(w).Encode(b.registry.listFingerprints()) // the peer may have disconnected
	case wire.ClientsPath:
		_ = json.NewEncoder(w).Encode(b.registry.listClientFingerprints())
	case wire.PublishersPath:
		b.servePublisherList(w, auth.CallerOf(r.Context()))
	case wire.Path:
		b.serveStream(w, r, b.serveUpgrade)
	case "/":
		b.serveStream(w, r, b.serveSSE)
	default:
		http.Error(w, "the sink is at /?criterion=MQL", http.StatusNotFound)
	}
}

// Publishers lists the publishers that are connected or polling.
func (b *Broker) Publishers() []api.Publisher {
	return append(describePublishers(b.registry.listPublishers()), b.polling.listPublishers()...)
}

func (b *Broker) servePublisherList(w http.ResponseWriter, caller auth.Caller) {
	if caller.Limited() && len(caller.Apps)+len(caller.Streams) == 0 {
		wire.WriteAuthError(w, caller.CheckStreamAccess(""))
		return
	}
	_ = json.NewEncoder(w).Encode(filterVisible(caller, b.Publishers())) // the client may have disconnected
}

// serveStream serves a long-lived connection, which [Broker.Drain] waits for.
func (b *Broker) serveStream(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	if r.Method != http.MethodGet {
		w.Header().Set("Allow", http.MethodGet)
		http.Error(w, "the sink takes only GET", http.StatusMethodNotAllowed)
		return
	}
	isAccepted := b.registry.runUnlessDraining(func() { b.connections.Add(1) })
	if !isAccepted {
		http.Error(w, errDraining.Reason, errDraining.Status)
		return
	}
	defer b.connections.Done()
	serve(w, r)
}

// Abort closes every connection at once, and refuses new ones.
func (b *Broker) Abort() {
	b.registry.startDrain()
	b.abort()
}

// Drain stops the broker without losing an event: it sends Close to its publishers, delivers what they had sent, and
// sends Close to its consumers. It returns once all connections have closed. When ctx ends it aborts them.
func (b *Broker) Drain(ctx context.Context) error {
	defer context.AfterFunc(ctx, b.abort)()
	defer b.abort()
	publishers, consumers := b.registry.startDrain()
	waitForPublishersToClose(ctx, publishers)
	for _, c := range consumers {
		b.polling.reportStaleRoutes(c)
		c.finish()
	}
	b.connections.Wait()
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("drain was cut short, and slow consumers missed events: %w", err)
	}
	return nil
}

// waitForPublishersToClose disconnects the publishers that have not closed within publisherDrainTimeout.
func waitForPublishersToClose(ctx context.Context, publishers []*publisher) {
	ctx, cancel := context.WithTimeout(ctx, publisherDrainTimeout)
	defer cancel()
	for _, p := range publishers {
		select {
		case <-p.done:
		case <-ctx.Done():
			p.disconnect()
		}
	}
	for _, p := range publishers {
		<-p.done
	}
}

func newRefusal(status int, format string, args ...any) *wire.Refusal {
	return &wire.Refusal{Status: status, Reason: fmt.Sprintf(format, args...)}
}
