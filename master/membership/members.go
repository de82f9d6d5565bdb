package membership

import (
	"context"
	"net/http"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/raftstore"
)

// maxPromotionLag is how many log entries a member may lack and still get a vote.
const maxPromotionLag = 64

// HandleJoin runs on the leader. It adds a master without a vote, and gives it one when it asks again after catching
// up. It replaces a member of the same node id or Raft address that no longer responds.
func (m *Manager) HandleJoin(ctx context.Context, request JoinRequest) (api.Peer, error) {
	store, peer := m.cfg.Store, request.Peer
	if version := max(request.Format, 1); version < store.Format() {
		return peer, api.Errorf(http.StatusConflict,
			"master %s reads data format %d, and this installation is at format %d; upgrade its binary",
			peer.NodeID, version, store.Format())
	}
	peer.Voter = false
	members := store.Peers()
	if request.WasMember && !containsRaftID(members, peer.RaftID) {
		return peer, api.Errorf(http.StatusGone, "master %s was removed", peer.NodeID)
	}
	for _, member := range members {
		if member.RaftID == peer.RaftID {
			hasCaughtUp := request.LastIndex > 0 && request.LastIndex+maxPromotionLag >= store.LastIndex()
			peer.Voter = member.Voter || hasCaughtUp
		} else if member.NodeID == peer.NodeID || member.RaftAddr == peer.RaftAddr {
			if err := m.removeReplacedMember(ctx, member); err != nil {
				return peer, err
			}
		}
	}
	if slices.Contains(members, peer) {
		return peer, nil
	}
	m.cfg.Log.Info("admitting a master", "node", peer.NodeID, "voter", peer.Voter)
	return peer, store.AddPeer(ctx, peer)
}

// removeReplacedMember removes a member whose node id or Raft address a joining master has, unless it still runs.
func (m *Manager) removeReplacedMember(ctx context.Context, member api.Peer) error {
	response, err := m.probePeer(ctx, member.HTTPAddr, m.buildHello())
	if err == nil && response.Peer.RaftID == member.RaftID {
		return api.Errorf(http.StatusConflict,
			"master %s is running at %s; give this one its own --node-id and --raft", member.NodeID, member.HTTPAddr)
	}
	m.cfg.Log.Info("replacing a master that lost its state", "node", member.NodeID)
	return m.cfg.Store.Remove(ctx, member.RaftID)
}

// Remove runs on the leader. It removes a member, unless the others would have no quorum. It calls beforeRemoval once
// the checks have passed, and stops if that fails.
//
// A leader does not remove itself. It transfers its leadership and returns [raftstore.ErrNotLeader], so that the
// request is retried on the next leader.
func (m *Manager) Remove(ctx context.Context, nodeID string, beforeRemoval func() error) error {
	peer, err := findRemovablePeer(m.GetPeerHealth(ctx), nodeID)
	if err != nil {
		return err
	}
	if peer.RaftID == m.cfg.Store.Self().RaftID {
		if err := m.cfg.Store.TransferLeadership(ctx); err != nil {
			m.cfg.Log.Warn("cannot transfer leadership before this master's removal; will try again", "error", err)
		}
		return raftstore.ErrNotLeader
	}
	if err := beforeRemoval(); err != nil {
		return err
	}
	m.cfg.Log.Info("removing a master on request", "node", peer.NodeID)
	return m.cfg.Store.Remove(ctx, peer.RaftID)
}

// findRemovablePeer returns the member with nodeID, unless the responsive voters would be no majority without it.
func findRemovablePeer(peers []api.PeerHealth, nodeID string) (api.Peer, error) {
	i := slices.IndexFunc(peers, func(p api.PeerHealth) bool { return p.NodeID == nodeID })
	if i < 0 {
		return api.Peer{}, api.Errorf(http.StatusNotFound,
			"no master is named %q; `mantid operator peers` lists them", nodeID)
	}
	var voterCount, responsiveCount int
	for _, peer := range peers {
		if !peer.Voter || peer.NodeID == nodeID {
			continue
		}
		voterCount++
		if peer.Problem == "" {
			responsiveCount++
		}
	}
	switch {
	case voterCount == 0:
		return api.Peer{}, api.Errorf(http.StatusConflict,
			"%s is the only voter; start another master before removing it", nodeID)
	case responsiveCount <= voterCount/2:
		return api.Peer{}, api.Errorf(http.StatusConflict,
			"without %s, %d of %d voters would answer, which is no majority; first start or remove those that are down",
			nodeID, responsiveCount, voterCount)
	}
	return peers[i].Peer, nil
}
