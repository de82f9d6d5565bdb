package membership

import (
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// selectBootstrapVoters returns the voters with which self must bootstrap an installation, or an error that gives the
// reason to wait. peers responded to a probe, and unresponsiveAddrs did not. Of the masters that can bootstrap, only
// the one with the lowest Raft id does.
func selectBootstrapVoters(
	self Hello, peers []Hello, unresponsiveAddrs []string, expectedCount int,
) ([]api.Peer, error) {
	if !self.CanBootstrap {
		return nil, fmt.Errorf("no master to join has state yet (not answering: %v); "+
			"to start a new installation, pass --bootstrap-expect", unresponsiveAddrs)
	}
	if expectedCount == 0 && len(unresponsiveAddrs) > 0 {
		return nil, fmt.Errorf("the masters at %v do not answer, and may hold this installation's state; "+
			"start them, or pass --bootstrap-expect to start afresh", unresponsiveAddrs)
	}
	voters := []api.Peer{self.Peer}
	for _, peer := range peers {
		if peer.HasState {
			return nil, fmt.Errorf("master %s has state", peer.Peer.NodeID)
		}
		if slices.ContainsFunc(voters, func(p api.Peer) bool { return p.NodeID == peer.Peer.NodeID }) {
			return nil, fmt.Errorf("two masters are named %s; give each its own --node-id", peer.Peer.NodeID)
		}
		voters = append(voters, peer.Peer)
	}
	if len(voters) < expectedCount {
		return nil, fmt.Errorf("found %d of the %d masters that --bootstrap-expect asks for", len(voters), expectedCount)
	}
	for _, peer := range peers {
		if peer.CanBootstrap && peer.Peer.RaftID < self.Peer.RaftID {
			return nil, fmt.Errorf("master %s has a lower Raft id, so it bootstraps the installation", peer.Peer.NodeID)
		}
	}
	return voters, nil
}
