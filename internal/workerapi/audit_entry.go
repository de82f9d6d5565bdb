package workerapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
)

// NewAuditEntry returns the entry for a request to a worker. denial is nil unless the request is refused.
func NewAuditEntry(r *http.Request, action string, denial error) api.AuditEntry {
	caller := auth.CallerOf(r.Context())
	return api.AuditEntry{
		Time: time.Now().UTC(), Who: cmp.Or(caller.Name, string(caller.Role)), Role: caller.Role, From: r.RemoteAddr,
		Action: action, Status: auth.Status(denial),
	}
}
