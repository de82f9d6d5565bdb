package raftstore

import (
	"sync"

	"github.com/hashicorp/raft"
)

// ackTracker records which requests each follower has acknowledged.
//
// [raft.Raft.VerifyLeader] counts any response that arrives after the call, also one from a non-voter, or one that
// waited in a socket buffer while this process was paused and another leader was elected. Only a response to a request
// that was sent after the call proves leadership.
type ackTracker struct {
	mu           sync.Mutex
	lastSequence uint64
	// ackedSequence holds the highest sequence number that each follower has acknowledged.
	ackedSequence map[raft.ServerID]uint64
}

// nextSequence returns a number greater than those of all requests sent so far.
func (t *ackTracker) nextSequence() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastSequence++
	return t.lastSequence
}

func (t *ackTracker) recordAck(follower raft.ServerID, sequence uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ackedSequence == nil {
		t.ackedSequence = map[raft.ServerID]uint64{}
	}
	t.ackedSequence[follower] = max(t.ackedSequence[follower], sequence)
}

// hasQuorumAfter reports whether leader and the followers that acknowledged a request sent after sequence are a
// majority of the voters among servers.
func (t *ackTracker) hasQuorumAfter(sequence uint64, leader raft.ServerID, servers []raft.Server) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	voterCount, ackCount := 0, 0
	for _, server := range servers {
		if server.Suffrage != raft.Voter {
			continue
		}
		voterCount++
		if server.ID == leader || t.ackedSequence[server.ID] > sequence {
			ackCount++
		}
	}
	return ackCount > voterCount/2
}

// ackTrackingTransport reports the responses to AppendEntries, which carries heartbeats too, to an [ackTracker].
type ackTrackingTransport struct {
	*raft.NetworkTransport
	acks *ackTracker
}

func (t ackTrackingTransport) AppendEntries(
	id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse,
) error {
	sequence := t.acks.nextSequence()
	err := t.NetworkTransport.AppendEntries(id, target, request, response)
	if err == nil && response.Success {
		t.acks.recordAck(id, sequence)
	}
	return err
}
