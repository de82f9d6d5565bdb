// Package publish lets an application offer events to Mantid. An event costs a few nanoseconds until a query reads its
// stream; then it is masked, matched and projected inside the application, and only the matches leave the process.
//
// Create one [Publisher] at startup, publish to its streams from any goroutine, and close it at exit. Publishing never
// blocks or panics, and the application runs the same while Mantid is down. When memory or the network cannot keep up,
// events are dropped, and the drops are reported in [Publisher.Stats] and to the subscribers.
//
// [Stream.Publish] takes JSON, and [Stream.PublishValue] a struct or a map. [Stream.Middleware] publishes HTTP
// requests, and [Stream.LogHandler] log records.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/discovery"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/mql"
)

// The streams with conventional names. Any other name works too.
const (
	// DefaultStream is what a query reads with "from stream", or with no from clause.
	DefaultStream = mql.DefaultStream
	LogStream     = "logEventStream"
	RequestStream = "requestEventStream"
)

const (
	defaultMaxMemory = 16 << 20
	minMaxMemory     = 1 << 20
)

// Config describes a publisher. Only App is required.
type Config struct {
	// App names the application; a query can be limited to it.
	App string
	// Instance names this process. The default is the host's name.
	Instance string
	// Discovery finds the Source Job's workers. The default asks the masters at
	// MANTID_ADDR; a client from package consul also works while they are down.
	Discovery api.Discovery
	// NoDiscovery is for a process that only jobs reach, through [Publisher.Handler].
	NoDiscovery bool
	// Token is one with the role publish. The default is MANTID_TOKEN.
	Token string
	// CACert is the path or the text of the installation's ca.pem, by which Source
	// Jobs are verified. The default is MANTID_CA_CERT. With none, only those on this machine are used.
	CACert string

	// Mask adds to [mql.DefaultMaskRules] the keys whose values never leave the
	// process, and that no query can test. See [mql.Mask] for the rules.
	Mask []string
	// NoDefaultMask leaves out the default rules.
	NoDefaultMask bool

	// MaxMemory bounds the bytes of events that wait to be matched or sent, and
	// of partial results. The default is 16 MiB.
	MaxMemory int
	// Budget caps the CPU time and the bandwidth that queries may take.
	Budget Budget
	// Backpressure makes publishing wait for memory while workers are accepting
	// events. It is for tools that replay a file, never for a server, and
	// removes the default caps of the Budget.
	Backpressure bool

	// Log gets a record when discovery starts or stops failing. The default is [slog.Default].
	Log *slog.Logger
}

func (cfg Config) withDefaults() Config {
	hostname, _ := os.Hostname() // with no name, a query cannot target this process alone
	cfg.Instance = cmp.Or(cfg.Instance, hostname)
	cfg.MaxMemory = cmp.Or(cfg.MaxMemory, defaultMaxMemory)
	cfg.Log = cmp.Or(cfg.Log, slog.Default())
	return cfg
}

func (cfg Config) validate() error {
	switch {
	case cfg.App == "":
		return errors.New("publish: App is empty: name the application")
	case max(len(cfg.App), len(cfg.Instance)) > wire.MaxNameBytes:
		return fmt.Errorf("publish: App or Instance is over the limit of %d bytes", wire.MaxNameBytes)
	case !cfg.Budget.isValid():
		return fmt.Errorf("publish: Budget is %+v: no cap may be negative", cfg.Budget)
	case cfg.MaxMemory < minMaxMemory:
		return fmt.Errorf("publish: MaxMemory is %d bytes: allow at least %d", cfg.MaxMemory, minMaxMemory)
	}
	return nil
}

// Publisher is an application's connection to Mantid. It is safe for concurrent use.
type Publisher struct {
	// Streams put events in queue. The drainer goroutine matches them, and queues the matches in sessions, one for each
	// worker. The router goroutine compiles the sessions' subscriptions into routing tables for the drainer.

	cfg      Config
	clock    uptimeClock
	registry *registry
	queue    *wire.Queue
	// sendingBytes is the memory of all sessions' queues and all open panes.
	sendingBytes  atomic.Int64
	counters      counters
	defaultStream atomic.Pointer[Stream] // nil until it is first used
	tokenWarning  sync.Once              // that the token excludes a stream

	compileRequests chan struct{}
	compiledTables  chan *routingTable
	drainerDone     chan struct{}

	ctx    context.Context // ends when the publisher has closed
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

// New starts a publisher. It fails only for a bad Config, and does not wait for the network. Events that are published
// before the workers have sent their subscriptions wait for them, within MaxMemory and for at most three seconds.
func New(cfg Config) (*Publisher, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	mask, maskErr := mql.NewMask(cfg.Mask, !cfg.NoDefaultMask)
	credentials, credentialsErr := auth.ForClient(cfg.Token, cfg.CACert)
	if err := cmp.Or(maskErr, credentialsErr); err != nil {
		return nil, fmt.Errorf("publish: %w", err)
	}
	closeDiscovery := func() {}
	if cfg.Discovery == nil && !cfg.NoDiscovery {
		client, err := api.NewClientAs(credentials)
		if err != nil {
			return nil, fmt.Errorf("publish: %w", err)
		}
		cfg.Discovery, closeDiscovery = client, client.Close
	}

	ctx, cancel := context.WithCancel(context.Background())
	p := &Publisher{
		cfg: cfg, clock: newUptimeClock(), registry: newRegistry(!cfg.NoDiscovery), queue: wire.NewQueue(nil),
		compileRequests: make(chan struct{}, 1), compiledTables: make(chan *routingTable),
		drainerDone: make(chan struct{}), ctx: ctx, cancel: cancel,
	}
	if !cfg.NoDiscovery {
		p.wg.Go(func() {
			defer closeDiscovery()
			newConnector(p, credentials).run(ctx)
		})
	}
	p.wg.Go(func() {
		p.supervise(ctx, "compiling subscriptions", func() { newRouter(p).run(ctx) })
	})
	p.wg.Go(func() {
		p.supervise(ctx, "draining events", func() { newDrainer(p, mask).run(ctx) })
		close(p.drainerDone)
		p.registry.changed.Notify()
	})
	return p, nil
}

// Publish offers a JSON object on the default stream. See [Stream.Publish].
func (p *Publisher) Publish(event []byte) Result {
	stream := p.defaultStream.Load()
	if stream == nil {
		stream = p.Stream(DefaultStream) // only now, or every process would be listed as having it
		p.defaultStream.Store(stream)
	}
	return stream.Publish(event)
}

// sendLimit returns the part of MaxMemory that is for sendingBytes. The other half is for the queue.
func (p *Publisher) sendLimit() int { return p.cfg.MaxMemory / 2 }

// requestCompile makes the router build a new routing table.
func (p *Publisher) requestCompile() {
	select {
	case p.compileRequests <- struct{}{}:
	default:
	}
}

// WaitReady returns once the publisher has asked every worker for its subscriptions, so that a short-lived program
// misses none that exist. If some cluster has no reachable worker, or ctx ends first, the error says why.
func (p *Publisher) WaitReady(ctx context.Context) error {
	var view discovery.View
	err := p.registry.waitUntil(ctx, func() bool {
		view = p.registry.view
		return view.IsSynced
	})
	if view.Err == nil && err != nil {
		return fmt.Errorf("publish: discovery or a worker has not answered yet (%w); run `mantid doctor`", err)
	}
	return view.Err
}

// Close sends the queued events, closes the connections to the workers and stops. If ctx ends first, the remaining
// events are dropped and Close returns the context's error. Events that are published afterwards are skipped.
func (p *Publisher) Close(ctx context.Context) error {
	p.flushStartupBuffer(ctx)
	p.registry.close()
	p.queue.Close()
	err := p.registry.waitUntil(ctx, func() bool {
		select {
		case <-p.drainerDone:
			return len(p.registry.sessions) == 0
		default:
			return false
		}
	})
	p.cancel()
	p.wg.Wait()
	return err
}
