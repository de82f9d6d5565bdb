package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/master/security"
	"github.com/mantid-io/mantid/raftstore"
)

type tokenHandlers struct {
	store    *raftstore.Store
	commands *commandWriter
	tokens   *security.TokenCache
}

func (h *tokenHandlers) listTokens(*request) (response, error) {
	tokens := append([]api.Token{}, h.tokens.List()...)
	slices.SortFunc(tokens, func(a, b api.Token) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.CreatedAt, b.CreatedAt))
	})
	return respondOK(tokens, nil)
}

func (h *tokenHandlers) createToken(r *request) (response, error) {
	var body api.TokenRequest
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields() // a misspelt limit would give a token that has none
	if err := decoder.Decode(&body); err != nil {
		return response{}, newBadRequest("the body is not a token: %.200v", err)
	}
	if err := cmp.Or(body.Validate(), h.tokens.CheckNewToken(body)); err != nil {
		return response{}, err
	}
	token := api.Token{
		Name: body.Name, SHA256: body.SHA256, Role: body.Role, Limits: body.Limits, ExpiresAt: body.ExpiresAt,
		CreatedBy: r.caller().Name,
	}
	if _, err := h.commands.apply(r, raftstore.Command{CreateToken: &token}); err != nil {
		return response{}, err
	}
	return respondCreated(h.tokens.Get(body.SHA256))
}

func (h *tokenHandlers) revokeToken(r *request) (response, error) {
	revocation := raftstore.RevokeToken{Name: r.pathVar("token"), BootstrapToken: h.tokens.GetFirstAdminToken()}
	return h.commands.applyAndRespond(r, raftstore.Command{RevokeToken: &revocation})
}

func (h *tokenHandlers) getCallerToken(r *request) (response, error) {
	caller := r.caller()
	if caller.Role == auth.Local || caller.Role == auth.Worker || caller.Role == auth.Master {
		return respondOK(api.Token{Name: caller.Name, Role: caller.Role, Limits: caller.Limits}, nil)
	}
	return respondOK(h.tokens.Get(caller.Key))
}

func (h *tokenHandlers) getTokensIndex(*request) (response, error) {
	return respondOK(replica.Read(h.store, func(s *raftstore.State) (uint64, error) { return s.TokensIndex, nil }))
}
