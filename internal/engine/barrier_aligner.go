package engine

import (
	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/wire"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// connectTimeoutMillis is how long alignment waits for a member that has not connected.
const connectTimeoutMillis = 10_000

// inputID identifies a connection into a task: from the previous operator, or from the same operator in a peer.
type inputID struct {
	workerNumber int
	isPeer       bool
}

type inputState uint8

const (
	inputPending inputState = iota // expected, and not yet connected
	inputOpen
	inputClosed // by a close frame
	inputFailed
)

type input struct {
	state        inputState
	pendingSince int64
	lastMessage  wire.ControlMessage
	// isMember is set if the sender is a member at the aligner's epoch. phase is then its phase at that epoch.
	isMember bool
	phase    api.Phase
}

// barrierAligner decides from a task's inputs when its state may be transferred, and how far its watermark may advance.
// A barrier is a sender's first control message of an epoch. The aligner reads no clock and does no I/O.
type barrierAligner struct {
	epoch  uint64
	inputs map[inputID]*input

	// A partitioned source reports the watermark of each partition, whichever worker reads it.
	partitions     map[int32]wire.Partition
	partitionCount int
	// emittedBefore is the greatest [wire.ControlMessage.EmittedBefore] from upstream.
	emittedBefore int64
	// peerWatermark is the greatest watermark that any peer has advanced to.
	peerWatermark int64
}

func newBarrierAligner() *barrierAligner {
	return &barrierAligner{
		inputs: map[inputID]*input{}, partitions: map[int32]wire.Partition{},
		emittedBefore: NoTime, peerWatermark: NoTime,
	}
}

// beginEpoch moves to epoch, which needs a barrier from each of upstream and peers. It returns the open inputs of
// workers that are no longer members, in no fixed order.
func (a *barrierAligner) beginEpoch(epoch uint64, upstream, peers []workerapi.Member, now int64) (evicted []inputID) {
	a.epoch = epoch
	for _, in := range a.inputs {
		in.isMember = false
	}
	a.addMembers(upstream, false, now)
	a.addMembers(peers, true, now)
	for id, in := range a.inputs {
		if in.isMember || in.lastMessage.Epoch > epoch {
			continue
		}
		delete(a.inputs, id)
		if in.state == inputOpen {
			evicted = append(evicted, id)
		}
	}
	return evicted
}

func (a *barrierAligner) addMembers(members []workerapi.Member, isPeer bool, now int64) {
	for _, member := range members {
		id := inputID{member.Number, isPeer}
		if a.inputs[id] == nil {
			a.inputs[id] = &input{pendingSince: now}
		}
		a.inputs[id].isMember, a.inputs[id].phase = true, member.Phase
	}
}

// openInput replaces any earlier input of id. The new one blocks alignment until its first control message.
func (a *barrierAligner) openInput(id inputID, senderEpoch uint64) *input {
	in := &input{state: inputOpen, lastMessage: wire.ControlMessage{Epoch: senderEpoch, Watermark: NoTime}}
	if old := a.inputs[id]; old != nil {
		in.isMember, in.phase = old.isMember, old.phase
	}
	a.inputs[id] = in
	return in
}

// observe records a control message from in, which is the input of id.
func (a *barrierAligner) observe(id inputID, in *input, message wire.ControlMessage) {
	in.lastMessage = message
	if id.isPeer {
		a.peerWatermark = max(a.peerWatermark, message.Watermark)
		return
	}
	a.partitionCount = max(a.partitionCount, message.PartitionCount)
	a.emittedBefore = max(a.emittedBefore, message.EmittedBefore)
	for _, partition := range message.Partitions {
		if old, isKnown := a.partitions[partition.ID]; isKnown {
			partition.Watermark = max(partition.Watermark, old.Watermark)
		}
		a.partitions[partition.ID] = partition
	}
}

// alignment is the state of a task's inputs at one instant.
type alignment struct {
	// isAligned is set if every sender routes by the aligner's epoch, so that no further record will arrive for the key
	// groups of other workers.
	isAligned bool
	// hasPeerState is set if, in addition, every peer has transferred the state of this worker's key groups.
	hasPeerState bool
	// watermark is how far the task may advance, if hasPeerState is set.
	watermark int64
	// hasGap is set if a sender that had work is unreachable, and is being ignored.
	hasGap bool
	// hasNoUpstream is set if the previous operator has no worker.
	hasNoUpstream bool
}

func (a *barrierAligner) evaluate(now int64) alignment {
	result := alignment{isAligned: true, hasPeerState: true, hasNoUpstream: true, watermark: maxTime}
	hasWatermark := false
	for id, in := range a.inputs {
		result.hasNoUpstream = result.hasNoUpstream && id.isPeer
		message := &in.lastMessage
		switch {
		case in.state == inputPending && now-in.pendingSince < connectTimeoutMillis:
			result.isAligned = false
		case in.state == inputOpen || message.Epoch > a.epoch:
			result.isAligned = result.isAligned && message.Epoch == a.epoch && message.Seq > 0
			if id.isPeer {
				result.hasPeerState = result.hasPeerState && message.TransferredEpoch == a.epoch
			} else {
				result.watermark, hasWatermark = min(result.watermark, message.Watermark), true
			}
		case in.state == inputClosed:
			result.hasGap = result.hasGap || in.phase.Working()
		default:
			result.hasGap = result.hasGap || holdsData(in.phase)
		}
	}
	result.hasPeerState = result.hasPeerState && result.isAligned
	if a.partitionCount > 0 {
		result.watermark = a.combinePartitionWatermarks()
	} else if !hasWatermark {
		result.watermark = NoTime
	}
	return result
}

// combinePartitionWatermarks returns the minimum over the partitions that are not idle or, if all are, the maximum.
func (a *barrierAligner) combinePartitionWatermarks() int64 {
	if len(a.partitions) < a.partitionCount {
		return NoTime
	}
	minActive, maxOverall := int64(maxTime), int64(NoTime)
	for _, partition := range a.partitions {
		maxOverall = max(maxOverall, partition.Watermark)
		if !partition.Idle {
			minActive = min(minActive, partition.Watermark)
		}
	}
	return min(minActive, maxOverall)
}
