package httpapi

import (
	"errors"
	"net/http"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// getStatus returns the HTTP status for a rejection by the store or an [api.Error] in err's chain, or 0 for any other
// error.
func getStatus(err error) int {
	switch {
	case errors.Is(err, raftstore.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, raftstore.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, raftstore.ErrConflict), replica.IsMixedVersions(err):
		return http.StatusConflict
	case errors.Is(err, raftstore.ErrJobEnded):
		return http.StatusGone
	}
	return api.StatusOf(err)
}

// mapCommandError returns err, the result of cmd, with the status that Mantis's API has for that command on a job that
// has ended. Every other command keeps the 410 of [getStatus].
func mapCommandError(cmd raftstore.Command, err error) error {
	switch {
	case !errors.Is(err, raftstore.ErrJobEnded):
		return err
	case cmd.EndJob != nil:
		return api.Errorf(http.StatusNotFound, "%v", err)
	case cmd.Scale != nil, cmd.SetPolicy != nil, cmd.Unpin != nil, cmd.Resubmit != nil:
		return newBadRequest("%v", err)
	}
	return err
}

func newBadRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, format, args...)
}
