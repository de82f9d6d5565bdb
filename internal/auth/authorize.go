package auth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

func readBearerToken(r *http.Request) (string, bool) {
	if session, err := r.Cookie(Cookie); err == nil && r.Header.Get("Authorization") == "" {
		return session.Value, true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// Finder is [Keyring.Find], and may first ask elsewhere about a token that it does not know.
type Finder func(ctx context.Context, hash string) (Caller, context.Context, error)

// Authorize authenticates the caller of r, and checks that its role has access. The returned request carries the
// caller, even with a [PermissionDeniedError], and its context ends if the caller's token expires or is revoked. Call
// done once the request has been served.
func Authorize(r *http.Request, access Access, find Finder) (_ *http.Request, done func(), err error) {
	done = func() {}
	ctx := r.Context()
	if access.IsPublic() || CallerOf(ctx).Role == Local {
		return r, done, nil
	}
	caller, err := readClaimedCaller(r)
	if err != nil {
		return r, done, err
	}
	if caller.Role != Master && caller.Role != Worker {
		var tokenCtx context.Context
		caller, tokenCtx, err = find(ctx, caller.Key)
		if err != nil {
			return r, done, err
		}
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		stop := context.AfterFunc(tokenCtx, func() { cancel(context.Cause(tokenCtx)) })
		done = func() {
			stop()
			cancel(nil)
		}
	}
	return r.WithContext(WithCaller(ctx, caller)), done, caller.CheckAccess(access)
}

// readClaimedCaller returns a caller with a certificate, or else one with only the Key of the token shown.
func readClaimedCaller(r *http.Request) (Caller, error) {
	caller, err := getVerifiedCaller(r.TLS)
	if onBehalf := r.Header.Get(onBehalfHeader); caller.Role == Master && onBehalf != "" {
		u, err := url.Parse(onBehalf)
		if err != nil {
			return Caller{}, UnauthenticatedError{err}
		}
		return parseCaller(u)
	}
	switch token, hasToken := readBearerToken(r); {
	case err == nil:
		return caller, nil
	case !hasToken:
		const message = "a token is required: set " + EnvToken + ", or send the header Authorization: Bearer TOKEN"
		return Caller{}, UnauthenticatedError{errors.New(message)}
	case len(token) < minTokenBytes:
		return Caller{}, ErrNoSuchToken
	default:
		return Caller{Key: Hash(token)}, nil
	}
}

// CheckRevocation returns why a request's token has stopped being valid, if it has.
func CheckRevocation(ctx context.Context) error {
	if revocation, ok := errors.AsType[UnauthenticatedError](context.Cause(ctx)); ok {
		return revocation
	}
	return nil
}

// Status returns the HTTP status of an [UnauthenticatedError] or a [PermissionDeniedError], or 0.
func Status(err error) int {
	if _, ok := errors.AsType[UnauthenticatedError](err); ok {
		return http.StatusUnauthorized
	} else if _, ok := errors.AsType[PermissionDeniedError](err); ok {
		return http.StatusForbidden
	}
	return 0
}

// IsForwarded reports whether a request has come from a master, which is trusted to give its client's address.
func IsForwarded(r *http.Request) bool {
	if r.TLS == nil {
		return r.Header.Get(onBehalfHeader) != ""
	}
	peer, _ := getVerifiedCaller(r.TLS) // with no certificate, it is not a master
	return peer.Role == Master
}

// NewRevocationError returns the cause with which to end a request whose caller has lost its rights.
func NewRevocationError(cause error) error { return UnauthenticatedError{cause} }

// ClientAddr returns the address of the client that originally sent r.
func ClientAddr(r *http.Request) string {
	if from := r.Header.Get(fromHeader); from != "" && IsForwarded(r) {
		return from
	}
	return r.RemoteAddr
}
