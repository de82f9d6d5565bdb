package httpapi

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/gorilla/mux"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/artifacts"
)

type artifactHandlers struct {
	replicator    *artifacts.Replicator
	grantArtifact func(sum string) string
	responder     *responder
}

func (h *artifactHandlers) listArtifacts(*request) (response, error) {
	return respondOK(h.replicator.Local.List())
}

func (h *artifactHandlers) getArtifact(w http.ResponseWriter, r *http.Request) {
	sum := mux.Vars(r)["sha256"]
	file, err := h.replicator.Open(sum)
	switch {
	case errors.Is(err, artifacts.ErrCorrupt):
		h.responder.writeError(w, r, http.StatusNotFound, fmt.Errorf("%w; try another master, or upload it again", err))
	case errors.Is(err, fs.ErrNotExist):
		h.responder.writeError(w, r, http.StatusNotFound, fmt.Errorf("this master has no artifact with the SHA-256 %q", sum))
	case err != nil:
		h.responder.writeError(w, r, http.StatusInternalServerError, err)
	default:
		defer file.Close()
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(artifacts.WithWriteTimeout(w, api.ArtifactTimeout), r, "", time.Time{}, file)
	}
}

// getGrantedArtifact serves Nomad, which has no token, the one artifact that a job's spec grants it.
func (h *artifactHandlers) getGrantedArtifact(w http.ResponseWriter, r *http.Request) {
	pathVars := mux.Vars(r)
	if subtle.ConstantTimeCompare([]byte(pathVars["grant"]), []byte(h.grantArtifact(pathVars["sha256"]))) != 1 {
		h.responder.writeError(w, r, http.StatusForbidden, errors.New(
			"the grant is not this artifact's; if the masters' secret.key has changed, submit the job afresh"))
		return
	}
	h.getArtifact(w, r)
}

func (h *artifactHandlers) uploadArtifact(w http.ResponseWriter, r *http.Request) {
	r = artifacts.WithReadTimeout(w, r, api.ArtifactTimeout)
	ref, err := h.replicator.Upload(r.Context(), r.Body, r.ContentLength)
	h.writeTransferResult(w, r, ref, err)
}

func (h *artifactHandlers) putReplica(w http.ResponseWriter, r *http.Request) {
	r = artifacts.WithReadTimeout(w, r, api.ArtifactTimeout)
	ref, err := h.replicator.AddReplica(mux.Vars(r)["sha256"], r.Body, r.ContentLength)
	h.writeTransferResult(w, r, ref, err)
}

func (h *artifactHandlers) writeTransferResult(w http.ResponseWriter, r *http.Request, ref api.ArtifactRef, err error) {
	if err != nil {
		discardBodyIfDiskFull(r, err)
		h.responder.writeError(w, r, cmp.Or(getStatus(err), http.StatusInternalServerError), err)
		return
	}
	getAuditDetails(r.Context()).change = ref
	writeJSON(w, http.StatusOK, ref)
}

// discardBodyIfDiskFull reads the rest of a body that could not be stored. A client that is still sending would
// otherwise get a broken connection in place of the error.
func discardBodyIfDiskFull(r *http.Request, err error) {
	if getStatus(err) == http.StatusInsufficientStorage {
		_, _ = io.Copy(io.Discard, r.Body) // the read deadline bounds this
	}
}
