package raftstore

import (
	"hash/maphash"
	"sync"

	"github.com/mantid-io/mantid/internal/broadcast"
)

// Subject is a part of the state that can be watched by itself, so that a
// change costs the same however much else there is.
type Subject struct {
	Kind SubjectKind
	Name string
}

// SubjectKind is the kind of a [Subject].
type SubjectKind uint8

// The kinds of subject. Only clusters and jobs have a name. A cluster changes whenever one of its jobs does.
const (
	ClusterSubject SubjectKind = iota
	JobSubject
	StreamMapSubject
	// ArtifactsSubject changes when the state may refer to a new artifact.
	ArtifactsSubject
	TokensSubject
)

// maxChangedSubjects bounds the set that [Store.TakeChanges] returns.
const maxChangedSubjects = 50_000

// watchers wakes the goroutines that wait for a subject. Subjects share a fixed number of signals, so a wakeup may be
// spurious.
type watchers struct {
	signals [1 << 14]broadcast.Signal

	mu sync.Mutex
	// changed is nil if any subject may have changed.
	changed map[Subject]bool
}

var watchSeed = maphash.MakeSeed()

func (w *watchers) getSignal(s Subject) *broadcast.Signal {
	return &w.signals[maphash.Comparable(watchSeed, s)%uint64(len(w.signals))]
}

func (w *watchers) notify(subjects []Subject) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.changed) >= maxChangedSubjects {
		w.changed = nil
	}
	for _, s := range subjects {
		w.getSignal(s).Notify()
		if w.changed != nil {
			w.changed[s] = true
		}
	}
}

func (w *watchers) notifyAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changed = nil
	for i := range w.signals {
		w.signals[i].Notify()
	}
}

// Watch is [Store.Changed] for one subject.
func (s *Store) Watch(about Subject) <-chan struct{} { return s.fsm.watchers.getSignal(about).Next() }

// TakeChanges returns the subjects that have changed since it was last called,
// or nil if any may have. It serves one caller: the leader's reconciler.
func (s *Store) TakeChanges() map[Subject]bool {
	w := &s.fsm.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.changed
	w.changed = map[Subject]bool{}
	return changed
}

func (s *State) markChanged(kind SubjectKind, name string) {
	s.changedSubjects = append(s.changedSubjects, Subject{kind, name})
}

func (s *State) putCluster(c *Cluster) {
	s.Clusters[c.Name] = c
	s.markChanged(ClusterSubject, c.Name)
}

func (s *State) putJob(j *Job) {
	s.Jobs[j.ID] = j
	s.markChanged(JobSubject, j.ID)
}
