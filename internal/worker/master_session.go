package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/broadcast"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// masterSession holds what this process and the masters have told each other. [worker.followMasters] does the I/O. The
// exported methods implement those of [Host].
type masterSession struct {
	isConnected atomic.Bool

	mu      sync.Mutex
	changed broadcast.Signal
	client  *api.Client // nil until masters have been found
	// cancelWatch interrupts the blocking query for the assignment, so that a changed registration is sent.
	cancelWatch  context.CancelFunc
	registration workerapi.Registration
	// version counts the updates of registration. attemptedVersion is the latest that a finished request has carried.
	version, attemptedVersion int
	// recordedPhase is the latest phase that the masters have recorded.
	recordedPhase api.Phase
	assignment    workerapi.Assignment
	hasJobEnded   bool
	isDraining    bool
}

// update calls edit under mu, and wakes the callers of waitUntil.
func (s *masterSession) update(edit func()) {
	defer s.changed.Notify()
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

// waitUntil returns nil once condition, which is called under mu, is true.
func (s *masterSession) waitUntil(ctx context.Context, condition func() bool) error {
	return s.changed.Wait(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return condition()
	})
}

// isEnding reports whether the worker or its job is ending, when a lost connection is expected.
func (s *masterSession) isEnding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasJobEnded || s.isDraining
}

func (s *masterSession) getRegistration() workerapi.Registration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.registration
}

func (s *masterSession) getVersion() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// updateRegistration edits the registration, has it sent, and returns its new version.
func (s *masterSession) updateRegistration(edit func(*workerapi.Registration)) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.registration)
	if s.cancelWatch != nil {
		s.cancelWatch()
	}
	s.version++
	return s.version
}

// getClient returns nil until masters have been found.
func (s *masterSession) getClient() *api.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

func (s *masterSession) waitForClient(ctx context.Context) (client *api.Client, err error) {
	err = s.waitUntil(ctx, func() bool {
		client = s.client
		return client != nil
	})
	return client, err
}

func (s *masterSession) AdvancePhase(ctx context.Context, phase api.Phase) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.updateRegistration(func(r *workerapi.Registration) { r.Phase = max(r.Phase, phase) })
	hasJobEnded := false
	err := s.waitUntil(ctx, func() bool {
		hasJobEnded = s.hasJobEnded
		return s.recordedPhase >= phase || hasJobEnded
	})
	if err == nil && hasJobEnded {
		return errors.New("the job has ended")
	}
	return err
}

func (s *masterSession) RefreshAssignment(ctx context.Context) {
	version := s.updateRegistration(func(*workerapi.Registration) {})
	_ = s.waitUntil(ctx, func() bool { return s.attemptedVersion >= version }) // the old assignment then applies
}

func (s *masterSession) Phase() api.Phase { return s.getRegistration().Phase }

func (s *masterSession) Workers(ctx context.Context, cluster string, after uint64) ([]api.Endpoint, uint64, error) {
	client, err := s.waitForClient(ctx)
	if err != nil {
		return nil, 0, err
	}
	return client.Workers(ctx, cluster, after)
}

func (s *masterSession) StreamMap(ctx context.Context, after uint64) (api.StreamMap, uint64, error) {
	client, err := s.waitForClient(ctx)
	if err != nil {
		return api.StreamMap{}, 0, err
	}
	return client.StreamMap(ctx, after)
}
