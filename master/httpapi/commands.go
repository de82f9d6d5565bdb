package httpapi

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// commandWriter commits users' requests to the Raft log, once each however often they are retried.
type commandWriter struct {
	store  *raftstore.Store
	writer *replica.Writer
}

// computeCommandKey identifies a write. It covers the request's content, so a client that reuses an idempotency key
// for another write does not lose that write.
func computeCommandKey(r *request) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s %q %s",
		r.caller().Key, r.idempotencyKey, r.Method, r.URL.RequestURI(), r.body))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}

// apply commits cmd with the caller's limits, and adds it to the request's audit entry.
func (c *commandWriter) apply(r *request, cmd raftstore.Command) (id string, err error) {
	cmd.Limits = r.caller().Limits
	getAuditDetails(r.Context()).change = cmd
	cmd.Key = computeCommandKey(r)
	id, err = c.writer.Apply(r.Context(), cmd)
	return id, mapCommandError(cmd, err)
}

// applyAndRespond is apply, with a 204.
func (c *commandWriter) applyAndRespond(r *request, cmd raftstore.Command) (response, error) {
	_, err := c.apply(r, cmd)
	return response{status: http.StatusNoContent}, err
}

// recordIntent must precede a removal that is not a Raft command, so that isRetriedRemoval can tell a retry from a
// request for something that never existed.
func (c *commandWriter) recordIntent(r *request) error {
	_, err := c.writer.Apply(r.Context(), raftstore.Command{Key: computeCommandKey(r), Intent: &r.URL.Path})
	return err
}

// isRetriedRemoval reports whether err is a 404 for what an earlier attempt of this request removed.
func (c *commandWriter) isRetriedRemoval(r *request, err error) (isRetry bool) {
	c.store.View(func(s *raftstore.State) { isRetry = s.HasApplied(computeCommandKey(r)) })
	return isRetry && getStatus(err) == http.StatusNotFound
}
