package membership

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/raftstore"
)

const (
	probeTimeout = time.Second
	// maxAddresses bounds the addresses that a master remembers, and those that it probes in one attempt to join.
	maxAddresses = 32
)

// Hello is the request and the response of a probe. Masters exchange it before they share a Raft log.
type Hello struct {
	Peer         api.Peer `json:"peer"`
	HasState     bool     `json:"hasState"`
	CanBootstrap bool     `json:"mayFound"`
	// KnownAddrs holds the HTTP addresses of the masters that have probed the sender.
	KnownAddrs []string `json:"known"`
	// RequestsHash asks for StateIndex and StateHash in the response, which costs a read of the whole state.
	RequestsHash bool `json:"wantsHash,omitempty"`
	// The remaining fields are as in [api.PeerHealth].
	LastIndex  uint64       `json:"lastIndex"`
	StateIndex uint64       `json:"stateIndex,omitempty"`
	StateHash  string       `json:"stateHash,omitempty"`
	Binary     string       `json:"binary"`
	Settings   api.Settings `json:"settings"`
	Format     int          `json:"format,omitempty"`
}

// addressSet holds the latest maxAddresses addresses added. Masters pass it on in [Hello.KnownAddrs], so that masters
// which all name the same one in --join find each other. The zero value is ready.
type addressSet struct {
	mu    sync.Mutex
	addrs []string
}

func (s *addressSet) add(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.addrs, addr) {
		s.addrs = append(s.addrs[max(len(s.addrs)+1-maxAddresses, 0):], addr)
	}
}

func (s *addressSet) list() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.addrs)
}

func (m *Manager) buildHello() Hello {
	store := m.cfg.Store
	return Hello{
		Peer:         store.Self(),
		HasState:     len(store.Peers()) > 0,
		CanBootstrap: (m.cfg.BootstrapExpect > 0 || len(m.cfg.Join) == 0) && len(store.FormerPeers()) == 0,
		KnownAddrs:   m.knownAddrs.list(),
		LastIndex:    store.LastIndex(),
		Binary:       m.cfg.Binary,
		Settings:     m.cfg.Settings,
		Format:       raftstore.LatestFormat,
	}
}

// HandleHello returns the response to another master's probe.
func (m *Manager) HandleHello(request Hello) (response Hello, err error) {
	m.knownAddrs.add(request.Peer.HTTPAddr)
	response = m.buildHello()
	if request.RequestsHash {
		response.StateIndex, response.StateHash, err = m.cfg.Store.Hash()
	}
	return response, err
}

func (m *Manager) probePeer(ctx context.Context, addr string, request Hello) (Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	response, err := m.cfg.Peers.Post[Hello](ctx, addr, peerapi.HelloPath, request)
	if err == nil && response.Peer.RaftID == "" {
		err = fmt.Errorf("the server at %s is not a master: its response has no Raft id", addr)
	}
	return response, err
}

// discoverPeers probes the masters at addrs, and the masters that those know.
func (m *Manager) discoverPeers(ctx context.Context, addrs []string) (peers []Hello, unresponsiveAddrs []string) {
	self := m.cfg.Store.Self()
	probedAddrs := map[string]bool{self.HTTPAddr: true}
	seenRaftIDs := map[string]bool{self.RaftID: true}
	for i := 0; i < len(addrs) && len(probedAddrs) <= maxAddresses; i++ {
		if probedAddrs[addrs[i]] {
			continue
		}
		probedAddrs[addrs[i]] = true
		response, err := m.probePeer(ctx, addrs[i], m.buildHello())
		if err != nil {
			unresponsiveAddrs = append(unresponsiveAddrs, addrs[i])
		} else if !seenRaftIDs[response.Peer.RaftID] {
			seenRaftIDs[response.Peer.RaftID] = true
			peers = append(peers, response)
			addrs = append(addrs, response.KnownAddrs...)
		}
	}
	return peers, unresponsiveAddrs
}

// GetPeerHealth probes every member that this master knows, including itself.
func (m *Manager) GetPeerHealth(ctx context.Context) []api.PeerHealth {
	return m.probeMembers(ctx, m.buildHello())
}

// GetPeerHealthWithHashes is [Manager.GetPeerHealth] with the hash of each member's state.
func (m *Manager) GetPeerHealthWithHashes(ctx context.Context) []api.PeerHealth {
	request := m.buildHello()
	request.RequestsHash = true
	return m.probeMembers(ctx, request)
}

func (m *Manager) probeMembers(ctx context.Context, request Hello) []api.PeerHealth {
	currentLeader, _ := m.cfg.Store.Leader()
	members := m.cfg.Store.Peers()
	peers := make([]api.PeerHealth, len(members))
	var wg sync.WaitGroup
	for i, member := range members {
		wg.Go(func() {
			peer := api.PeerHealth{Peer: member, Leader: member.RaftID == currentLeader.RaftID}
			response, err := m.probePeer(ctx, member.HTTPAddr, request)
			switch {
			case err != nil:
				peer.Problem = err.Error()
			case response.Peer.RaftID != member.RaftID:
				peer.Problem = fmt.Sprintf("another master, named %s, has its address", response.Peer.NodeID)
			default:
				peer.LastIndex, peer.Binary, peer.Settings = response.LastIndex, response.Binary, response.Settings
				peer.BinaryGrant = m.cfg.GrantArtifact(response.Binary)
				peer.Format = max(response.Format, 1)
				peer.StateIndex, peer.StateHash = response.StateIndex, response.StateHash
			}
			peers[i] = peer
		})
	}
	wg.Wait()
	return peers
}
