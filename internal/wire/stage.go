package wire

import "cmp"

// The workers of one job send each other these messages, and [Record]s.

// Sender identifies a worker that dials another of its job, to send to the operator at the index Step.
type Sender struct {
	Number        int    `json:"number"`
	To            int    `json:"to"`
	Epoch         uint64 `json:"epoch"`
	Generation    uint64 `json:"generation"`
	OperatorIndex int    `json:"step"`
	// IsPeer is set if the sender runs that operator itself, and will send state.
	IsPeer bool `json:"sibling,omitempty"`
	// SinkLoss is set if the connection only transfers that loss. The [HelloResponse] acknowledges it.
	SinkLoss *SinkLoss `json:"sinkLoss,omitempty"`
}

// SinkLoss is what the job's sink did not accept from a worker that is draining.
type SinkLoss struct {
	// RowCount is the rows dropped during the drain, and EarlierRowCount those that its metrics have counted.
	RowCount        int64 `json:"rowCount"`
	EarlierRowCount int64 `json:"earlierRowCount,omitempty"`
	// Windows are those for which the sink must still get a marker.
	Windows []Span `json:"windows,omitempty"`
}

// ControlMessage is a sender's current state. Each supersedes the previous one, except for its Losses, Missing,
// Markers, LateWindows and PartialWindows.
type ControlMessage struct {
	Seq uint64 `json:"seq"`
	// Epoch is what later records are routed by, so a change of it is a barrier.
	Epoch uint64 `json:"epoch"`
	// Watermark guarantees that no earlier record will follow. From a peer, it is how far the peer has closed windows.
	Watermark int64 `json:"time"`
	// TransferredEpoch is the last epoch for which a peer has transferred all its state.
	TransferredEpoch uint64 `json:"done,omitempty"`
	// LostUntil makes the windows that start by that time partial.
	LostUntil int64  `json:"lostUntil"`
	Losses    []Loss `json:"losses,omitempty"`
	// Missing is the period in which a failure may have lost entire rows.
	Missing Span `json:"missing,omitzero"`
	// Markers are windows that an upstream job has marked as partial.
	Markers []Span `json:"markers,omitempty"`
	// LateWindows had closed when one of their records arrived.
	LateWindows []Span `json:"lateWindows,omitempty"`
	// PartialWindows each need a marker when they close, unless a partial row of theirs leaves the job.
	PartialWindows []Span `json:"partialWindows,omitempty"`
	// Partitions, out of PartitionCount in total, replace Watermark if PartitionCount is set.
	Partitions     []Partition `json:"partitions,omitempty"`
	PartitionCount int         `json:"total,omitempty"`
	// EmittedBefore drops the windows that start before it, which an earlier run has emitted.
	EmittedBefore int64 `json:"skip"`
}

// Span is a range of times. The zero value is none.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Union returns the smallest span that contains both.
func (s Span) Union(other Span) Span {
	if s == (Span{}) || other == (Span{}) {
		return cmp.Or(s, other)
	}
	return Span{min(s.From, other.From), max(s.To, other.To)}
}

// Partition is the watermark of one partition of a source.
type Partition struct {
	ID        int32 `json:"id"`
	Watermark int64 `json:"time"`
	// Idle is set if windows are not to wait for it.
	Idle bool `json:"idle,omitempty"`
}

// Ack acknowledges records and control messages, once they have been handled.
type Ack struct {
	Received   uint64 `json:"received"`
	ControlSeq uint64 `json:"mark"`
	// AckedWatermark is the time before which all results have left the job.
	AckedWatermark int64 `json:"settled"`
	// Backpressure asks a replayable source to stop reading, since a sink is behind.
	Backpressure bool `json:"backpressure,omitempty"`
}

func (ControlMessage) kind() Kind { return KindControl }
func (Ack) kind() Kind            { return KindAck }
