// Package subscriber subscribes at every worker of some clusters, follows the workers as they change, and computes the
// subscription's watermark and the periods that may lack events. A live query and a job's first stage read through it.
package subscriber

import (
	"context"
	"sync"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
)

// TimeListener receives a subscription's watermarks. All times are on the workers' clocks, in Unix milliseconds.
type TimeListener interface {
	// SetStartTime gives the time at which the first connection opened.
	SetStartTime(startTime int64)
	// MarkIncomplete gives a period whose events may be missing, whether or not a loss is reported.
	MarkIncomplete(from, to int64)
	// AdvanceWatermark gives a new watermark: no earlier event will follow.
	AdvanceWatermark(watermark int64)
}

// Output receives what a [Subscriber] reads. Its methods are never called concurrently, and blocking in one slows only
// this subscription.
type Output interface {
	TimeListener
	// Batch must call read, which visits events that are valid during the call.
	Batch(read func(visit func(*Event)))
	// Pane receives a chunk of a publisher's partial aggregate, valid during the call, if the subscription allows panes.
	Pane(wire.Pane)
	// Loss receives a loss, whose period it must also treat as Lost.
	Loss(wire.Loss)
	// Changed is called whenever the status may have changed.
	Changed(Status)
}

// Event is a publisher's event, or a row of a job.
type Event struct {
	Stream string
	Time   int64
	Data   []byte
	// Metadata is zero for a publisher's event, whatever keys that has.
	Metadata wire.RowMetadata
}

// Status is the state of a [Subscriber].
type Status struct {
	discovery.View
	// Subscribed is set once discovery has synced and the subscription is active at some worker.
	Subscribed bool
	// HasNoPublishers is set if no worker then had a publisher that the subscription targets.
	HasNoPublishers bool
	// Refusal is why a worker rejected the subscription itself, if one did.
	Refusal error
}

// Config is a subscription and the clusters to make it at.
type Config struct {
	Discovery    api.Discovery
	Auth         auth.Config
	Clusters     func(api.StreamMap) []string
	Subscription wire.Subscription
	Filter       wire.FilterOptions
	// Joining is set if other subscribers hold the same subscription, so nothing is missed while this one starts.
	Joining bool
	// Resuming is set if this subscriber replaces one that failed, whose workers may have failed too.
	Resuming bool
	// FencingToken, unless nil, returns the current token; see [wire.Heartbeat].
	FencingToken func() uint64
	// FencingScope identifies the job that the token belongs to.
	FencingScope uint64
	// OnOutage, unless nil, receives the end of a period in which all events may be missing, because a cluster had no
	// working worker. It is never called concurrently with the methods of [Output].
	OnOutage func(until int64)
}

// Subscriber holds one subscription at many workers.
type Subscriber struct {
	cfg        Config
	stats      Stats
	drainCtx   context.Context // ends when Drain is called
	startDrain context.CancelFunc
	changed    broadcast.Signal

	mu         sync.Mutex
	out        Output
	status     Status
	watermarks *watermarkTracker
	// connectionCount includes the connections that are being dialed.
	connectionCount int
	// hasBeenReady is set once any worker has sent [wire.Ready].
	hasBeenReady bool
	// hasReportedPublisherGone is set once the output has a reason for the windows that lack a publisher.
	hasReportedPublisherGone bool
}

// New returns a subscriber that is not yet running.
func New(cfg Config, out Output) *Subscriber {
	if cfg.FencingToken == nil {
		cfg.FencingToken = func() uint64 { return 0 }
	}
	if cfg.OnOutage == nil {
		cfg.OnOutage = func(int64) {}
	}
	s := &Subscriber{cfg: cfg, out: out, watermarks: newWatermarkTracker(cfg, out)}
	s.drainCtx, s.startDrain = context.WithCancel(context.Background())
	return s
}

// Run follows the workers until ctx ends.
func (s *Subscriber) Run(ctx context.Context) {
	discovery.Follower{
		Discovery: s.cfg.Discovery, Clusters: s.cfg.Clusters, Connect: s.connect, Changed: s.setView,
	}.Run(ctx)
}

// Completeness returns the subscription's totals so far. It does not wait for a blocked output.
func (s *Subscriber) Completeness() api.Completeness { return s.stats.Sum() }

// Drain sends Close to every worker, and returns once they have delivered their remaining events. Call it once, while
// Run runs.
func (s *Subscriber) Drain(ctx context.Context) error {
	s.startDrain()
	return s.changed.Wait(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.connectionCount == 0
	})
}

func (s *Subscriber) isDraining() bool { return s.drainCtx.Err() != nil }

func (s *Subscriber) setView(view discovery.View) {
	s.update(func() {
		view.IsSynced = view.IsSynced || s.status.IsSynced
		s.status.View = view
		s.watermarks.setView(view)
	})
}

// update calls change under s.mu, and then passes the status to the output.
func (s *Subscriber) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.status.Subscribed = s.status.Subscribed || s.status.IsSynced && s.watermarks.hasReadyInput()
	s.out.Changed(s.status)
	s.changed.Notify()
}

// reportLoss reports a loss that only the subscriber can detect. The caller holds s.mu.
func (s *Subscriber) reportLoss(loss wire.Loss) {
	s.stats.RecordLoss(loss)
	s.out.Loss(loss)
}
