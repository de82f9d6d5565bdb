package raftstore

import (
	"errors"
	"fmt"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestCreateToken_EvictsInvalidTokensExceptTheBootstrapOne(t *testing.T) {
	s, first := NewState(), api.Token{Name: "first", SHA256: "first", Role: api.RoleAdmin}
	create := func(name string, at int64) error {
		_, err := s.Apply(s.Index+1, Command{At: at, CreateToken: &api.Token{Name: name, SHA256: name, Role: api.RoleAdmin}})
		return err
	}
	revoke := func(name string) {
		if _, err := s.Apply(s.Index+1,
			Command{At: 2, RevokeToken: &RevokeToken{Name: name, BootstrapToken: first}}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range maxTokens - 1 {
		s.Tokens = append(s.Tokens, api.Token{Name: fmt.Sprint(i), SHA256: fmt.Sprint(i), Role: api.RoleAdmin, CreatedAt: 1})
	}
	revoke("first")
	if err := create("more", 3); !errors.Is(err, ErrConflict) {
		t.Errorf("a token over the limit gave %v", err)
	}
	revoke("7")
	if err := create("7", 3); !errors.Is(err, ErrConflict) {
		t.Errorf("a revoked token was made again: %v", err)
	}
	if err := create("more", 3); err != nil || len(s.Tokens) != maxTokens {
		t.Errorf("there are %d tokens, and the last gave %v", len(s.Tokens), err)
	}
	for _, token := range s.ListTokens(first) {
		if token.Name == "first" && token.CheckValidity(3) == nil {
			t.Error("the first token is valid again")
		}
	}
}
