package security

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/authority"
	"github.com/mantid-io/mantid/master/internal/peerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// catchUpTimeout bounds the wait for this replica to learn of the leader's newest token.
const catchUpTimeout = 2 * time.Second

var (
	tokensSubject = raftstore.Subject{Kind: raftstore.TokensSubject}

	errTokenUnverifiable = api.Errorf(http.StatusServiceUnavailable,
		"this master does not know the token, and has no leader to ask; until one is elected, use the first admin token")
)

// TokenCache indexes the tokens of the replica, and the first admin token from the security directory.
// It is safe for concurrent use.
type TokenCache struct {
	cfg   Config
	peers *peerapi.Client

	mu      sync.Mutex
	keyring auth.Keyring
	// tokensIndex and firstTokenHash identify the inputs from which keyring was built.
	tokensIndex    uint64
	firstTokenHash string
}

// NewTokenCache returns a cache that asks the leader, through peers, about a token that the replica lacks.
func NewTokenCache(cfg Config, peers *peerapi.Client) *TokenCache {
	return &TokenCache{cfg: cfg, peers: peers}
}

// Run refreshes the cache until ctx ends. That ends the open streams of a token as soon as it is revoked, and reloads
// a security directory that has changed.
func (c *TokenCache) Run(ctx context.Context) {
	if !c.cfg.IsSecure {
		return
	}
	replica.Follow(ctx, c.cfg.Store, tokensSubject, func(*raftstore.State) bool { return true }, func() bool {
		c.refreshKeyring()
		return true
	})
}

// refreshKeyring returns the keyring, up to date with the replica.
func (c *TokenCache) refreshKeyring() *auth.Keyring {
	firstToken := c.GetFirstAdminToken()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cfg.Store.View(func(s *raftstore.State) {
		if c.tokensIndex != s.TokensIndex || c.firstTokenHash != firstToken.SHA256 {
			c.tokensIndex, c.firstTokenHash = s.TokensIndex, firstToken.SHA256
			c.keyring.Set(s.ListTokens(firstToken))
		}
	})
	return &c.keyring
}

// NewFinder returns the token lookup for one request; isForwarded is set if another master forwarded that request.
// A token that the replica lacks may be newer than the replica, so it is rejected only once the replica is current.
func (c *TokenCache) NewFinder(isForwarded bool) auth.Finder {
	return func(ctx context.Context, hash string) (auth.Caller, context.Context, error) {
		caller, validity, err := c.refreshKeyring().Find(hash)
		if !errors.Is(err, auth.ErrNoSuchToken) {
			return caller, validity, err
		}
		err = c.catchUpWithLeader(ctx, isForwarded)
		if err != nil && (isForwarded || !replica.CanServeStale(c.cfg.Store)) {
			return caller, validity, errTokenUnverifiable
		}
		return c.refreshKeyring().Find(hash)
	}
}

// catchUpWithLeader returns nil once the replica has the tokens that the leader had at the time of the call.
func (c *TokenCache) catchUpWithLeader(ctx context.Context, isForwarded bool) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	store := c.cfg.Store
	currentLeader, hasLeader := store.Leader()
	if store.IsLeader() {
		return store.Confirm(ctx)
	}
	if isForwarded || !hasLeader {
		return raftstore.ErrNotLeader
	}
	index, err := c.peers.Post[uint64](ctx, currentLeader.HTTPAddr, peerapi.TokensIndexPath, nil)
	if err != nil {
		return err
	}
	replica.Follow(ctx, store, tokensSubject, func(s *raftstore.State) bool { return s.TokensIndex < index }, nil)
	return ctx.Err()
}

// CheckReader returns nil if token is valid and has a role that may read.
func (c *TokenCache) CheckReader(ctx context.Context, token string) error {
	if !c.cfg.IsSecure {
		return ErrUnsecured
	}
	caller, _, err := c.NewFinder(false)(ctx, auth.Hash(token))
	if err != nil {
		return err
	}
	return caller.CheckAccess(auth.Readers)
}

// CheckNewToken rejects a token that the masters would not check, or that conflicts with the first admin token.
func (c *TokenCache) CheckNewToken(request api.TokenRequest) error {
	if !c.cfg.IsSecure {
		return ErrUnsecured
	}
	if request.Name == authority.FirstTokenName || request.SHA256 == c.GetFirstAdminToken().SHA256 {
		return api.Errorf(http.StatusBadRequest,
			"name: %q is that of the token in the security directory", authority.FirstTokenName)
	}
	return nil
}

// GetFirstAdminToken returns the record of the token in the security directory.
func (c *TokenCache) GetFirstAdminToken() api.Token { return c.cfg.GetMaterial().FirstAdminToken }

// List returns the records of all tokens, including the expired and the revoked ones.
func (c *TokenCache) List() (tokens []api.Token) {
	firstToken := c.GetFirstAdminToken()
	c.cfg.Store.View(func(s *raftstore.State) { tokens = s.ListTokens(firstToken) })
	return tokens
}

// Get returns the record of the token whose SHA-256 is hash.
func (c *TokenCache) Get(hash string) (api.Token, error) {
	for _, token := range c.List() {
		if token.SHA256 == hash {
			return token, nil
		}
	}
	return api.Token{}, auth.ErrNoSuchToken
}
