package raftstore

import (
	"slices"

	"github.com/mantid-io/mantid/api"
)

// maxTokens bounds the list that every worker is sent. At the limit, the oldest expired or revoked token is deleted.
const maxTokens = 5000

// RevokeToken ends the valid token with a name.
type RevokeToken struct {
	Name string `json:"name"`
	// BootstrapToken is the proposer's bootstrap admin token, which is in the state only once it has been revoked.
	BootstrapToken api.Token `json:"first"`
}

// ListTokens returns the state's tokens, and also bootstrapToken unless that is among them or is zero.
func (s *State) ListTokens(bootstrapToken api.Token) []api.Token {
	if bootstrapToken.SHA256 == "" || s.hasToken(bootstrapToken.SHA256) {
		return s.Tokens
	}
	return append(slices.Clip(s.Tokens), bootstrapToken)
}

func (s *State) hasToken(hash string) bool {
	return slices.ContainsFunc(s.Tokens, func(t api.Token) bool { return t.SHA256 == hash })
}

func newValidNameMatcher(name string, now int64) func(api.Token) bool {
	return func(t api.Token) bool { return t.Name == name && t.CheckValidity(now) == nil }
}

func (s *State) createToken(t api.Token, now int64) error {
	t.CreatedAt = now
	switch {
	case t.CheckValidity(now) != nil:
		return rejectf(ErrInvalid, "expiresAt: that time has passed; give it in Unix milliseconds")
	case slices.ContainsFunc(s.Tokens, newValidNameMatcher(t.Name, now)):
		return rejectf(ErrConflict, "a token is named %q already; revoke it, or choose another name", t.Name)
	case s.hasToken(t.SHA256):
		return rejectf(ErrConflict, "sha256: that token has been used before; make a new one")
	}
	tokens := slices.Clone(s.Tokens)
	if len(tokens) >= maxTokens {
		// A revoked bootstrap token, which has no creation time, would be valid again if it were deleted.
		oldest := slices.IndexFunc(tokens, func(t api.Token) bool { return t.CreatedAt != 0 && t.CheckValidity(now) != nil })
		if oldest < 0 {
			return rejectf(ErrConflict, "there are %d tokens, the limit; revoke some", maxTokens)
		}
		tokens = slices.Delete(tokens, oldest, oldest+1)
	}
	s.setTokens(append(tokens, t))
	return nil
}

func (s *State) revokeToken(r RevokeToken, now int64) error {
	all := s.ListTokens(r.BootstrapToken)
	i := slices.IndexFunc(all, newValidNameMatcher(r.Name, now))
	if i < 0 {
		return rejectf(ErrNotFound, "no valid token is named %.80q; `mantid operator token list` shows them", r.Name)
	}
	revoked := all[i]
	if revoked.Role == api.RoleAdmin && !slices.ContainsFunc(all, func(t api.Token) bool {
		return t.Role == api.RoleAdmin && t.SHA256 != revoked.SHA256 && t.CheckValidity(now) == nil
	}) {
		return rejectf(ErrConflict, "%q is the only valid admin token; create another first", r.Name)
	}
	revoked.RevokedAt = now
	s.setTokens(replaceToken(s.Tokens, revoked))
	return nil
}

// replaceToken returns a copy of tokens in which revoked replaces any token with the same hash.
func replaceToken(tokens []api.Token, revoked api.Token) []api.Token {
	return append(slices.DeleteFunc(slices.Clone(tokens), func(t api.Token) bool { return t.SHA256 == revoked.SHA256 }),
		revoked)
}

func (s *State) setTokens(tokens []api.Token) {
	s.Tokens, s.TokensIndex = tokens, s.Index
	s.markChanged(TokensSubject, "")
}

// keepRevocations copies the revoked tokens of replaced, so that a restore makes none of them valid again.
func (s *State) keepRevocations(replaced *State) {
	for _, t := range replaced.Tokens {
		if t.RevokedAt != 0 {
			s.Tokens = replaceToken(s.Tokens, t)
		}
	}
	s.TokensIndex = s.Index
}
