// Package replica is how a master's components read and write its replica of the Raft state.
package replica

import (
	"context"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/raftstore"
)

// WriteTimeout bounds a commit to the Raft log, and a confirmation of leadership on behalf of a request.
const WriteTimeout = 5 * time.Second

// Read returns the result of read on the replica's state, which may be behind the leader's.
func Read[T any](store *raftstore.Store, read func(*raftstore.State) (T, error)) (value T, err error) {
	store.View(func(s *raftstore.State) { value, err = read(s) })
	return value, err
}

// GetCluster returns the replica's record of a cluster.
func GetCluster(store *raftstore.Store, name string) (*raftstore.Cluster, error) {
	return Read(store, func(s *raftstore.State) (*raftstore.Cluster, error) { return s.Cluster(name) })
}

// GetJob returns the replica's record of a job, live or ended.
func GetJob(store *raftstore.Store, jobID string) (*raftstore.Job, error) {
	return Read(store, func(s *raftstore.State) (*raftstore.Job, error) { return s.Job(jobID) })
}

// GetLiveJob is [GetJob] for a job that must not have ended.
func GetLiveJob(store *raftstore.Store, jobID string) (*raftstore.Job, error) {
	return Read(store, func(s *raftstore.State) (*raftstore.Job, error) { return s.LiveJob(jobID) })
}

// CloneState returns a copy of the replica's state, for reads that are too slow to hold its lock.
func CloneState(store *raftstore.Store) (state *raftstore.State) {
	store.View(func(s *raftstore.State) { state = s.Clone() })
	return state
}

// Follow calls read with the replica's state and then, with the state's lock released, afterRead, unless that is nil.
// It repeats this at each change of subject, and every second, until ctx ends or either function returns false.
func Follow(
	ctx context.Context, store *raftstore.Store, subject raftstore.Subject,
	read func(*raftstore.State) bool, afterRead func() bool,
) {
	for ctx.Err() == nil {
		changed := store.Watch(subject)
		shouldContinue := false
		store.View(func(s *raftstore.State) { shouldContinue = read(s) })
		if afterRead != nil && !afterRead() || !shouldContinue {
			return
		}
		loop.Sleep(ctx, loop.RetryInterval, changed)
	}
}

// WatchKind returns a [loop.Spec.Watch] for one part of the state.
func WatchKind(store *raftstore.Store, kind raftstore.SubjectKind) func() <-chan struct{} {
	return func() <-chan struct{} { return store.Watch(raftstore.Subject{Kind: kind}) }
}

// JobSubject returns the subject whose watchers are notified when a job changes.
func JobSubject(jobID string) raftstore.Subject {
	return raftstore.Subject{Kind: raftstore.JobSubject, Name: jobID}
}

// ClusterSubject returns the subject whose watchers are notified when a cluster changes.
func ClusterSubject(name string) raftstore.Subject {
	return raftstore.Subject{Kind: raftstore.ClusterSubject, Name: name}
}

// ConfirmLeadership is [raftstore.Store.Confirm] with a timeout.
func ConfirmLeadership(ctx context.Context, store *raftstore.Store, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return store.Confirm(ctx)
}

// CanServeStale reports whether there is no leader to ask, and this replica has replayed its log.
func CanServeStale(store *raftstore.Store) bool {
	_, hasLeader := store.Leader()
	return !hasLeader && store.Replayed()
}

// IsRejection reports whether err is a definite refusal of a request, as opposed to a failure to process it.
func IsRejection(err error) bool {
	return raftstore.IsRejection(err) || IsMixedVersions(err) || api.StatusOf(err) != 0
}
