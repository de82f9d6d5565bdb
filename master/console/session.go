package console

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// sessionCookie lasts until the browser closes, and no script can read it. It is
// sent when a link on another site is followed, which can only open a page.
func sessionCookie(token string, maxAge int) *http.Cookie {
	return &http.Cookie{Name: auth.Cookie, Value: token, Path: "/", MaxAge: maxAge, Secure: true, HttpOnly: true,
		SameSite: http.SameSiteLaxMode}
}

func (c console) signIn(w http.ResponseWriter, r *http.Request) {
	f, err := readForm(w, r)
	if err == nil {
		err = c.backend.CheckToken(r.Context(), f.getText("token"))
	}
	if errors.Is(err, auth.ErrNoSuchToken) {
		err = errors.New("the token is not one of this installation's: check that all of it was pasted")
	}
	if err != nil {
		writeError(w, r, cmp.Or(api.StatusOf(err), http.StatusUnauthorized), err)
		return
	}
	http.SetCookie(w, sessionCookie(f.getText("token"), 0))
	writeResult(w, http.StatusOK, actionResult{NextPage: reload})
}

func signOut(w http.ResponseWriter, _ *http.Request) {
	http.SetCookie(w, sessionCookie("", -1))
	writeResult(w, http.StatusOK, actionResult{NextPage: reload})
}
