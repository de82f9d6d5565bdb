package httpapi

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/artifacts"
	"github.com/mantid-io/mantid/master/backup"
	"github.com/mantid-io/mantid/master/internal/params"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

type snapshotHandlers struct {
	store      *raftstore.Store
	writer     *replica.Writer
	replicator *artifacts.Replicator
	scheduler  Scheduler
	log        *slog.Logger
}

func (h *snapshotHandlers) saveSnapshot(w http.ResponseWriter, r *http.Request) error {
	state := replica.CloneState(h.store)
	for sum := range state.ListReferencedArtifacts() {
		if err := h.replicator.EnsureLocalCopy(r.Context(), sum); err != nil {
			h.log.Warn("a snapshot lacks an artifact", "error", err)
		}
	}
	w.Header().Set("Content-Type", "application/gzip")
	err := backup.Write(artifacts.WithWriteTimeout(w, api.SnapshotTimeout), state, h.replicator.Open, time.Now())
	if err != nil {
		h.log.Warn("cannot send the rest of a snapshot", "error", err)
		panic(http.ErrAbortHandler) // the status has been sent, so only an aborted response tells the client
	}
	return nil
}

// restoreSnapshot stores the artifacts on a majority first, where they do no harm if the one write that follows fails.
func (h *snapshotHandlers) restoreSnapshot(w http.ResponseWriter, r *http.Request) error {
	replaces, replaceErr := params.GetBool(r, "replace", false)
	relaunches, relaunchErr := params.GetBool(r, "relaunch", false)
	isDryRun, dryRunErr := params.GetBool(r, "dryRun", false)
	if err := cmp.Or(replaceErr, relaunchErr, dryRunErr); err != nil {
		return err
	}
	r = artifacts.WithReadTimeout(w, r, api.SnapshotTimeout)
	state, err := h.receiveSnapshot(r, isDryRun)
	if err != nil {
		return err
	}
	observed, err := observeJobs(r.Context(), h.scheduler)
	if err != nil {
		return err
	}
	jobs, err := state.Resume(observed, relaunches, time.Now().UnixMilli())
	if err == nil && !h.writer.CanUseFormat(state.Format()) {
		err = h.writer.RaiseFormat(r.Context())
	}
	if err != nil {
		return err
	}
	if !isDryRun {
		if err := h.store.Restore(r.Context(), state, r.Header.Get(api.IdempotencyHeader), replaces, time.Now()); err != nil {
			return err
		}
		h.log.Info("restored a snapshot", "clusters", len(state.Clusters))
	}
	writeJSON(w, http.StatusOK, jobs)
	return nil
}

// receiveSnapshot reads the archive in the request body and, unless isDryRun is set, replicates its artifacts.
func (h *snapshotHandlers) receiveSnapshot(r *http.Request, isDryRun bool) (*raftstore.State, error) {
	addArtifact := h.replicator.Local.Add
	if isDryRun {
		addArtifact = nil
	}
	state, _, err := backup.Read(r.Body, addArtifact)
	if err != nil {
		discardBodyIfDiskFull(r, err)
		return nil, err
	}
	for sum := range state.ListReferencedArtifacts() {
		if !isDryRun && h.replicator.Local.Has(sum) {
			if err := h.replicator.Replicate(r.Context(), sum); err != nil {
				return nil, err
			}
		}
	}
	return state, nil
}
