package builtin

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/broker"
	"github.com/mantid-io/mantid/internal/broker/javapub"
	"github.com/mantid-io/mantid/internal/worker"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/mql"
)

// delistTimeout is how long the masters get to drop a worker from Java publishers' lists.
const delistTimeout = time.Second

// publishSource is the service of builtin:publish-source. It does not coordinate with its peers: publishers send each
// event to a worker that advertises its subscription.
type publishSource struct {
	*broker.Broker
	host        worker.Host
	assignment  workerapi.Assignment
	stopJoining context.CancelFunc
	joined      chan struct{}

	// javaCtx is canceled when the port for Java publishers is to close, and javaMu is held until it has closed.
	javaCtx   context.Context
	closeJava context.CancelFunc
	javaMu    sync.Mutex
}

func startPublishSource(a workerapi.Assignment, host worker.Host, log *slog.Logger) (worker.Service, error) {
	mask, _, err := parseSourceMask(a.Parameters)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &publishSource{
		Broker: broker.New(broker.Config{Cluster: a.Cluster, JobID: a.JobID, Log: log, Mask: mask, Audit: host.Audit}),
		host:   host, assignment: a, stopJoining: cancel, joined: make(chan struct{}),
	}
	s.javaCtx, s.closeJava = context.WithCancel(context.Background())
	go func() {
		defer close(s.joined)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { s.Polling().WatchDepartures(ctx, host) })
		// Once this worker has started, an older version may be retired, so that version's consumers must have connected.
		if host.AdvancePhase(ctx, api.PhaseListed) == nil {
			s.WaitForConsumers(ctx, host, host.Credentials())
			_ = host.AdvancePhase(ctx, api.PhaseStarted) // it fails only because the worker or the job is ending
		}
	}()
	return s, nil
}

// parseSourceMask parses the parameter mask, which adds to the rules for Java publishers' events.
func parseSourceMask(parameters []api.Pair) (_ *mql.Mask, notes []string, err error) {
	if slices.ContainsFunc(parameters, func(p api.Pair) bool { return p.Name != "mask" }) {
		notes = []string{"parameters other than mask have no effect on " + api.PublishSourceArtifact}
	}
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' || r == '\n' }
	mask, err := mql.NewMask(strings.FieldsFunc(api.Value(parameters, "mask"), isSeparator), true)
	if err != nil {
		return nil, nil, fmt.Errorf("parameter mask: %w", err)
	}
	return mask, notes, nil
}

func (*publishSource) Assign(workerapi.Assignment) {}
func (*publishSource) HandleReplacement() bool     { return false }

// ServeCustom implements [worker.CustomServer].
func (s *publishSource) ServeCustom(ctx context.Context, l net.Listener, credentials auth.Config) error {
	s.javaMu.Lock()
	defer s.javaMu.Unlock()
	defer context.AfterFunc(ctx, s.closeJava)()
	return javapub.New(s.Broker, credentials, javapub.DefaultLimits()).Serve(s.javaCtx, l)
}

func (s *publishSource) Drain(ctx context.Context) error {
	s.stopJoining()
	<-s.joined
	var wg sync.WaitGroup
	wg.Go(func() { s.WaitForSuccessor(ctx, s.host, s.host.Credentials(), s.getAddr()) })
	if s.Polling().InUse() && s.delist(ctx) {
		s.Polling().Linger(ctx)
	}
	wg.Wait()
	s.closeJava()
	s.javaMu.Lock()
	defer s.javaMu.Unlock()
	return s.Broker.Drain(ctx)
}

// delist removes the worker from Java publishers' lists, and reports whether another worker remains in them.
func (s *publishSource) delist(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, delistTimeout)
	defer cancel()
	_ = s.host.AdvancePhase(ctx, api.PhaseLeaving) // a job that has ended is already delisted
	workers, _, err := s.host.Workers(ctx, s.assignment.Cluster, 0)
	return err == nil && slices.ContainsFunc(workers, func(e api.Endpoint) bool { return e.Addr != s.getAddr() })
}

// getAddr returns this worker's address in discovery.
func (s *publishSource) getAddr() string {
	for _, member := range s.assignment.Members {
		if member.Number == s.assignment.Number {
			return member.Addr
		}
	}
	return ""
}
