package artifacts

import (
	"context"
	"errors"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// downloadError is the error of a URL that gave no file, as opposed to a file that was rejected.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// IsDownloadError reports whether err means that an artifact's URL gave no file. A later attempt may succeed.
func IsDownloadError(err error) bool {
	_, ok := errors.AsType[downloadError](err)
	return ok
}

// Resolve returns the content that an artifact's name refers to now, once that content is checked and on a majority
// of the masters. It returns the zero value for a built-in artifact, which is resolved when a job is submitted.
func (r *Replicator) Resolve(ctx context.Context, artifact string) (ref api.ArtifactRef, err error) {
	if api.IsBuiltin(artifact) {
		return ref, nil
	}
	if sum, isUpload := api.UploadedSHA256(artifact); isUpload {
		ref, err = r.resolveUpload(ctx, sum)
	} else {
		ref, err = r.download(ctx, artifact)
	}
	if err != nil {
		return ref, err
	}
	return ref, r.Replicate(ctx, ref.SHA256)
}

func (r *Replicator) resolveUpload(ctx context.Context, sum string) (api.ArtifactRef, error) {
	if err := r.EnsureLocalCopy(ctx, sum); err != nil {
		return api.ArtifactRef{}, newBadRequest("%v; upload it first", err)
	}
	return r.Local.Check(sum)
}

func (r *Replicator) download(ctx context.Context, url string) (api.ArtifactRef, error) {
	// Mantis writes a bare file name as http://NAME. As a host name, NAME.zip may belong to anybody.
	if name := strings.TrimPrefix(url, "http://"); !strings.Contains(name, "/") {
		return api.ArtifactRef{}, downloadError{newBadRequest(
			"%.200q is only a name, and artifacts have none here; give the file's full URL, or upload it", name)}
	}
	client := auth.Config{}.Client() // the server is outside the installation, and gets no credentials
	client.CheckRedirect = nil
	defer client.CloseIdleConnections()
	response, err := startDownload(ctx, client, url)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return api.ArtifactRef{}, ctx.Err() // the URL may be valid, and another master may try it
	}
	if err != nil {
		return api.ArtifactRef{}, downloadError{newBadRequest(
			"the master cannot fetch %.200s: %v; check the URL, or upload the file", url, err)}
	}
	defer response.Body.Close()
	return r.withTransferSlot(response.ContentLength, func() (api.ArtifactRef, error) {
		return r.Local.Admit(response.Body)
	})
}
