package raftstore

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/internal/broadcast"
)

// fsm adapts a [State] to [raft.FSM].
type fsm struct {
	changed     broadcast.Signal
	watchers    watchers
	termChanged broadcast.Signal // see Store.LeaderChanged
	failed      chan struct{}    // closed once err is set

	mu       sync.RWMutex
	state    *State
	replayed bool  // a leader has confirmed entries since the start
	err      error // an entry could not be read; nothing after it is applied
}

func newFSM() *fsm { return &fsm{state: NewState(), failed: make(chan struct{})} }

type applyResult struct {
	jobID string
	err   error
}

func (f *fsm) Apply(entry *raft.Log) any {
	defer f.changed.Notify()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil {
		return applyResult{err: f.err}
	}
	var cmd Command
	err := decode(entry.Data, &cmd)
	if err == nil {
		var result applyResult
		if result, err = f.apply(entry.Index, cmd); err == nil {
			f.replayed = true
			return result
		}
	}
	// Skipping the entry would let this master's state drift from the others'.
	f.err = fmt.Errorf("raft log entry %d cannot be read: %w", entry.Index, err)
	close(f.failed)
	return applyResult{err: f.err}
}

// apply returns an error only for a command that it does not understand.
func (f *fsm) apply(index uint64, cmd Command) (applyResult, error) {
	if cmd.Restore == nil {
		jobID, err := f.state.Apply(f.state.Generation+index, cmd)
		if errors.Is(err, errUnknownCommand) {
			return applyResult{}, err
		}
		f.watchers.notify(f.state.changedSubjects)
		return applyResult{jobID, err}, nil
	}
	next, err := f.state.applyRestore(index, cmd)
	if err != nil && !IsRejection(err) {
		return applyResult{}, err
	}
	if next != f.state {
		f.state = next
		f.watchers.notifyAll()
		f.termChanged.Notify()
	}
	return applyResult{err: err}, nil
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return snapshot{f.state.Clone()}, f.err
}

func (f *fsm) Restore(r io.ReadCloser) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	state, err := DecodeState(data)
	if err != nil {
		return fmt.Errorf("the snapshot cannot be read: %w", err)
	}
	defer f.changed.Notify()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state = state
	f.watchers.notifyAll()
	return nil
}

type snapshot struct{ state *State }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.state.encodeTo(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
