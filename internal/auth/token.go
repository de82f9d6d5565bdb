package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"
)

// minTokenBytes keeps out a token that could be guessed from its hash, which workers hold.
const minTokenBytes = 32

// Token is the record of a token. The token itself is stored nowhere. Times are Unix milliseconds.
type Token struct {
	Name string `json:"name"`
	// SHA256 is that of the token's text, in hexadecimal.
	SHA256 string `json:"sha256"`
	Role   Role   `json:"role"`
	Limits
	// ExpiresAt is 0 for a token that does not expire.
	ExpiresAt int64  `json:"expiresAt,omitempty"`
	CreatedAt int64  `json:"createdAt,omitempty"`
	CreatedBy string `json:"createdBy,omitempty"`
	RevokedAt int64  `json:"revokedAt,omitempty"`
}

// NewSecret returns the text of a new token.
func NewSecret() string { return "mantid_" + rand.Text() + rand.Text() }

// Hash returns the [Token.SHA256] of a token's text.
func Hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// CheckValidity returns why the token is not valid at the time now, or nil.
func (t Token) CheckValidity(now int64) error {
	switch {
	case t.RevokedAt != 0:
		return UnauthenticatedError{fmt.Errorf("token %q has been revoked; ask an admin for another", t.Name)}
	case t.ExpiresAt != 0 && t.ExpiresAt <= now:
		expiry := time.UnixMilli(t.ExpiresAt).UTC().Format(time.RFC3339)
		return UnauthenticatedError{fmt.Errorf("token %q expired at %s; ask an admin for another", t.Name, expiry)}
	}
	return nil
}

// UnauthenticatedError is the error of a caller who has no valid credential.
type UnauthenticatedError struct{ error }

// ErrNoSuchToken is the [UnauthenticatedError] of a token that is not on a [Keyring].
var ErrNoSuchToken error = UnauthenticatedError{
	errors.New("the token is not one of this installation's: check " + EnvToken),
}

// Keyring holds the tokens that a process knows. The zero value is ready, and it is safe for concurrent use.
type Keyring struct {
	mu      sync.RWMutex
	entries map[string]*keyringEntry // by hash
}

type keyringEntry struct {
	Token
	// ctx ends when the token expires or is revoked, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Set replaces the tokens, and cancels the requests of those that are revoked or removed.
func (k *Keyring) Set(tokens []Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	previous := k.entries
	k.entries = make(map[string]*keyringEntry, len(tokens))
	for _, t := range tokens {
		entry := previous[t.SHA256]
		if entry == nil || entry.CreatedAt != t.CreatedAt || entry.RevokedAt != t.RevokedAt {
			entry = newKeyringEntry(t)
		}
		k.entries[t.SHA256] = entry
	}
	for hash, entry := range previous {
		if current := k.entries[hash]; current == nil {
			entry.cancel(ErrNoSuchToken)
		} else if current != entry {
			entry.cancel(errors.Join(current.CheckValidity(0), context.Canceled))
		}
	}
}

func newKeyringEntry(t Token) *keyringEntry {
	ctx, cancel := context.WithCancelCause(context.Background())
	if t.ExpiresAt != 0 {
		expiry := time.AfterFunc(time.Until(time.UnixMilli(t.ExpiresAt)), func() { cancel(t.CheckValidity(t.ExpiresAt)) })
		context.AfterFunc(ctx, func() { expiry.Stop() })
	}
	return &keyringEntry{t, ctx, cancel}
}

// Find returns the caller whose token has hash, and a context that ends when the token expires or is revoked.
func (k *Keyring) Find(hash string) (Caller, context.Context, error) {
	k.mu.RLock()
	entry := k.entries[hash]
	k.mu.RUnlock()
	if entry == nil {
		return Caller{}, nil, ErrNoSuchToken
	}
	caller := Caller{Role: entry.Role, Name: entry.Name, Key: hash, Limits: entry.Limits}
	return caller, entry.ctx, entry.CheckValidity(time.Now().UnixMilli())
}
