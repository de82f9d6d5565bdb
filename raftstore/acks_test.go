package raftstore

import (
	"testing"

	"github.com/hashicorp/raft"
)

func TestAckTracker_CountsOnlyVotersAcksOfLaterRequests(t *testing.T) {
	servers := []raft.Server{{ID: "leader"}, {ID: "a"}, {ID: "b"}, {ID: "learner", Suffrage: raft.Nonvoter}}
	var acks ackTracker
	inFlight := acks.nextSequence()
	read := acks.nextSequence()

	acks.recordAck("a", inFlight)
	if acks.hasQuorumAfter(read, "leader", servers) {
		t.Error("the ack of a request that was sent before the read confirmed it")
	}
	acks.recordAck("learner", acks.nextSequence())
	if acks.hasQuorumAfter(read, "leader", servers) {
		t.Error("a non-voter's ack confirmed the read")
	}
	acks.recordAck("b", acks.nextSequence())
	acks.recordAck("b", inFlight)
	if !acks.hasQuorumAfter(read, "leader", servers) {
		t.Error("two of three voters did not confirm the read")
	}
}
