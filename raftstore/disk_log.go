package raftstore

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// termKey is where Raft keeps its current term.
const termKey = "CurrentTerm"

// diskFault is a failed write to the log. It makes a leader step down, so it wraps [ErrNotLeader], and the command can
// be retried at the next leader.
type diskFault struct {
	dir   string
	cause error
}

func (f *diskFault) Error() string {
	return fmt.Sprintf("cannot write the Raft log in %s (%v); free space on that disk, and this master goes on by itself",
		f.dir, f.cause)
}

func (f *diskFault) Unwrap() []error { return []error{f.cause, ErrNotLeader} }

// DiskFault returns why this master cannot append to its log, or nil if its last attempt succeeded.
func (s *Store) DiskFault() error {
	if fault := s.storage.fault.Load(); fault != nil {
		return fault
	}
	return nil
}

// faultTolerantLog lets a master survive a full disk.
//
// Raft panics if it cannot store a new term. So such a term is held in memory, and no vote or entry is stored until the
// term is. Raft grants and acknowledges nothing that it has not stored, so a master that restarts without the term is
// equivalent to one that never received it.
type faultTolerantLog struct {
	raft.LogStore
	raft.StableStore
	dir   string
	fault *atomic.Pointer[diskFault]

	mu sync.Mutex
	// pendingTerm is 0 unless a term has yet to be stored.
	pendingTerm uint64
}

// write stores any pending term, and calls do only if that succeeds.
func (l *faultTolerantLog) write(do func() error) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pendingTerm != 0 {
		err = l.StableStore.SetUint64([]byte(termKey), l.pendingTerm)
	}
	if err == nil {
		l.pendingTerm, err = 0, do()
	}
	if err == nil {
		return nil
	}
	fault := &diskFault{l.dir, err}
	l.fault.Store(fault)
	return fault
}

func (l *faultTolerantLog) SetUint64(key []byte, value uint64) error {
	if string(key) != termKey {
		return l.write(func() error { return l.StableStore.SetUint64(key, value) })
	}
	l.mu.Lock()
	l.pendingTerm = value
	l.mu.Unlock()
	_ = l.write(func() error { return nil }) // on a failure, the next write returns the error
	return nil
}

func (l *faultTolerantLog) Set(key, value []byte) error {
	return l.write(func() error { return l.StableStore.Set(key, value) })
}

func (l *faultTolerantLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *faultTolerantLog) StoreLogs(entries []*raft.Log) error {
	err := l.write(func() error { return l.LogStore.StoreLogs(entries) })
	if err == nil {
		l.fault.Store(nil)
	}
	return err
}

func (l *faultTolerantLog) DeleteRange(from, to uint64) error {
	return l.write(func() error { return l.LogStore.DeleteRange(from, to) })
}
