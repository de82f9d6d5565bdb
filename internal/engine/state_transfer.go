package engine

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mantid-io/mantid/internal/wire"
)

// stateTransfer moves a task's key groups to their owners at each epoch, and merges those that peers send to it.
type stateTransfer struct {
	task *task
	// peers is nil if the operator's route is [Spread]. Such a task has no state, and only tracks transferredEpoch.
	peers *linkSet
	// wake requests a call of sendState.
	wake trigger
	// State is merged from one peer at a time, and yields to the waitingBatchCount batches of upstream records.
	mergeMu           sync.Locker
	waitingBatchCount atomic.Int32

	// The task's mutex guards the fields below.
	owners *ownerTable
	// transferredEpoch is the last epoch for which this worker has sent its state, and completedEpoch the last for
	// which its peers have also sent theirs.
	transferredEpoch, completedEpoch uint64
	ownsFirstGroup                   bool // at completedEpoch
	// startTime is when the transfer in progress began, and earliestRecordTime the least record time since then.
	startTime          time.Time
	earliestRecordTime int64
}

func (s *stateTransfer) init(t *task) {
	s.task, s.wake, s.mergeMu, s.earliestRecordTime = t, newTrigger(), t.run.runtime.NewMutex(), maxTime
	if t.spec.Route != Spread {
		s.peers = newLinkSet(t.run, t.index, true)
	}
}

func (s *stateTransfer) isKeyed() bool { return s.peers != nil }

// beginEpoch starts a transfer to the owners of next, or restarts the one in progress.
func (s *stateTransfer) beginEpoch(previous, next topology) {
	if !s.isKeyed() {
		return
	}
	if s.completedEpoch == previous.Epoch || !holdsData(previous.phase()) {
		s.startTime = s.task.run.runtime.Now()
	}
	s.owners = next.assignOwners(s.task.spec)
	s.wake.notify()
}

func (s *stateTransfer) observeRecord(recordTime int64, epoch uint64) {
	if s.isKeyed() && s.completedEpoch != epoch {
		s.earliestRecordTime = min(s.earliestRecordTime, recordTime)
	}
}

// advance takes the steps of the transfer that inputs allows. It reports whether the transfer of the task's epoch is
// complete, so that windows may close.
func (s *stateTransfer) advance(inputs alignment) (isComplete bool) {
	t, epoch := s.task, s.task.topology.Epoch
	if inputs.isAligned && !s.isKeyed() {
		s.transferredEpoch = epoch
	}
	if inputs.isAligned && s.transferredEpoch != epoch {
		s.wake.notify()
	}
	if !inputs.hasPeerState || s.transferredEpoch != epoch {
		return false
	}
	if s.isKeyed() && s.completedEpoch != epoch {
		t.run.meter.stateTransferNanos.Add(int64(t.run.runtime.Since(s.startTime)))
		s.completedEpoch, s.earliestRecordTime = epoch, maxTime
		owns := s.owners.newPredicate(t.topology.Number)
		s.ownsFirstGroup = owns(0)
		t.callOperator(func() { t.operator.SetOwnedGroups(owns) })
	}
	return true
}

// sendState sends the peers a control message and, once the inputs are aligned, the key groups that they own. It is the
// only writer to the peers' links, so state that follows a control message was routed by that message's epoch. It never
// blocks while it holds the task's mutex, since two peers may be sending to each other.
func (s *stateTransfer) sendState() {
	t := s.task
	var current topology
	var owners *ownerTable
	var message wire.ControlMessage
	var isStopped, isDue bool
	t.mu.withOperator(func() {
		current, owners = t.topology, s.owners
		isStopped = t.isFinished || t.losses.isReplayRequired() || !holdsData(current.phase())
		isDue = !isStopped && s.transferredEpoch != current.Epoch && t.aligner.evaluate(t.run.nowMillis()).isAligned
		if isDue {
			s.advanceToPeerWatermark()
		}
		message = wire.ControlMessage{
			Epoch: current.Epoch, Watermark: t.watermark,
			TransferredEpoch: s.transferredEpoch, LostUntil: t.losses.inputLostUntil,
		}
	})
	if isStopped {
		return
	}
	links, removed := s.peers.update(current.listPeers(holdsData))
	broadcastControl(links, message)
	if isDue {
		s.sendKeyGroups(owners, links)
	}
	s.collectLinkLosses(slices.Concat(links, removed))
	if !isDue {
		return
	}
	t.mu.withLock(func() { message.TransferredEpoch, message.LostUntil = current.Epoch, t.losses.inputLostUntil })
	broadcastControl(links, message)
	t.mu.withLock(func() { s.transferredEpoch = current.Epoch })
	t.wake.notify()
}

// broadcastControl sends message on each link, after the state that is batched there.
func broadcastControl(links []*link, message wire.ControlMessage) {
	for _, l := range links {
		l.flush(nil)
		l.sendControl(message)
	}
}

// sendKeyGroups extracts each key group whose owner has one of links, and writes it to that link.
func (s *stateTransfer) sendKeyGroups(owners *ownerTable, links []*link) {
	t := s.task
	var chunks [][]byte
	appendChunk := func(chunk []byte) { chunks = append(chunks, slices.Clone(chunk)) }
	for group, ownerNumber := range owners {
		destination := findLink(links, ownerNumber)
		if destination == nil { // this worker is the owner, or there is none
			continue
		}
		chunks = chunks[:0]
		t.mu.withOperator(func() {
			t.callOperator(func() { t.operator.ExtractState(group, appendChunk) })
		})
		for _, chunk := range chunks {
			if len(chunk) > wire.MaxRecordBytes {
				s.recordFailure(fmt.Sprintf("a key's state is over the limit of %d bytes", wire.MaxRecordBytes))
				continue
			}
			destination.batch.Add(&Record{Group: group, Data: chunk})
			if destination.isBatchFull() {
				destination.flush(nil)
			}
		}
	}
}

// advanceToPeerWatermark closes the windows that any peer has closed. All their records have arrived, and their state
// must not reach a worker whose watermark has passed them.
func (s *stateTransfer) advanceToPeerWatermark() {
	t := s.task
	peerWatermark := t.aligner.peerWatermark
	// A late record that came to this worker, in place of the previous owner, would repeat a row.
	if s.earliestRecordTime < peerWatermark && t.watermark < peerWatermark && t.aligner.partitionCount > 0 {
		t.markIncomplete(peerWatermark - 1)
	}
	// A worker that is joining had no part in those windows, and the peers have flagged any that are partial.
	if t.watermark == NoTime {
		t.losses.firstInputTime = max(t.losses.firstInputTime, peerWatermark)
	}
	t.operator.SkipWindowsBefore(t.aligner.emittedBefore)
	t.advanceWatermark(peerWatermark)
	t.flush()
}

func (s *stateTransfer) collectLinkLosses(links []*link) {
	for _, l := range links {
		if l.takeLostCount() > 0 {
			s.recordFailure(fmt.Sprint("state transfer to worker ", l.receiver.Number))
		}
	}
}

// recordFailure takes the task's mutex.
func (s *stateTransfer) recordFailure(detail string) {
	s.task.mu.withLock(func() { s.task.recordLinkFailure(detail, 0) })
}

// mergeChunk merges one chunk of a peer's state. The caller holds mergeMu and the task's mutex.
func (s *stateTransfer) mergeChunk(chunk *Record) {
	t := s.task
	if s.waitingBatchCount.Load() > 0 {
		t.mu.Unlock()
		runtime.Gosched() // or this goroutine would reacquire the mutex at once
		t.mu.lockForOperator()
	}
	defer t.recoverPanic()
	if err := t.operator.MergeState(chunk.Group, chunk.Data); err != nil {
		t.recordLinkFailure(fmt.Sprintf("merge the transferred state of key group %d: %v", chunk.Group, err), 0)
	}
}
