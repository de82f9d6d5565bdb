package engine

import (
	"sync"
	"sync/atomic"

	"github.com/mantid-io/mantid/internal/broadcast"
)

// taskMutex guards a task. A goroutine with a batch of records takes it with Lock, and yields between two records to
// those that take it with priority. The operator can be suspended inside Emit, with the mutex released.
type taskMutex struct {
	sync.Locker
	runtime             Runtime
	priorityWaiterCount atomic.Int32

	isSuspended bool // guarded by Locker
	resumed     broadcast.Signal
}

// lockWithPriority takes the mutex without waiting for the end of the current batch.
func (m *taskMutex) lockWithPriority() {
	m.priorityWaiterCount.Add(1)
	m.Lock()
	m.priorityWaiterCount.Add(-1)
}

// lockForOperator takes the mutex at a time when the operator is not suspended.
func (m *taskMutex) lockForOperator() {
	m.Lock()
	m.waitForOperator()
}

// withLock calls f under lockWithPriority. Since the operator may be suspended, f must not emit, and may call only the
// operator's MarkIncomplete, IsWindowDue and KeyCount.
func (m *taskMutex) withLock(f func()) {
	m.lockWithPriority()
	defer m.Unlock()
	f()
}

// withOperator is withLock for a function that may call any method of the operator.
func (m *taskMutex) withOperator(f func()) {
	m.withLock(func() {
		m.waitForOperator()
		f()
	})
}

// wrapCondition returns a function that evaluates condition under withLock.
func (m *taskMutex) wrapCondition(condition func() bool) func() bool {
	return func() (isMet bool) {
		m.withLock(func() { isMet = condition() })
		return isMet
	}
}

// suspendOperator calls wait with the mutex released. The caller is inside Emit.
func (m *taskMutex) suspendOperator(wait func()) {
	m.isSuspended = true
	m.Unlock()
	wait()
	m.Lock()
	m.isSuspended = false
	m.resumed.Notify()
}

// waitForOperator returns once the operator is not suspended. The caller holds the mutex, which is released meanwhile.
func (m *taskMutex) waitForOperator() {
	for m.isSuspended {
		resumed := m.resumed.Next()
		m.Unlock()
		waitForClose(m.runtime, resumed)
		m.Lock()
	}
}
