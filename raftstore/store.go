// Package raftstore replicates the masters' [State] with hashicorp/raft.
//
// [State.Apply] is the state machine: it does no I/O and reads no clock. A [Store] replicates commands to it. A read is
// linearizable only if [Store.Confirm] succeeded after the read was requested.
package raftstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/connlimit"
)

const (
	// heartbeatTimeout bounds a failover: a dead leader is detected within three timeouts and an election takes at most
	// two more, which leaves time for a second election within 3 seconds.
	heartbeatTimeout = 350 * time.Millisecond
	// singleNodeTimeout lets a master that can have no peer elect itself at once.
	singleNodeTimeout    = 20 * time.Millisecond
	rpcTimeout           = 5 * time.Second
	enqueueTimeout       = 2 * time.Second
	maxPooledConnections = 3
	maxRaftConnections   = 256
)

// ErrNotLeader means that this master is not the leader, or lost leadership during the call. A command that failed with
// it may still be applied by the next leader.
var ErrNotLeader = errors.New("this master is not the leader")

// Config is what a [Store] needs to start.
type Config struct {
	NodeID   string
	HTTPAddr string // where other masters reach this one's API
	// RaftAddr is the HOST:PORT to listen on. If it is empty, this master can never have peers.
	RaftAddr string
	// SnapshotEntries is the number of log entries between snapshots, and the number retained after one. 0 means
	// [DefaultSnapshotEntries].
	SnapshotEntries uint64
	// Dir holds the log and snapshots. Empty keeps them in memory.
	Dir  string
	Auth auth.Config
	Log  *slog.Logger
}

// Store is one master's replica of the state. It is safe for concurrent use.
type Store struct {
	self    api.Peer
	dir     string
	raft    *raft.Raft
	fsm     *fsm
	storage *storage
	acks    ackTracker

	caughtUpTerm atomic.Uint64 // a term in which this leader has applied all earlier entries
	// Each write takes the next sequence number. committedSequence is that of a write that has committed, usually the
	// latest.
	lastWriteSequence, committedSequence atomic.Uint64
	stop                                 chan struct{}
	wg                                   sync.WaitGroup
}

// Open starts a replica. A new replica is idle until [Store.Bootstrap] is called, or until a leader adds it.
func Open(cfg Config) (*Store, error) {
	log := newRaftLogger(cfg.Log)
	disk, err := openOrRecoverStorage(cfg.Dir, cfg.NodeID, log)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", cfg.Dir, err)
	}
	s := &Store{
		self:    api.Peer{NodeID: cfg.NodeID, RaftID: disk.raftID, HTTPAddr: cfg.HTTPAddr},
		dir:     cfg.Dir,
		fsm:     newFSM(),
		storage: disk,
		stop:    make(chan struct{}),
	}
	timeout := singleNodeTimeout
	var transport interface {
		raft.Transport
		raft.WithClose
	}
	if cfg.RaftAddr == "" {
		_, transport = raft.NewInmemTransport(encodeAddress(s.self))
	} else {
		// a separate limit, so that API clients cannot displace a peer
		cfg.Auth.WrapListener = connlimit.New(maxRaftConnections).Wrap
		l, err := cfg.Auth.ListenForMasters(cfg.RaftAddr)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("raft address: %w", err), disk.close())
		}
		s.self.RaftAddr, timeout = l.Addr().String(), heartbeatTimeout
		transport = ackTrackingTransport{newTransport(streamLayer{l, cfg.Auth, s.self}, log), &s.acks}
	}
	conf := raft.DefaultConfig()
	conf.LocalID, conf.Logger, conf.BatchApplyCh = raft.ServerID(disk.raftID), log, true
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = timeout, timeout, timeout
	setSnapshotThreshold(conf, cfg.SnapshotEntries)
	if s.raft, err = raft.NewRaft(conf, s.fsm, disk.logs, disk.stable, disk.snapshots, transport); err != nil {
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", cfg.Dir, err), transport.Close(), disk.close())
	}
	saveMembers(cfg.Dir, s.raft.GetConfiguration().Configuration())
	// One queued observation is enough, since waiters read the leader afresh.
	observations := make(chan raft.Observation, 1)
	s.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	s.wg.Go(func() {
		for {
			select {
			case <-observations:
				s.fsm.termChanged.Notify()
			case <-s.stop:
				return
			}
		}
	})
	return s, nil
}

// Close stops the replica. A leader first transfers leadership, so that the others need not wait for an election
// timeout.
func (s *Store) Close() error {
	if s.IsLeader() && len(s.Peers()) > 1 {
		_ = s.raft.LeadershipTransfer().Error() // on a failure, the others hold an election
	}
	err := s.raft.Shutdown().Error()
	close(s.stop)
	s.wg.Wait()
	return errors.Join(err, s.storage.close())
}

// Apply replicates cmd, and returns the result of [State.Apply] once a majority has stored it. It may return
// [ErrFormatNotEnabled].
func (s *Store) Apply(ctx context.Context, cmd Command) (jobID string, err error) {
	version := max(s.Format(), cmd.RaiseFormat)
	if version < LatestFormat && findRequiredFormat(reflect.ValueOf(cmd)) > version {
		return "", ErrFormatNotEnabled
	}
	var entry bytes.Buffer
	if err := encode(&entry, version, &cmd); err != nil {
		return "", err
	}
	sequence := s.lastWriteSequence.Add(1)
	future := s.raft.Apply(entry.Bytes(), enqueueTimeout)
	if err := awaitFuture(ctx, future); err != nil {
		return "", err
	}
	if sequence > s.committedSequence.Load() {
		s.committedSequence.Store(sequence) // a race that lowers it only costs a confirmation
	}
	result := future.Response().(applyResult)
	return result.jobID, result.err
}

// Confirm returns nil only if this master still leads and its state holds
// every write that any master has acknowledged.
func (s *Store) Confirm(ctx context.Context) error {
	term := s.raft.CurrentTerm()
	if s.caughtUpTerm.Load() == term && s.IsLeader() {
		if err := s.verifyLeadership(ctx); err != nil || s.raft.CurrentTerm() == term {
			return err
		}
		return ErrNotLeader
	}
	if err := awaitFuture(ctx, s.raft.Barrier(enqueueTimeout)); err != nil {
		return err
	}
	select {
	case <-s.fsm.failed:
		return s.fsm.err
	default:
		s.caughtUpTerm.Store(term)
		return nil
	}
}

// verifyLeadership returns nil once a majority has acknowledged a request that this leader sent after the call.
func (s *Store) verifyLeadership(ctx context.Context) error {
	sequence := s.acks.nextSequence()
	for {
		// This sends heartbeats at once, and waits for a majority of responses.
		if err := awaitFuture(ctx, s.raft.VerifyLeader()); err != nil {
			return err
		}
		servers := s.raft.GetConfiguration().Configuration().Servers
		if s.acks.hasQuorumAfter(sequence, raft.ServerID(s.self.RaftID), servers) {
			return nil
		}
	}
}

// Confirmed runs work, and returns nil only if the state that work read held every write acknowledged before the call.
// Unlike [Store.Confirm] it may run work first, since a write that commits meanwhile proves leadership and saves a
// round trip. So work must call Confirm itself before it changes anything outside the log. timeout bounds each
// confirmation.
func (s *Store) Confirmed(ctx context.Context, timeout time.Duration, work func()) error {
	confirm := func() error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return s.Confirm(ctx)
	}
	term, sequence := s.raft.CurrentTerm(), s.lastWriteSequence.Load()
	if s.caughtUpTerm.Load() != term || !s.IsLeader() {
		err := confirm()
		if err == nil {
			work()
		}
		return err
	}
	work()
	if s.committedSequence.Load() <= sequence {
		if err := confirm(); err != nil {
			return err
		}
	}
	if s.raft.CurrentTerm() != term {
		return ErrNotLeader
	}
	return nil
}

// awaitFuture waits for future or ctx. Its goroutine cannot leak, since Raft resolves every future by the time it loses
// leadership or shuts down.
func awaitFuture(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		switch {
		case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipLost),
			errors.Is(err, raft.ErrLeadershipTransferInProgress), errors.Is(err, raft.ErrRaftShutdown):
			return fmt.Errorf("%w: %w", ErrNotLeader, err)
		}
		return err
	}
}

// View calls read with this replica's state, which may be behind the leader's.
// read must be quick and must change nothing.
func (s *Store) View(read func(*State)) {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	read(s.fsm.state)
}

// Replayed reports whether this replica has applied commands from a leader
// since it started. Until then its state may be empty or very old.
func (s *Store) Replayed() bool {
	s.fsm.mu.RLock()
	defer s.fsm.mu.RUnlock()
	return s.fsm.replayed
}

// Changed returns a channel that is closed at the next change of the state. Call it before reading the state, so that
// no change is missed.
func (s *Store) Changed() <-chan struct{} { return s.fsm.changed.Next() }

// Failure waits until the replica reaches an entry that it cannot read, and returns the reason; the process should then
// exit. It returns nil if ctx ends.
func (s *Store) Failure(ctx context.Context) error {
	select {
	case <-s.fsm.failed:
		return s.fsm.err
	case err := <-s.storage.corruption:
		return err
	case <-ctx.Done():
		return nil
	}
}
