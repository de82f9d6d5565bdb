package console

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/deploy"
)

// actionTimeout is how long a change may take, with the wait for a job to launch.
const actionTimeout = 3 * time.Minute

// action makes the change that a form asks for.
type action func(request, *form) (actionResult, error)

// actionResult is the response to a form.
type actionResult struct {
	// NextPage is the page to show next. If it is empty, the present one is refreshed.
	NextPage string `json:"go,omitempty"`
	Message  string `json:"message,omitempty"`
	Error    string `json:"error,omitempty"`
	// Base is that of a [staleError].
	Base string `json:"base,omitempty"`
}

// reload is the [actionResult.NextPage] that loads the present address afresh.
const reload = "."

func (c console) serveAction(do action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		f, err := readForm(w, r)
		var o actionResult
		if err == nil {
			// A change of several steps is not left half made because a tab was closed.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), actionTimeout)
			defer cancel()
			o, err = do(request{r.WithContext(ctx), c.backend.NewClient(r)}, f)
		}
		if err != nil {
			writeError(w, r, cmp.Or(api.StatusOf(err), http.StatusUnprocessableEntity), err)
			return
		}
		writeResult(w, http.StatusOK, o)
	}
}

func writeResult(w http.ResponseWriter, status int, o actionResult) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(o) // it fails only when the browser has gone
}

// launchTimeout is how long a form waits for its job to launch.
const launchTimeout = time.Minute

func (v request) buildDeployOptions(notes *[]string) deploy.Options {
	return deploy.Options{
		User: v.user(), Wait: launchTimeout, Progress: func(int64, int64) {},
		Note: func(text string) { *notes = append(*notes, text) },
	}
}
