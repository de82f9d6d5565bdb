// Package membership makes a master a voter of its installation's Raft cluster. It bootstraps a new installation,
// joins an existing one, admits and removes other masters, and probes their health.
package membership

import (
	"context"
	"log/slog"
	"slices"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/raftstore"
)

// Config holds the dependencies of a [Manager].
type Config struct {
	Store *raftstore.Store
	Peers *peerapi.Client
	// Join holds the HTTP addresses of other masters. If it is empty, ListMasters is called.
	Join []string
	// ListMasters, unless nil, returns the HTTP addresses in the service registry.
	ListMasters func(context.Context) ([]string, error)
	// BootstrapExpect is the number of masters without state that bootstrap an installation together.
	BootstrapExpect int
	// Binary, the SHA-256 of this master's executable, and Settings are reported to peers.
	Binary   string
	Settings api.Settings
	// GrantArtifact returns the grant with which an artifact can be downloaded without a token.
	GrantArtifact func(sum string) string
	Log           *slog.Logger
}

// Manager is one master's side of the membership protocol. It is safe for concurrent use.
type Manager struct {
	cfg Config
	// knownAddrs holds the masters that have probed this one.
	knownAddrs addressSet
}

// NewManager returns a manager. It joins nothing until [Manager.Run] is called.
func NewManager(cfg Config) *Manager { return &Manager{cfg: cfg} }

// ListAddresses returns the HTTP address of every member and of this master, sorted.
func ListAddresses(store *raftstore.Store) []string {
	addrs := []string{store.Self().HTTPAddr}
	for _, peer := range store.Peers() {
		addrs = append(addrs, peer.HTTPAddr)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

func containsRaftID(peers []api.Peer, raftID string) bool {
	return slices.ContainsFunc(peers, func(p api.Peer) bool { return p.RaftID == raftID })
}
