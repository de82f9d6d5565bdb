package membership

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/loop"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	joinInterval = 200 * time.Millisecond
	// joinWarningDelay is how long joining may take before the reason is logged.
	joinWarningDelay = 2 * time.Second
)

// JoinRequest asks the leader for membership or, once the sender has caught up with the log, for a vote.
type JoinRequest struct {
	Peer      api.Peer `json:"peer"`
	LastIndex uint64   `json:"lastIndex"`
	// WasMember is set once the sending process has been a member. If it is not one now, it was removed, and may join
	// again only after a restart.
	WasMember bool `json:"wasMember,omitempty"`
	// Format is the newest format version that the sender reads. It is absent for version 1.
	Format int `json:"format,omitempty"`
}

// Run makes this master a voter at its current addresses, and keeps it one. It returns when ctx ends, or when the
// master has been removed from the installation; the caller must then stop the master.
func (m *Manager) Run(ctx context.Context) {
	store := m.cfg.Store
	voter := store.Self()
	voter.Voter = true
	lastVoterTime := time.Now()
	var loggedReason string
	var wasMember bool
	for ctx.Err() == nil {
		leaderChanged := store.LeaderChanged()
		if _, hasLeader := store.Leader(); hasLeader && slices.Contains(store.Peers(), voter) {
			loop.Sleep(ctx, loop.RepairInterval, leaderChanged)
			lastVoterTime, loggedReason, wasMember = time.Now(), "", true
			continue
		}
		err := m.join(ctx, wasMember)
		switch {
		case err == nil:
			wasMember = true
		case api.StatusOf(err) == http.StatusGone:
			m.cfg.Log.Info("this master was removed, and stops; starting it again makes it join again")
			return
		case ctx.Err() == nil && err.Error() != loggedReason && time.Since(lastVoterTime) > joinWarningDelay:
			loggedReason = err.Error()
			m.cfg.Log.Warn("waiting for other masters", "reason", err)
		}
		loop.Sleep(ctx, joinInterval, leaderChanged)
	}
}

// join makes one attempt to join an installation, or to bootstrap one.
func (m *Manager) join(ctx context.Context, wasMember bool) error {
	ctx, cancel := context.WithTimeout(ctx, loop.CallTimeout)
	defer cancel()
	store := m.cfg.Store
	if _, hasLeader := store.Leader(); hasLeader {
		return m.sendJoinRequest(ctx, store.Self(), wasMember) // the API forwards it to the leader
	}
	formerPeers := store.FormerPeers()
	members := append(store.Peers(), formerPeers...)
	seeds, registryErr := m.listSeeds(ctx, members)
	peers, unresponsiveAddrs := m.discoverPeers(ctx, seeds)
	for _, peer := range peers {
		// A master with state must never take the log of another installation.
		isSameInstallation := len(members) == 0 || containsRaftID(members, peer.Peer.RaftID)
		if peer.HasState && isSameInstallation {
			return m.sendJoinRequest(ctx, peer.Peer, wasMember)
		}
	}
	switch {
	case len(formerPeers) > 0:
		return fmt.Errorf("this master's data was damaged, and no former peer has state (not answering: %v); "+
			"start them, or see \"Lost quorum\" in docs/recovery.md", unresponsiveAddrs)
	case len(members) > 0:
		return fmt.Errorf("there is no leader (not answering: %v)", unresponsiveAddrs)
	case registryErr != nil:
		return registryErr
	}
	voters, err := selectBootstrapVoters(m.buildHello(), peers, unresponsiveAddrs, m.cfg.BootstrapExpect)
	if err != nil {
		return err
	}
	m.cfg.Log.Info("bootstrapping a new installation", "masters", len(voters))
	return store.Bootstrap(ctx, voters)
}

// listSeeds returns the addresses to probe first. If the registry fails, it still returns the other addresses.
func (m *Manager) listSeeds(ctx context.Context, members []api.Peer) (seeds []string, registryErr error) {
	seeds = m.cfg.Join
	if len(seeds) == 0 && m.cfg.ListMasters != nil {
		seeds, registryErr = m.cfg.ListMasters(ctx)
	}
	seeds = slices.Concat(seeds, m.knownAddrs.list())
	for _, member := range members {
		seeds = append(seeds, member.HTTPAddr)
	}
	return seeds, registryErr
}

func (m *Manager) sendJoinRequest(ctx context.Context, to api.Peer, wasMember bool) error {
	_, err := m.cfg.Peers.Post[api.Peer](ctx, to.HTTPAddr, peerapi.JoinPath, JoinRequest{
		Peer: m.cfg.Store.Self(), LastIndex: m.cfg.Store.LastIndex(), WasMember: wasMember, Format: raftstore.LatestFormat,
	})
	return err
}
