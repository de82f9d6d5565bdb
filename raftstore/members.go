package raftstore

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/mantid-io/mantid/api"
)

// Self describes this master. Its Voter field is always false.
func (s *Store) Self() api.Peer { return s.self }

// IsLeader reports whether this master believes that it leads.
func (s *Store) IsLeader() bool { return s.raft.State() == raft.Leader }

// Leader returns the master believed to lead, if there is one.
func (s *Store) Leader() (api.Peer, bool) {
	addr, id := s.raft.LeaderWithID()
	return decodeAddress(addr), id != ""
}

// LeaderChanged returns a channel that is closed when [Store.Leader] next changes. A restore closes it too, since that
// invalidates all of a leader's caches.
func (s *Store) LeaderChanged() <-chan struct{} { return s.fsm.termChanged.Next() }

// LastIndex returns the index of the last log entry that this replica holds.
func (s *Store) LastIndex() uint64 { return s.raft.LastIndex() }

// Peers returns the members that this replica knows, sorted by node id. It is
// empty only while the replica has no state.
func (s *Store) Peers() []api.Peer { return listPeers(s.raft.GetConfiguration().Configuration()) }

func listPeers(configuration raft.Configuration) []api.Peer {
	peers := []api.Peer{}
	for _, server := range configuration.Servers {
		peer := decodeAddress(server.Address)
		peer.Voter = server.Suffrage == raft.Voter
		peers = append(peers, peer)
	}
	slices.SortFunc(peers, func(a, b api.Peer) int { return strings.Compare(a.NodeID, b.NodeID) })
	return peers
}

// Bootstrap creates a new Raft cluster of voters, which must include this master. It fails if this replica has state.
func (s *Store) Bootstrap(ctx context.Context, voters []api.Peer) error {
	var conf raft.Configuration
	for _, p := range voters {
		conf.Servers = append(conf.Servers, raft.Server{
			Suffrage: raft.Voter, ID: raft.ServerID(p.RaftID), Address: encodeAddress(p),
		})
	}
	return awaitFuture(ctx, s.raft.BootstrapCluster(conf))
}

// AddPeer adds a member, or updates its addresses. It promotes the member if p.Voter is set, and never demotes one.
// Only the leader can call it.
func (s *Store) AddPeer(ctx context.Context, p api.Peer) error {
	add := s.raft.AddNonvoter
	if p.Voter {
		add = s.raft.AddVoter
	}
	return awaitFuture(ctx, add(raft.ServerID(p.RaftID), encodeAddress(p), 0, enqueueTimeout))
}

// TransferLeadership makes another voter the leader.
func (s *Store) TransferLeadership(ctx context.Context) error {
	return awaitFuture(ctx, s.raft.LeadershipTransfer())
}

// Remove removes a member. Only the leader can call it.
func (s *Store) Remove(ctx context.Context, raftID string) error {
	return awaitFuture(ctx, s.raft.RemoveServer(raft.ServerID(raftID), 0, enqueueTimeout))
}
